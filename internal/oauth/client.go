// Package oauth speaks to OAuth servers, GitHub's among them: their flows, signed assertions, registration and discovery.
// It stores nothing, and knows nothing of Kubernetes.
package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// Client is the manager, as one server knows it.
type Client struct {
	// Provider names the server in messages.
	Provider string
	// Issuer identifies the server. It is empty if an admin gave only its endpoints.
	Issuer string
	Token  Endpoint
	ID     string
	// Secret is zero for a public client.
	Secret binding.Token
	// Registration names the Secret of a client that the manager registered, for messages.
	Registration string
	// BasicAuth sends the secret in the Authorization header, rather than in the body.
	BasicAuth bool
	// Resource, if set, goes with each request, as RFC 8707 describes.
	Resource string
}

// Tokens is a token endpoint's answer.
type Tokens struct {
	Access binding.AccessToken
	// Refresh is zero if the server issued none.
	Refresh binding.Token
	// RefreshExpiresAt is zero if the server did not say.
	RefreshExpiresAt time.Time
	// Identity is from the ID token, if there is one.
	Identity Identity
}

// Refresh spends a refresh token. The error is a *binding.Failure if the server surely issued nothing, with the reason
// GrantRevoked only if it said that the grant is dead. After any other error the token may have been spent.
func (c Client) Refresh(ctx context.Context, refresh binding.Token) (Tokens, error) {
	params := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refresh.Reveal()}}
	return c.request(ctx, params, nil, binding.GrantRevoked, refresh)
}

// Redeem exchanges a signed assertion for its subject's token, as RFC 7523 describes.
func (c Client) Redeem(ctx context.Context, assertion binding.Token, scopes []string) (Tokens, error) {
	params := url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "assertion": {assertion.Reveal()}}
	return c.request(ctx, params, scopes, binding.AccessRefused, assertion)
}

// CheckSecret finds out whether the server accepts the client, by offering a refresh token that cannot exist. A server
// authenticates the client before it looks at the grant.
func (c Client) CheckSecret(ctx context.Context) error {
	_, err := c.Refresh(ctx, binding.NewToken("sandbox-identity-check."+rand.Text()))
	if Refused(err) {
		return nil
	}
	return err
}

// authStyle is always explicit: left to guess, x/oauth2 sends a failed request again, single-use token and all.
func (c Client) authStyle() oauth2.AuthStyle {
	if c.BasicAuth && !c.Secret.IsZero() {
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleInParams
}

func (c Client) request(ctx context.Context, params url.Values, scopes []string, badGrant binding.Reason, sent ...binding.Token) (Tokens, error) {
	token, err := c.fetch(ctx, params, scopes)
	if err != nil {
		return Tokens{}, c.explain(err, badGrant, sent...)
	}
	return c.tokensOf(token)
}

// fetch uses clientcredentials for every grant type, since x/oauth2's own refresher cannot add a resource.
func (c Client) fetch(ctx context.Context, params url.Values, scopes []string) (*oauth2.Token, error) {
	if c.Resource != "" {
		params.Set("resource", c.Resource)
	}
	config := clientcredentials.Config{
		ClientID: c.ID, ClientSecret: c.Secret.Reveal(), TokenURL: c.Token.URL, AuthStyle: c.authStyle(),
		Scopes: scopes, EndpointParams: params,
	}
	return config.Token(context.WithValue(ctx, oauth2.HTTPClient, c.Token.HTTP))
}

// tokensOf takes only tokens that can be stored, read again, and put into a header.
func (c Client) tokensOf(token *oauth2.Token) (Tokens, error) {
	access, accessErr := binding.ParseToken([]byte(token.AccessToken))
	refresh, refreshErr := binding.ParseToken([]byte(token.RefreshToken))
	if err := cmp.Or(accessErr, refreshErr); err != nil {
		return Tokens{}, fmt.Errorf("the provider %s gave a token that %w", c.Provider, err)
	}
	if access.IsZero() {
		return Tokens{}, fmt.Errorf("the provider %s gave a blank token", c.Provider)
	}
	now := time.Now()
	idToken, _ := token.Extra("id_token").(string)
	tokens := Tokens{Access: binding.Issued(access, now, token.Expiry), Refresh: refresh, Identity: c.identityIn(idToken)}
	// GitHub and Keycloak each have a name for it. It is a number in JSON, and in a form answer an integer.
	for _, field := range []string{"refresh_token_expires_in", "refresh_expires_in"} {
		if seconds, err := strconv.ParseFloat(fmt.Sprint(token.Extra(field)), 64); err == nil && seconds > 0 {
			tokens.RefreshExpiresAt = now.Add(time.Duration(min(seconds, math.MaxInt32)) * time.Second).Truncate(time.Second)
		}
	}
	return tokens, nil
}
