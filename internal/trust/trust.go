// Package trust reads the certificate authorities that outside servers are checked against.
package trust

import (
	"crypto/x509"
	"errors"
	"fmt"
)

// Roots returns the system's authorities, and those in extraPEM, which may be empty.
func Roots(extraPEM []byte) (*x509.CertPool, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("reading the system's certificate authorities: %w", err)
	}
	if len(extraPEM) > 0 && !roots.AppendCertsFromPEM(extraPEM) {
		return nil, errors.New("the extra certificate authorities hold no PEM certificate")
	}
	return roots, nil
}
