package mcp

import (
	"cmp"
	"context"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
	"github.com/sandbox-identity/sandbox-identity/internal/oauth"
)

func (s server) Client(ctx context.Context, ref grants.ClientRef) (client oauth.Client, err error) {
	metadata := s.overridden(oauth.Metadata{})
	if s.needsDiscovery() {
		if metadata, err = s.metadata(ctx); err != nil {
			return oauth.Client{}, err
		}
	}
	if ref.ID == "" {
		if ref, err = s.presentClient(ctx, metadata); err != nil {
			return oauth.Client{}, err
		}
	}
	client = oauth.Client{Gate: s.gate, Issuer: metadata.Issuer, Token: metadata.Token, ID: cmp.Or(ref.ID, s.spec.ClientID)}
	client.NoUserInfo = s.needsDiscovery() && metadata.UserInfo.URL == ""
	if s.spec.ResourceIndicator != v1alpha1.ResourceIndicatorOmit {
		client.Resource = cmp.Or(metadata.Resource, s.resource())
	}
	switch {
	case ref.Registration != "":
		var registration oauth.Registration
		registration, err = s.surface.grants.Registration(ctx, ref)
		client.Secret, client.BasicAuth, client.Registration = registration.Secret, registration.BasicAuth, ref.Registration
	case ref.ID == "":
		client.Secret, err = s.writtenSecret()
		client.BasicAuth = s.spec.ClientAuthentication == v1alpha1.ClientAuthenticationBasic || s.spec.ClientAuthentication == "" && metadata.PrefersBasic()
	}
	return client, err
}

func (s server) writtenSecret() (binding.Token, error) {
	secret, err := s.provider.ClientSecret()
	if err == nil && secret.IsZero() && s.spec.SecretRef != nil && s.provider.NeedsConnection() {
		err = s.provider.BadKey(v1alpha1.ClientSecretKey, "it is missing or empty; a public client needs no secretRef")
	}
	return secret, err
}

// presentClient keeps the order of the MCP authorization spec: pre-registered, a metadata document, dynamic registration.
func (s server) presentClient(ctx context.Context, metadata oauth.Metadata) (none grants.ClientRef, err error) {
	switch publicURL := s.surface.publicURL; {
	case s.spec.ClientID != "":
		return none, nil
	case publicURL == "":
		return none, s.noPublicURL()
	case metadata.ClientDocuments && publicURL.Secure():
		return grants.ClientRef{ID: publicURL.ClientDocument()}, nil
	case metadata.Registration.URL != "":
		return s.surface.grants.Register(ctx, s.gate, metadata, publicURL.Callback())
	default:
		return none, s.provider.Misconfigured("needs a client: register one at %s with the redirect URI %s, and set clientID", metadata.Issuer, publicURL.Callback())
	}
}

func (s server) noPublicURL() error {
	return binding.Failf(v1alpha1.ReasonNoPublicURL,
		"the provider %s sends people's browsers back to the manager, which has no public URL: set --public-url, or import grants", s.provider.Name)
}
