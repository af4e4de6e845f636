package oauth

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"time"
)

const (
	// RequestTimeout bounds one call to a provider. It is far longer than a switch, so a slow refresh is still stored.
	RequestTimeout = 30 * time.Second
	maxAnswerBytes = 1 << 20
)

// NewHTTPClient returns the client for calls to providers. It honours HTTPS_PROXY, reads bounded answers, and follows no
// redirect, which would carry a secret to another address.
func NewHTTPClient(roots *x509.CertPool) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	transport.MaxIdleConnsPerHost = 32
	transport.MaxResponseHeaderBytes = maxAnswerBytes
	// Every call to one provider shares an HTTP/2 connection, so a dead one must be noticed.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 5 * time.Second}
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
