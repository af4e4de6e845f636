package gate

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// overrides start the names of headers with which some gateways pick another host, path or method.
var overrides = []string{"Forwarded", "X-Forwarded-", "X-Original-", "X-Rewrite-Url", "X-Http-Method", "X-Method-Override"}

// DropOverrides removes from the agent's header what could take a request elsewhere than its URL and method say.
func DropOverrides(header http.Header) {
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		// CGI and Rack read an underscore as a dash.
		name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
		return slices.ContainsFunc(overrides, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
}
