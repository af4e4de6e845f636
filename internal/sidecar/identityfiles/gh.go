package identityfiles

import (
	"cmp"

	"go.yaml.in/yaml/v3"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/podspec"
)

func ghConfig(layout podspec.Layout) []byte {
	return yamlOf(map[string]string{
		"version":          "1", // Without it gh would try to migrate the folder, which is read-only.
		"git_protocol":     "https",
		"http_unix_socket": layout.Path(podspec.GHSocket),
	})
}

// ghHosts lists one host, which makes it gh's default. It has no port, as gh drops that from remotes before it compares.
func ghHosts(b binding.Binding) []byte {
	hosts := map[string]map[string]string{}
	if web := webOf(b); web != nil {
		hosts[web.Hostname()] = map[string]string{
			"user":        cmp.Or(accountOf(b).Login, "nobody"),
			"oauth_token": podspec.Placeholder, // GH_TOKEN does not count for Enterprise Server.
		}
	}
	return yamlOf(hosts)
}

func yamlOf[V string | map[string]string](value map[string]V) []byte {
	data, _ := yaml.Marshal(value) // Maps of strings always marshal.
	return data
}
