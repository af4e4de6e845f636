// Package binding is what the manager pushes to a sidecar: who is speaking, and what each surface acts with.
// It knows nothing of Kubernetes, of the wire, or of where tokens come from.
package binding

import (
	"iter"
	"slices"
	"time"
)

// Binding is the whole identity of one sandbox. It is a value: nobody changes one that has been handed on.
type Binding struct {
	// ObjectUID and Generation name the version of the SandboxIdentity that the binding was made from.
	ObjectUID  string
	Generation int64
	Actor      string
	Turn       string
	// GitHub is nil if the profile has no GitHub surface.
	GitHub *GitHub
	MCP    []MCPServer
	// Agent is nil unless the profile has one.
	Agent *Agent
	// Withheld is set if the sandbox has no usable profile. Its surfaces are then unknown, and all logged out.
	Withheld *Failure
	// OfflineGrace is how long the sidecar may go on using the binding once the link is down.
	OfflineGrace time.Duration
}

// GitHub is the surface behind git, gh and the REST API.
type GitHub struct {
	// Site is zero if the provider is unknown. The credential is then logged out.
	Site Site
	Credential
}

// Site holds the HTTPS addresses of one GitHub, each without a trailing slash.
type Site struct {
	// Web serves git, as in https://github.com.
	Web string
	// API is the root of the REST API, as in https://api.github.com or https://HOST/api/v3.
	API string
	// GraphQL is the one GraphQL endpoint.
	GraphQL string
	// Uploads is the root for release assets, as in https://uploads.github.com or https://HOST/api/uploads.
	Uploads string
}

// MCPServer is the surface of one MCP server.
type MCPServer struct {
	Name    string
	URL     string
	Headers []Header
	Credential
}

// Header is an extra header for the requests to an MCP server.
type Header struct{ Name, Value string }

// SurfaceID names a surface within a binding.
type SurfaceID string

// GitHubSurface names the GitHub surface.
const GitHubSurface SurfaceID = "github"

// MCPSurface names the surface of an MCP server.
func MCPSurface(name string) SurfaceID { return SurfaceID("mcp/" + name) }

// Surfaces yields each surface's credential, GitHub first.
func (b Binding) Surfaces() iter.Seq2[SurfaceID, *Credential] {
	return func(yield func(SurfaceID, *Credential) bool) {
		if b.GitHub != nil && !yield(GitHubSurface, &b.GitHub.Credential) {
			return
		}
		for i := range b.MCP {
			if !yield(MCPSurface(b.MCP[i].Name), &b.MCP[i].Credential) {
				return
			}
		}
	}
}

// Credentials returns each surface's credential by its name.
func (b Binding) Credentials() map[SurfaceID]Credential {
	credentials := make(map[SurfaceID]Credential, len(b.MCP)+1)
	for id, credential := range b.Surfaces() {
		credentials[id] = *credential
	}
	return credentials
}

// Server finds an MCP server by its name.
func (b Binding) Server(name string) (MCPServer, bool) {
	i := slices.IndexFunc(b.MCP, func(server MCPServer) bool { return server.Name == name })
	if i < 0 {
		return MCPServer{}, false
	}
	return b.MCP[i], true
}

// Over returns what a sidecar holds once b has replaced previous. Where b does not know the surfaces, the previous
// ones stay, logged out, so that the agent's clients get an answer in words and heal without a restart.
func (b Binding) Over(previous Binding, now time.Time) Binding {
	if b.Withheld != nil {
		b.GitHub, b.MCP = previous.GitHub, previous.MCP
		return b.With(LoggedOutBy(b.Withheld))
	}
	var held map[SurfaceID]Credential
	if b.Actor == previous.Actor {
		held = previous.Credentials()
	}
	b = b.Keeping(held, now)
	if b.GitHub != nil && b.GitHub.Site == (Site{}) && previous.GitHub != nil {
		b.GitHub.Site = previous.GitHub.Site
	}
	return b
}

// Keeping fills each surface that awaits a token with the unexpired credential of the same key, if held has one.
// That is why a rotation, a failover or a provider's passing failure interrupts nobody.
func (b Binding) Keeping(held map[SurfaceID]Credential, now time.Time) Binding {
	b = b.clone()
	for id, credential := range b.Surfaces() {
		if kept := held[id]; credential.awaitsToken() && kept.Key == credential.Key && kept.Usable(now) {
			if credential.State == Pending && credential.Reason != "" {
				// Why the bot stands in may have changed since its token came.
				kept.Reason, kept.Message = credential.Reason, credential.Message
			}
			*credential = kept
		}
	}
	return b
}

// With returns the binding with the same credential on every surface.
func (b Binding) With(credential Credential) Binding {
	b = b.clone()
	for _, surface := range b.Surfaces() {
		*surface = credential
	}
	return b
}

// clone returns a copy whose credentials can be replaced.
func (b Binding) clone() Binding {
	if b.GitHub != nil {
		b.GitHub = new(*b.GitHub)
	}
	b.MCP = slices.Clone(b.MCP)
	return b
}
