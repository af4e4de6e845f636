package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

const (
	// RequestTimeout bounds one call to a provider. It is far longer than a switch, so a slow refresh is still stored.
	RequestTimeout = 30 * time.Second
	dialTimeout    = 10 * time.Second
	maxAnswerBytes = 1 << 20
	// maxAddressLength is what a status has room for.
	maxAddressLength = 2048
)

// Routes are the ways out of the process.
type Routes struct {
	Proxy  func(*http.Request) (*url.URL, error)
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// SystemRoutes are the system's resolver and dialer, with the proxy in HTTPS_PROXY.
func SystemRoutes() Routes {
	return Routes{Proxy: http.ProxyFromEnvironment, Lookup: net.DefaultResolver.LookupNetIP, Dial: (&net.Dialer{Timeout: dialTimeout}).DialContext}
}

// Network has the clients for calls to providers. They read bounded answers, and follow no redirect, which would carry a
// secret to another address.
type Network struct {
	// Open is for the addresses that an admin wrote.
	Open *http.Client
	// public is for the addresses that a public server named. It shares no direct connection with Open.
	public *http.Client
	routes Routes
}

// NewNetwork returns clients that trust the roots.
func NewNetwork(roots *x509.CertPool, routes Routes) *Network {
	open := &http.Transport{
		Proxy: routes.Proxy, DialContext: routes.Dial,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: 32, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: maxAnswerBytes,
		// Every call to one provider shares an HTTP/2 connection, so a dead one must be noticed.
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 5 * time.Second},
	}
	direct := open.Clone()
	direct.Proxy, direct.DialContext = nil, routes.dialPublic
	return &Network{Open: newClient(open), public: newClient(guard{routes: routes, proxied: open, direct: direct}), routes: routes}
}

func newClient(transport http.RoundTripper) *http.Client {
	return &http.Client{
		Transport:     boundedTransport{transport},
		Timeout:       RequestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type boundedTransport struct{ next http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}

// Endpoint is an address, with the client that may call it. The zero value stands for none.
type Endpoint struct {
	URL  string
	HTTP *http.Client
}
