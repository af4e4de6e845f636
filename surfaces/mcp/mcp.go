// Package mcp mints tokens for MCP servers at their OAuth servers: from a person's stored grant, or from an assertion that
// the manager signs. It knows nothing of sandboxes.
package mcp

import (
	"cmp"
	"context"
	"net/url"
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
	network   *oauth.Network
	discovery *oauth.Discovery
	keyring   oauth.Keyring
	grants    *grants.Store
	publicURL grants.PublicURL
}

var _ surfaces.MCP = (*Surface)(nil)

// New returns the surface. Without a public URL, grants can only be imported.
func New(network *oauth.Network, store *grants.Store, publicURL grants.PublicURL) *Surface {
	return &Surface{network: network, discovery: oauth.NewDiscovery(network), keyring: oauth.NewKeyring(), grants: store, publicURL: publicURL}
}

// Serves implements surfaces.MCP. A provider that is for one server gives its tokens to no other.
func (*Surface) Serves(provider surfaces.Provider, server v1alpha1.MCPServer) *binding.Failure {
	resource := strings.TrimRight(string(provider.Spec.OAuth.Resource), "/")
	rest, within := strings.CutPrefix(string(server.URL), resource)
	if resource == "" || within && (rest == "" || rest[0] == '/' && !climbs(rest) || rest[0] == '?') {
		return nil
	}
	return provider.Misconfigured("is for %s, so its tokens may not go to the server %s at %s", resource, server.Name, server.URL)
}

// climbs reports whether the end of an address may lead out of what precedes it.
func climbs(rest string) bool {
	escaped, _, _ := strings.Cut(rest, "?")
	path, err := url.PathUnescape(escaped)
	return err != nil || strings.Contains(path+"/", "/../")
}

// Stored implements surfaces.MCP.
func (s *Surface) Stored(provider surfaces.Provider, connection surfaces.Connection) surfaces.Source {
	return surfaces.Source{
		Key:      connection.Key(provider, ""),
		Revision: provider.Revision(connection.GrantRevision),
		Fixed:    !connection.Refreshable,
		Mint: func(ctx context.Context, maxAge time.Duration, rejected binding.Token) (binding.Credential, error) {
			// A broken provider must not work for some, and fail for those whose refresh is due.
			if _, err := s.serverOf(provider).writtenSecret(); err != nil && connection.Refreshable {
				return binding.Credential{}, err
			}
			want := grants.Want{Name: connection.Name, ID: connection.GrantID, Seen: connection.GrantRevision, MaxAge: maxAge, Rejected: rejected}
			grant, err := s.grants.Fresh(ctx, want, s.Server(provider))
			if err == nil {
				grant, err = s.admit(ctx, provider, connection, grant, false)
			}
			if err != nil {
				return binding.Credential{}, err
			}
			return userCredential(grant.Access, grant.Account().Login), nil
		},
	}
}

// Identify implements surfaces.Service.
func (s *Surface) Identify(ctx context.Context, provider surfaces.Provider, connection surfaces.Connection) error {
	grant, err := s.grants.Read(ctx, connection.Name, connection.GrantID)
	// Only a question to the server needs a live token.
	if metadata, _ := s.serverOf(provider).metadata(ctx); err == nil && metadata.UserInfo.URL != "" {
		grant, err = s.grants.Fresh(ctx, grants.Want{Name: connection.Name, ID: connection.GrantID, MaxAge: grants.AnyAge}, s.Server(provider))
	}
	if err != nil {
		return err
	}
	_, err = s.admit(ctx, provider, connection, grant, grant.WorthAskingAgain())
	return err
}

// admit returns the grant if it may be used for the connection, and first finds out whose it is if that is not known.
// A mint does not askAgain about a grant that is in use: Identify does, for which no switch waits.
func (s *Surface) admit(ctx context.Context, provider surfaces.Provider, connection surfaces.Connection, grant grants.Grant, askAgain bool) (_ grants.Grant, err error) {
	if account, server := grant.Account(), s.serverOf(provider); !grant.Admitted() || askAgain {
		if account.CheckedAt.IsZero() {
			account, err = s.firstAccount(ctx, server, grant)
		} else if grant.WorthAskingAgain() {
			// A grant that has worked without an account goes on working if the question fails.
			if told, err := server.Account(ctx, grant); err == nil {
				account = told
			}
		}
		if err == nil {
			grant, err = s.grants.Accept(ctx, connection.ActorConnection, grant, account)
		}
	}
	if objection := grant.Disputed(connection.ActorConnection); err == nil && objection != nil {
		return grants.Grant{}, objection
	}
	return grant, err
}

// firstAccount asks whose an import is. Its access token may be stale though its expiry does not say so.
func (s *Surface) firstAccount(ctx context.Context, server server, grant grants.Grant) (grants.Account, error) {
	account, refused, err := server.account(ctx, grant)
	if !refused || !grant.Refreshable() {
		return account, err
	}
	grant, err = s.grants.Fresh(ctx, grants.Want{Name: grant.Name, ID: grant.ID(), MaxAge: grants.AnyAge, Rejected: grant.Access.Token}, server)
	if err != nil {
		return grants.Account{}, err
	}
	return server.Account(ctx, grant)
}

// Asserted implements surfaces.MCP.
func (s *Surface) Asserted(provider surfaces.Provider, actor v1alpha1.Actor, server v1alpha1.MCPServer) surfaces.Source {
	scopes := surfaces.ScopeNames(server.Scopes)
	return surfaces.Source{
		Key:      provider.Key("assertion", string(actor), string(server.URL), strings.Join(scopes, " ")),
		Revision: provider.Revision(""),
		Issues:   true,
		Mint: func(ctx context.Context, _ time.Duration, _ binding.Token) (binding.Credential, error) {
			keys, err := s.keysOf(provider)
			if err != nil {
				return binding.Credential{}, err
			}
			client, err := s.Server(provider).Client(ctx, grants.ClientRef{})
			if err != nil {
				return binding.Credential{}, err
			}
			if provider.Spec.OAuth.ResourceIndicator != v1alpha1.ResourceIndicatorOmit {
				client.Resource = cmp.Or(client.Resource, strings.TrimRight(string(server.URL), "/"))
			}
			claims := cmp.Or(provider.Spec.OAuth.Assertion, &v1alpha1.Assertion{})
			assertion, err := keys.Assert(cmp.Or(claims.Issuer, client.ID), string(actor), cmp.Or(claims.Audience, client.Token.URL), time.Now())
			if err != nil {
				return binding.Credential{}, provider.BadKey(v1alpha1.PrivateKeyKey, err)
			}
			tokens, err := client.Redeem(ctx, assertion, scopes)
			return userCredential(tokens.Access, ""), err
		},
	}
}

// userCredential has a login, for the audit log, only if the server has told one.
func userCredential(token binding.AccessToken, login string) binding.Credential {
	return binding.Credential{State: binding.User, Account: binding.Account{Login: login}, Tokens: []binding.AccessToken{token}}
}

// Check implements surfaces.Service.
func (s *Surface) Check(ctx context.Context, provider surfaces.Provider) (found surfaces.Findings, err error) {
	server := s.serverOf(provider)
	found.Issuer = provider.PinnedIssuer()
	if !provider.NeedsConnection() {
		keys, err := s.keysOf(provider)
		if err != nil {
			return found, err
		}
		if found.JWKS, err = keys.JWKS(); err != nil {
			return found, err
		}
	}
	if server.needsDiscovery() {
		metadata, err := server.discover(ctx, s.discovery.Reread)
		if err != nil {
			return found, err
		}
		found.Issuer = metadata.Issuer
	}
	client, err := server.Client(ctx, grants.ClientRef{})
	// A server may learn of a metadata document only when the first person comes.
	if err != nil || client.ID == s.publicURL.ClientDocument() {
		return found, err
	}
	return found, client.CheckSecret(ctx)
}

func (s *Surface) keysOf(provider surfaces.Provider) (*oauth.Keys, error) {
	keys, err := s.keyring.Parse(provider.PrivateKey())
	if err != nil {
		return nil, provider.BadKey(v1alpha1.PrivateKeyKey, err)
	}
	return keys, nil
}
