package githubproxy

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/gate"
)

// maxRedirects is how many of GitHub's latest redirects gh can still follow.
const maxRedirects = 256

// GH serves gh's http_unix_socket: plain HTTP, with the real Host header. The site's API addresses get the token.
//
// gh follows redirects over the same socket, for release assets, logs and archives. So any other address can be read,
// over HTTPS and with no credential, if an answer to the same identity redirected to exactly that address. All else is
// refused: this is no open proxy.
func (p *Proxy) GH() http.Handler {
	return p.serve(route{name: "gh", aim: p.aimGH, amend: p.noteRedirect})
}

// redirect is an address that one identity was sent to.
type redirect struct {
	term    context.Context
	address binding.Fingerprint
}

func redirectTo(pass *gate.Pass, address *url.URL) redirect {
	return redirect{pass.Term(), binding.FingerprintOf(strings.ToLower(address.Host), address.RequestURI())}
}

func (p *Proxy) aimGH(pass *gate.Pass, r *http.Request) (target, error) {
	site := pass.Binding.GitHub.Site
	if root, rest, ok := apiRoot(site, r.Host, r.URL.EscapedPath()); ok {
		return root.at(rest, r)
	}
	address := &url.URL{Scheme: "https", Host: r.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	if (r.Method == http.MethodGet || r.Method == http.MethodHead) && p.redirects.Contains(redirectTo(pass, address)) {
		return target{url: address, kind: kindLink}, nil
	}
	return target{}, refusef(http.StatusForbidden, "gh reaches only the API at %s, and the downloads that it redirects to: use curl for this address on %s", site.API, r.Host)
}

func (p *Proxy) noteRedirect(pass *gate.Pass, _ *http.Request, response *http.Response) {
	if location, ok := locationOf(response); ok && location.Scheme == "https" && response.StatusCode/100 == 3 {
		p.redirects.Add(redirectTo(pass, location), struct{}{})
	}
}
