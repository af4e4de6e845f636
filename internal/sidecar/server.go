package sidecar

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/sandbox-identity/sandbox-identity/internal/podspec"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/audit"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/githubproxy"
)

const (
	maxHeaderBytes = 64 << 10
	maxConnections = 512
)

// listen opens the loopback port and gh's socket. Nothing listens on the pod's network.
func listen(ctx context.Context, layout podspec.Layout) (loopback, socket net.Listener, err error) {
	var config net.ListenConfig
	if loopback, err = config.Listen(ctx, "tcp", layout.Address()); err != nil {
		return nil, nil, err
	}
	path := layout.Path(podspec.GHSocket)
	if err = os.Remove(path); err == nil || errors.Is(err, fs.ErrNotExist) {
		socket, err = config.Listen(ctx, "unix", path)
	}
	if err == nil {
		err = os.Chmod(path, 0o666) //nolint:gosec // The agent may run as any user.
	}
	if err != nil {
		return nil, nil, errors.Join(err, loopback.Close())
	}
	return loopback, socket, nil
}

// serve ends at once with ctx: the kubelet stops a sidecar only after the agent.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// routes does without ServeMux, which would redirect the paths that the proxies must see in order to refuse them.
func routes(github *githubproxy.Proxy, mcp, start http.Handler, log *slog.Logger) http.Handler {
	git, rest := github.Git(), github.REST()
	refuse := func(status int, message string) http.Handler {
		return audit.Handler(log, "none", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, message, status) }))
	}
	browser := refuse(http.StatusForbidden, "sandbox-identity serves no browser, and no Host but loopback")
	unknown := refuse(http.StatusNotFound, "sandbox-identity serves "+podspec.MCPRoute+"NAME and "+podspec.RESTRoute)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case r.Method == http.MethodConnect:
			git.ServeHTTP(w, r)
		case fromBrowser(r):
			browser.ServeHTTP(w, r)
		case path == startRoute:
			start.ServeHTTP(w, r)
		case strings.HasPrefix(path, podspec.MCPRoute):
			mcp.ServeHTTP(w, r)
		case strings.HasPrefix(path, "/api/"):
			rest.ServeHTTP(w, r)
		default:
			unknown.ServeHTTP(w, r)
		}
	})
}

// fromBrowser keeps a page that the agent opens from acting as the speaker, directly or by DNS rebinding.
func fromBrowser(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	return r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != "" || host != "localhost" && !net.ParseIP(host).IsLoopback()
}
