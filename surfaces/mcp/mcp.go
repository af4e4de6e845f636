// Package mcp mints tokens for MCP servers at their OAuth servers: from a person's stored grant, or from an assertion that
// the manager signs. It knows nothing of sandboxes.
package mcp

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
	"github.com/sandbox-identity/sandbox-identity/internal/oauth"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

// Surface implements surfaces.MCP.
type Surface struct {
	http      *http.Client
	discovery *oauth.Discovery
	grants    *grants.Store
}

var _ surfaces.MCP = (*Surface)(nil)

// New returns the surface.
func New(client *http.Client, store *grants.Store) *Surface {
	return &Surface{http: client, discovery: oauth.NewDiscovery(client), grants: store}
}

// Serves implements surfaces.MCP. A provider that is for one server gives its tokens to no other.
func (*Surface) Serves(provider surfaces.Provider, server v1alpha1.MCPServer) *binding.Failure {
	resource := strings.TrimRight(string(provider.Spec.OAuth.Resource), "/")
	rest, within := strings.CutPrefix(string(server.URL), resource)
	if resource == "" || within && (rest == "" || rest[0] == '/' || rest[0] == '?') {
		return nil
	}
	return provider.Misconfigured("is for %s, so its tokens may not go to the server %s at %s", resource, server.Name, server.URL)
}

// Stored implements surfaces.MCP.
func (s *Surface) Stored(provider surfaces.Provider, connection surfaces.Connection) surfaces.Source {
	return surfaces.Source{
		Key:      connection.Key(provider, ""),
		Revision: provider.Revision(connection.GrantRevision),
		Fixed:    !connection.Refreshable,
		Mint: func(ctx context.Context, maxAge time.Duration, rejected binding.Token) (binding.Credential, error) {
			var client oauth.Client
			if connection.Refreshable {
				var err error
				if client, err = s.clientOf(ctx, provider, ""); err != nil {
					return binding.Credential{}, err
				}
			}
			want := grants.Want{Name: connection.Name, ID: connection.GrantID, MaxAge: maxAge, Rejected: rejected}
			grant, err := s.grants.Fresh(ctx, want, client.Refresh)
			return userCredential(grant.Access), err
		},
	}
}

// Asserted implements surfaces.MCP.
func (s *Surface) Asserted(provider surfaces.Provider, actor v1alpha1.Actor, server v1alpha1.MCPServer) surfaces.Source {
	scopes := make([]string, len(server.Scopes))
	for i, scope := range server.Scopes {
		scopes[i] = string(scope)
	}
	return surfaces.Source{
		Key:      provider.Key("assertion", string(actor), string(server.URL), strings.Join(scopes, " ")),
		Revision: provider.Revision(""),
		Mint: func(ctx context.Context, _ time.Duration, _ binding.Token) (binding.Credential, error) {
			keys, err := keysOf(provider)
			if err != nil {
				return binding.Credential{}, err
			}
			client, err := s.clientOf(ctx, provider, server.URL)
			if err != nil {
				return binding.Credential{}, err
			}
			claims := cmp.Or(provider.Spec.OAuth.Assertion, &v1alpha1.Assertion{})
			assertion, err := keys.Assert(cmp.Or(claims.Issuer, client.ID), string(actor), cmp.Or(claims.Audience, client.TokenURL), time.Now())
			if err != nil {
				return binding.Credential{}, provider.BadKey(v1alpha1.PrivateKeyKey, err)
			}
			tokens, err := client.Redeem(ctx, assertion, scopes)
			return userCredential(tokens.Access), err
		},
	}
}

func userCredential(token binding.AccessToken) binding.Credential {
	return binding.Credential{State: binding.User, Tokens: []binding.AccessToken{token}}
}

// Check implements surfaces.Service.
func (s *Surface) Check(ctx context.Context, provider surfaces.Provider) (jwks string, err error) {
	if !provider.NeedsConnection() {
		keys, err := keysOf(provider)
		if err != nil {
			return "", err
		}
		if jwks, err = keys.JWKS(); err != nil {
			return "", err
		}
	}
	client, err := s.clientOf(ctx, provider, "")
	if err != nil {
		return jwks, err
	}
	return jwks, client.CheckSecret(ctx)
}

// Identify implements surfaces.Service. OAuth alone has no way to ask whose a token is.
func (*Surface) Identify(context.Context, surfaces.Provider, surfaces.Connection) error { return nil }

func keysOf(provider surfaces.Provider) (*oauth.Keys, error) {
	keys, err := oauth.ParseKeys(provider.PrivateKey())
	if err != nil {
		return nil, provider.BadKey(v1alpha1.PrivateKeyKey, err)
	}
	return keys, nil
}

// clientOf discovers what the provider leaves out. server is the resource to name if the provider names none.
func (s *Surface) clientOf(ctx context.Context, provider surfaces.Provider, server v1alpha1.HTTPSURL) (oauth.Client, error) {
	spec := provider.Spec.OAuth
	secret, err := provider.ClientSecret()
	if err != nil {
		return oauth.Client{}, err
	}
	if secret.IsZero() && spec.SecretRef != nil && provider.NeedsConnection() {
		return oauth.Client{}, provider.BadKey(v1alpha1.ClientSecretKey, "it is missing or empty; a public client needs no secretRef")
	}
	client := oauth.Client{
		HTTP: s.http, Provider: provider.Name, TokenURL: string(spec.TokenURL), ID: spec.ClientID, Secret: secret,
		BasicAuth: spec.ClientAuthentication != v1alpha1.ClientAuthenticationPost,
	}
	if spec.ResourceIndicator != v1alpha1.ResourceIndicatorOmit {
		client.Resource = strings.TrimRight(string(cmp.Or(spec.Resource, server)), "/")
	}
	if client.TokenURL != "" {
		return client, nil
	}

	metadata, err := s.discovery.Find(ctx, string(spec.Issuer), string(spec.Resource))
	if err != nil {
		return oauth.Client{}, binding.Failf(binding.ProviderUnavailable,
			"the provider %s could not be discovered (%s): check its address, or set tokenURL", provider.Name, oauth.Quote(err.Error()))
	}
	client.TokenURL = metadata.TokenEndpoint
	if methods := metadata.TokenEndpointAuthMethodsSupported; spec.ClientAuthentication == "" {
		client.BasicAuth = slices.Contains(methods, "client_secret_basic") || !slices.Contains(methods, "client_secret_post")
	}
	return client, nil
}
