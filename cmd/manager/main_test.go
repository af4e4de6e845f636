package main

import (
	"bytes"
	"crypto/x509"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sandbox-identity/sandbox-identity/internal/trust"
	"github.com/sandbox-identity/sandbox-identity/internal/version"
)

// The system's roots are read once in a process, so no other test here may use them.
func TestWithNoBundleInTheImageExtraRootsAddToThePublicOnes(t *testing.T) {
	t.Setenv("SSL_CERT_FILE", os.DevNull)
	t.Setenv("SSL_CERT_DIR", t.TempDir())
	company, err := trust.Sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, NotAfter: time.Now().Add(time.Hour)}, nil)
	require.NoError(t, err)

	both, err := trust.Roots(trust.PEM(company))
	require.NoError(t, err)
	public, err := trust.Roots(nil)
	require.NoError(t, err)
	assert.False(t, public.Equal(x509.NewCertPool()), "there are no public roots")
	assert.False(t, public.Equal(both))
	public.AddCert(company.Leaf)
	assert.True(t, public.Equal(both))
}

func TestVersionIsPrintedWithoutACluster(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	manager := command()
	manager.SetOut(&out)
	manager.SetArgs([]string{"--version"})
	require.NoError(t, manager.Execute())
	assert.Equal(t, "manager version "+version.Version+"\n", out.String())
}
