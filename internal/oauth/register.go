package oauth

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// The ways in which a client authenticates, as metadata names them.
const (
	authNone  = "none"
	authBasic = "client_secret_basic"
	authPost  = "client_secret_post"
)

// PrefersBasic reports whether a client secret goes into the Authorization header, which is the default.
func (m Metadata) PrefersBasic() bool {
	return slices.Contains(m.AuthMethods, authBasic) || !slices.Contains(m.AuthMethods, authPost)
}

// Registration is a client that the manager registered by itself.
type Registration struct {
	ID string
	// Secret is zero for a public client, and ExpiresAt for a secret that does not expire.
	Secret    binding.Token
	ExpiresAt time.Time
	BasicAuth bool
}

func describe(redirectURL, authMethod string) oauthex.ClientRegistrationMetadata {
	description := oauthex.ClientRegistrationMetadata{
		ClientName: "Sandbox Identity", RedirectURIs: []string{redirectURL}, TokenEndpointAuthMethod: authMethod,
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, ApplicationType: "web",
	}
	// OpenID servers allow a redirect to loopback only for a native application.
	if strings.HasPrefix(redirectURL, "http://") {
		description.ApplicationType = "native"
	}
	return description
}

// ClientDocument returns the client ID metadata document to serve, as JSON, at the address id.
func ClientDocument(id, redirectURL string) any {
	return struct {
		ID string `json:"client_id"`
		oauthex.ClientRegistrationMetadata
	}{id, describe(redirectURL, authNone)}
}

// Register makes a client at the server (RFC 7591). It asks for a secret if the server has them, since a refresh token
// is then of no use by itself.
func Register(ctx context.Context, gate *Gate, server Metadata, redirectURL string) (Registration, error) {
	provider, method := gate.provider, authBasic
	if !server.PrefersBasic() {
		method = authPost
	} else if !slices.Contains(server.AuthMethods, authBasic) && slices.Contains(server.AuthMethods, authNone) {
		method = authNone
	}
	answer, err := oauthex.RegisterClient(ctx, server.Registration.URL, new(describe(redirectURL, method)), gate.Client(server.Registration.Via, registrations, 0))
	if _, refused := errors.AsType[*oauthex.ClientRegistrationError](err); refused || errors.Is(err, ErrNotPublic) {
		return Registration{}, binding.Failf(binding.ProviderMisconfigured,
			"the provider %s could not register a client (%s): register one yourself, and set clientID", provider, Quote(err.Error()))
	}
	if limited, ok := errors.AsType[*binding.Failure](err); ok {
		return Registration{}, limited
	}
	if errors.Is(err, errTooLarge) {
		return Registration{}, binding.FailureOf(gate.Unanswered(err))
	}
	if err != nil {
		// The SDK's error is left out, since it may quote an answer that holds the new secret.
		return Registration{}, binding.Failf(binding.ProviderUnavailable,
			"the provider %s got no client from %s: if that lasts, register one yourself, and set clientID", provider, server.Registration.URL)
	}
	secret, err := binding.ParseToken([]byte(answer.ClientSecret))
	if err != nil || !fits(answer.ClientID, maxAddressLength) {
		return Registration{}, binding.Failf(binding.ProviderMisconfigured,
			"the provider %s registered a client whose ID or secret is too long, or is not plain text: register one yourself, and set clientID", provider)
	}
	// A client that counted as expired at birth would be replaced at each use, and its grants would end with it.
	expires := answer.ClientSecretExpiresAt
	if life := time.Until(expires); life <= 0 || life > maxLife {
		expires = time.Time{}
	}
	return Registration{
		ID: answer.ClientID, Secret: secret, ExpiresAt: expires,
		BasicAuth: cmp.Or(answer.TokenEndpointAuthMethod, method) == authBasic,
	}, nil
}
