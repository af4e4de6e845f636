// Package doctor finds, inside a pod, what no webhook can see: variables of the agent's image that beat the sidecar's
// settings. It knows nothing of Kubernetes, and never shows a variable's value.
package doctor

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"path"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sandbox-identity/sandbox-identity/internal/podspec"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/doctor/report"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/identityfiles"
)

const seeLog = "see kubectl logs POD -c sandbox-identity"

// Examine checks the sidecar at the layout, and an agent's environment against it.
func Examine(layout podspec.Layout, env Environment) *report.Report {
	r := &report.Report{}
	checkListener(r, layout)
	hosts := checkFiles(r, layout)
	if _, own := env[podspec.ManagerCAVariable]; own {
		r.Add(report.Unknown, "variables", "these are the sidecar's variables, and not the agent's",
			"kubectl exec POD -c AGENT -- env | kubectl exec -i POD -c sandbox-identity -- /sidecar doctor -")
		return r
	}
	before := len(r.Findings)
	checkPointers(r, layout, env)
	checkGit(r, env)
	checkNoProxy(r, env, hosts)
	checkTokens(r, env)
	if len(r.Findings) == before {
		r.Pass("variables", "git, gh and REST clients go through the sidecar, and no variable holds a GitHub token")
	}
	return r
}

func checkListener(r *report.Report, layout podspec.Layout) {
	conn, err := net.DialTimeout("tcp", layout.Address(), 5*time.Second)
	if err != nil {
		r.Add(report.Problem, "sidecar", "nothing listens on "+layout.Address(), seeLog)
		return
	}
	_ = conn.Close()
	r.Pass("sidecar", "it listens on "+layout.Address())
}

// checkFiles returns GitHub's host, if the sidecar knows it.
func checkFiles(r *report.Report, layout podspec.Layout) []string {
	var (
		identity identityfiles.Identity
		hosts    map[string]yaml.Node
	)
	exists := func([]byte) error { return nil }
	read := func(name string, parse func([]byte) error) error {
		content, err := os.ReadFile(layout.Path(name))
		if err == nil && parse(content) != nil {
			return fmt.Errorf("%s is damaged", layout.Path(name))
		}
		return err
	}
	failures := slices.DeleteFunc([]error{
		read(podspec.IdentityFile, func(content []byte) error { return json.Unmarshal(content, &identity) }),
		read(path.Join(podspec.GHConfigDir, "hosts.yml"), func(content []byte) error { return yaml.Unmarshal(content, &hosts) }),
		read(path.Join(podspec.GHConfigDir, "config.yml"), exists),
		read(podspec.GitConfigFile, exists),
		read(podspec.GitCAFile, exists),
		read(podspec.MCPFile, exists),
	}, func(err error) bool { return err == nil })
	if len(failures) > 0 {
		r.Add(report.Problem, "files", fmt.Sprintf("%d of the identity files cannot be used: %v", len(failures), failures[0]), seeLog)
		return nil
	}
	r.Pass("files", "the identity files are in "+layout.Dir)
	checkIdentity(r, identity)
	return slices.Collect(maps.Keys(hosts))
}

func checkIdentity(r *report.Report, identity identityfiles.Identity) {
	const next = "kubectl sbid doctor POD"
	switch github := identity.GitHub; {
	case identity.Reason != "":
		r.Add(report.Warning, "identity", "the sandbox is logged out: "+identity.Message, next)
	case identity.Actor == "":
		r.Pass("identity", "nobody is speaking")
	case github == nil:
		r.Pass("identity", fmt.Sprintf("%q is speaking, and the profile has no GitHub surface", identity.Actor))
	case identity.Authorship == identityfiles.ByUser:
		r.Pass("identity", fmt.Sprintf("%q is speaking, and commits as %s", identity.Actor, github.Login))
	default:
		r.Add(report.Warning, "identity", fmt.Sprintf("%q is speaking, but GitHub's state is %s: %s", identity.Actor, github.State, github.Message), next)
	}
}
