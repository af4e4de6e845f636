package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/test/bufconn"

	"github.com/sandbox-identity/sandbox-identity/internal/trust"
)

const (
	publicAddress  = "203.0.113.1"
	privateAddress = "10.0.0.1"
	mcpURL         = "https://mcp.test/mcp"
	resourcePlace  = "mcp.test/.well-known/oauth-protected-resource/mcp"
	issuerPlace    = "sso.test/.well-known/oauth-authorization-server"
)

// internet is a fake resolver and dialer, and one server in memory that answers under every name. It opens no socket.
type internet struct {
	*Discovery
	mu sync.Mutex
	// hosts has each name's answers in turn, of which the last stays. Any other name is public.
	hosts map[string][]string
	// documents are by host and path.
	documents map[string]map[string]any
	statuses  map[string]int
	challenge string
	proxy     *url.URL
	dialed    []string
}

// peerConn is a connection in memory that claims to lead to an address.
type peerConn struct {
	net.Conn
	peer netip.AddrPort
}

func (c peerConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.peer) }

func newInternet(t *testing.T) *internet {
	t.Parallel()
	n := &internet{hosts: map[string][]string{}, statuses: map[string]int{}, documents: map[string]map[string]any{
		resourcePlace: {"resource": mcpURL, "authorization_servers": []string{"https://sso.test"}, "scopes_supported": []string{"all"}},
		issuerPlace: {
			"issuer": "https://sso.test", "token_endpoint": "https://api.test/token", "revocation_endpoint": "https://api.test/token",
			"registration_endpoint": "https://api.test/token", "userinfo_endpoint": "https://api.test/token",
		},
		"api.test/token": {"access_token": "a", "client_id": "c", "sub": "s"},
	}}
	certificate, err := trust.Sign(&x509.Certificate{DNSNames: []string{"mcp.test", "sso.test", "api.test"}, NotAfter: time.Now().Add(time.Hour)}, nil)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)

	listener := bufconn.Listen(1 << 16)
	server := &http.Server{Handler: n, TLSConfig: &tls.Config{Certificates: []tls.Certificate{*certificate}}, ErrorLog: log.New(io.Discard, "", 0)}
	server.SetKeepAlivesEnabled(false)
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	go func() { _ = server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { _ = server.Close() })

	n.Discovery = NewDiscovery(NewNetwork(roots, Routes{
		Proxy: func(*http.Request) (*url.URL, error) { return n.proxy, nil }, Lookup: n.lookup,
		Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address)
			found, _ := n.lookup(ctx, "ip", host)
			n.mu.Lock()
			n.dialed = append(n.dialed, found[0].String())
			n.mu.Unlock()
			conn, err := listener.DialContext(ctx)
			if err == nil && host == "proxy.test" {
				conn = &tunnel{Conn: conn, opened: make(chan struct{})}
			}
			return peerConn{conn, netip.AddrPortFrom(found[0], 443)}, err
		},
	}))
	return n
}

func (n *internet) lookup(_ context.Context, _, host string) ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{literal}, nil
	}
	answer := publicAddress
	if answers := n.hosts[host]; len(answers) > 0 {
		answer, n.hosts[host] = answers[0], answers[min(1, len(answers)-1):]
	}
	var found []netip.Addr
	for address := range strings.FieldsSeq(answer) {
		found = append(found, netip.MustParseAddr(address))
	}
	return found, nil
}

func (n *internet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch place := r.Host + r.URL.Path; {
	case "https://"+place == mcpURL:
		w.Header().Set("WWW-Authenticate", "Bearer "+n.challenge)
		w.WriteHeader(http.StatusUnauthorized)
	case n.statuses[place] != 0:
		w.WriteHeader(n.statuses[place])
	case n.documents[place] != nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(n.documents[place])
	default:
		_, _ = fmt.Fprint(w, "<html>A page for any path")
	}
}

// tunnel plays a proxy: it swallows the CONNECT, agrees, and is the server's connection from then on.
type tunnel struct {
	net.Conn
	opened        chan struct{}
	asked, agreed bool
}

func (t *tunnel) Write(p []byte) (int, error) {
	if t.asked {
		return t.Conn.Write(p)
	}
	t.asked = true
	close(t.opened)
	return len(p), nil
}

func (t *tunnel) Read(p []byte) (int, error) {
	if <-t.opened; t.agreed {
		return t.Conn.Read(p)
	}
	t.agreed = true
	return copy(p, "HTTP/1.1 200 OK\r\n\r\n"), nil
}
