package v1alpha1

// What marks a pod.
const (
	// ProfileLabel opts a pod in. Its value names a SandboxIdentityProfile.
	ProfileLabel = "sandboxidentity.dev/profile"
	// CreatorAnnotation names a pod's first actor.
	CreatorAnnotation = "sandboxidentity.dev/creator"
	// SidecarContainer is the name of the sidecar in a pod.
	SidecarContainer = "sandbox-identity"
)

// The Secret that holds an ActorConnection's grant.
const (
	GrantSecretType = "sandboxidentity.dev/grant"
	AccessTokenKey  = "accessToken"
	RefreshTokenKey = "refreshToken"
	// ExpiresAtKey holds the access token's expiry, as in 2027-01-02T15:04:05Z.
	ExpiresAtKey = "expiresAt"
)

// The keys of a CredentialProvider's Secret.
const (
	ClientSecretKey = "clientSecret"
	PrivateKeyKey   = "privateKey"
)

// The types of condition.
const (
	// ConditionReady on a SandboxIdentity says that the message may be delivered. On the other kinds it says that the
	// object works.
	ConditionReady = "Ready"
	// ConditionGitHubBound says whether GitHub sees the actor, and if not, why.
	ConditionGitHubBound = "GitHubBound"
	// ConditionMCPBound says whether every MCP server sees the actor, and if not, why.
	ConditionMCPBound = "MCPBound"
)

// The reasons of a SandboxIdentity's conditions, besides those of its surfaces.
const (
	ReasonBound               = "Bound"
	ReasonNotConfigured       = "NotConfigured"
	ReasonPodNotFound         = "PodNotFound"
	ReasonPodFinished         = "PodFinished"
	ReasonNoSidecar           = "NoSidecar"
	ReasonSidecarNotLinked    = "SidecarNotLinked"
	ReasonSidecarUnresponsive = "SidecarUnresponsive"
	ReasonPushFailed          = "PushFailed"
)

// The reasons of the other kinds' Ready condition, besides those of a surface.
const (
	ReasonConnected  = "Connected"
	ReasonAnswerLost = "AnswerLost"
	ReasonVerified   = "Verified"
)
