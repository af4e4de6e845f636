package main

import (
	"archive/tar"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startRegistry returns the host of a loopback registry that serves whoever admit lets in.
func startRegistry(t *testing.T, admit func(*http.Request) bool) string {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !admit(r) {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func anyone(*http.Request) bool { return true }

func folderWith(t *testing.T, program string, mode os.FileMode) string {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "app"), []byte(program), mode))
	return folder
}

func push(t *testing.T, host string, folders ...string) (string, error) {
	var out strings.Builder
	err := run(t.Context(), append([]string{"-entrypoint", "/app", "-label", "version=1", host + "/app:1"}, folders...), &out)
	return strings.TrimSpace(out.String()), err
}

func TestEachArchitectureGetsItsOwnProgramAndANonRootUser(t *testing.T) {
	t.Parallel()
	pushed, err := push(t, startRegistry(t, anyone), "amd64="+folderWith(t, "for amd64", 0o700), "arm64="+folderWith(t, "for arm64", 0o700))
	require.NoError(t, err)
	reference, err := name.NewDigest(pushed)
	require.NoError(t, err)

	for _, architecture := range []string{"amd64", "arm64"} {
		image, err := remote.Image(reference, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		require.NoError(t, err)
		config, err := image.ConfigFile()
		require.NoError(t, err)
		assert.Equal(t, architecture, config.Architecture)
		assert.Equal(t, v1.Config{Entrypoint: []string{"/app"}, User: "65532:65532", Labels: map[string]string{"version": "1"}}, config.Config)

		files := tar.NewReader(mutate.Extract(image))
		header, err := files.Next()
		require.NoError(t, err)
		assert.Equal(t, "app", header.Name)
		assert.EqualValues(t, 0o755, header.Mode, "any user can run it")
		program, err := io.ReadAll(files)
		require.NoError(t, err)
		assert.Equal(t, "for "+architecture, string(program))
		_, err = files.Next()
		assert.ErrorIs(t, err, io.EOF)
	}
}

func TestTheDigestIgnoresTimesTheUmaskAndTheOrderOfArguments(t *testing.T) {
	t.Parallel()
	host, one, other := startRegistry(t, anyone), folderWith(t, "same", 0o700), folderWith(t, "same", 0o755)
	require.NoError(t, os.Chtimes(filepath.Join(other, "app"), time.Time{}, time.Now().Add(-time.Hour)))

	first, err := push(t, host, "amd64="+one, "arm64="+one)
	require.NoError(t, err)
	second, err := push(t, host, "arm64="+other, "amd64="+other)
	require.NoError(t, err)
	assert.Equal(t, first, second)
}

func TestThePushUsesStoredCredentials(t *testing.T) {
	host := startRegistry(t, func(r *http.Request) bool {
		user, password, _ := r.BasicAuth()
		return user == "alice" && password == "sesame"
	})
	folder, config := "amd64="+folderWith(t, "program", 0o700), t.TempDir()
	t.Setenv("DOCKER_CONFIG", config)
	_, err := push(t, host, folder)
	require.ErrorContains(t, err, "docker login")

	stored := fmt.Appendf(nil, `{"auths": {%q: {"username": "alice", "password": "sesame"}}}`, host)
	require.NoError(t, os.WriteFile(filepath.Join(config, "config.json"), stored, 0o600))
	_, err = push(t, host, folder)
	assert.NoError(t, err)
}

func TestBadArgumentsAreRefused(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"localhost:1/app:1 amd64=.":                "usage",
		"-entrypoint /app localhost:1/app:1":       "usage",
		"-entrypoint /app localhost:1/app:1 amd64": "KEY=VALUE",
		"-entrypoint /app acme/app:1 amd64=.":      "HOST/NAME:TAG",
	} {
		_, _, err := parse(strings.Fields(args))
		assert.ErrorContains(t, err, want, args)
	}
}
