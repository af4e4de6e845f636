package podspec

// TokenAudience is the audience of the ServiceAccount token with which a sidecar proves which pod it is in.
const TokenAudience = "sandboxidentity.dev/link"

// TokenFile is where that token is mounted, in the sidecar alone.
const TokenFile = "/var/run/sandbox-identity-link/token"

// The sidecar's own variables. They hold PEM rather than a path, since a pod cannot mount another namespace's objects.
const (
	// ManagerCAVariable holds the authority of the manager's certificate.
	ManagerCAVariable = "SANDBOX_IDENTITY_MANAGER_CA"
	// ExtraCAVariable holds further authorities for GitHub and the MCP servers.
	ExtraCAVariable = "SANDBOX_IDENTITY_EXTRA_CA"
)
