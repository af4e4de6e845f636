// Package grants keeps people's grants in their Secrets, and refreshes them without ever losing one. Nothing else writes a
// grant. It knows nothing of sandboxes, or of what a token is used for.
package grants

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/oauth"
)

// recordAnnotation holds the record as JSON. Stored data: add fields, and never change one.
const recordAnnotation = "sandboxidentity.dev/record"

// record is what the manager knows about a grant, besides its tokens.
type record struct {
	// Of names the tokens that the record is about. If an admin writes others, the whole record is void.
	Of binding.Fingerprint `json:"of"`
	// ID names the grant through all its refreshes.
	ID               binding.Fingerprint `json:"id"`
	IssuedAt         time.Time           `json:"issuedAt,omitzero"`
	RefreshExpiresAt time.Time           `json:"refreshExpiresAt,omitzero"`
	Account          Account             `json:"account,omitzero"`
	Claim            claim               `json:"claim,omitzero"`
	// ForcedAt is when a 401 last caused a refresh.
	ForcedAt time.Time `json:"forcedAt,omitzero"`
	// Unanswered says that a refresh was sent, and its answer never stored.
	Unanswered bool `json:"unanswered,omitempty"`
	// Revoked says that the provider called the refresh token dead, which is final.
	Revoked bool `json:"revoked,omitempty"`
	// Refused says that the provider turns away a token that cannot be refreshed. That may pass.
	Refused bool `json:"refused,omitempty"`
}

// Account is whom the provider says a grant belongs to.
type Account struct {
	ID        int64     `json:"id,omitempty"`
	Login     string    `json:"login"`
	Name      string    `json:"name,omitempty"`
	CheckedAt time.Time `json:"checkedAt"`
}

// Grant is one reading of a grant's Secret.
type Grant struct {
	// Name is the Secret's, and the connection's.
	Name string
	// Access may be zero in a grant that was imported as a refresh token alone.
	Access  binding.AccessToken
	refresh binding.Token
	record  record
}

// Parse reads a grant. The error is a *binding.Failure.
func Parse(secret *corev1.Secret) (Grant, error) {
	invalid := func(format string, args ...any) (Grant, error) {
		return Grant{}, binding.Failf(binding.GrantInvalid, "the Secret %s %s", secret.Name, fmt.Sprintf(format, args...))
	}
	if secret.Type != v1alpha1.GrantSecretType {
		return invalid("has the type %s: make it again with the type %s", secret.Type, v1alpha1.GrantSecretType)
	}
	grant := Grant{Name: secret.Name}
	var err error
	if grant.Access.Token, err = binding.ParseToken(secret.Data[v1alpha1.AccessTokenKey]); err != nil {
		return invalid("has an %s that %v", v1alpha1.AccessTokenKey, err)
	}
	if grant.refresh, err = binding.ParseToken(secret.Data[v1alpha1.RefreshTokenKey]); err != nil {
		return invalid("has a %s that %v", v1alpha1.RefreshTokenKey, err)
	}
	if grant.Access.Token.IsZero() && grant.refresh.IsZero() {
		return invalid("has neither the key %s nor %s", v1alpha1.AccessTokenKey, v1alpha1.RefreshTokenKey)
	}
	if grant.Refreshable() && secret.Immutable != nil && *secret.Immutable {
		return invalid("is immutable, so a refresh would lose the grant: make it again without immutable")
	}
	if text := binding.Typed(secret.Data[v1alpha1.ExpiresAtKey]); text != "" {
		// RFC 3339 allows a space for the T, and "date --rfc-3339" prints one.
		if grant.Access.ExpiresAt, err = time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err != nil {
			return invalid("has an %s that is not a time with a zone, such as 2027-01-02T15:04:05Z", v1alpha1.ExpiresAtKey)
		}
		grant.Access.ExpiresAt = grant.Access.ExpiresAt.Truncate(time.Second)
	}

	tokens := grant.tokens()
	if json.Unmarshal([]byte(secret.Annotations[recordAnnotation]), &grant.record) != nil || grant.record.Of != tokens {
		grant.record = record{Of: tokens, ID: tokens, IssuedAt: secret.CreationTimestamp.UTC()}
	}
	grant.Access.IssuedAt = grant.record.IssuedAt
	return grant, nil
}

// writeTo puts the grant into a Secret. Tokens that have not changed stay as they were typed.
func (g Grant) writeTo(secret *corev1.Secret) error {
	if tokens := g.tokens(); g.record.Of != tokens {
		g.record.Of = tokens
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[v1alpha1.AccessTokenKey] = []byte(g.Access.Token.Reveal())
		secret.Data[v1alpha1.RefreshTokenKey] = []byte(g.refresh.Reveal())
		delete(secret.Data, v1alpha1.ExpiresAtKey)
		if !g.Access.ExpiresAt.IsZero() {
			secret.Data[v1alpha1.ExpiresAtKey] = []byte(g.Access.ExpiresAt.UTC().Format(time.RFC3339))
		}
	}
	encoded, err := json.Marshal(g.record)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, recordAnnotation, string(encoded))
	return err
}

// renewed returns the grant after a refresh.
func (g Grant) renewed(tokens oauth.Tokens) Grant {
	g.Access = tokens.Access
	if !tokens.Refresh.IsZero() {
		g.refresh = tokens.Refresh
	}
	g.record = record{
		Of: g.record.Of, ID: g.record.ID, Account: g.record.Account, ForcedAt: g.record.ForcedAt,
		IssuedAt: tokens.Access.IssuedAt, RefreshExpiresAt: tokens.RefreshExpiresAt,
	}
	return g
}

func (g Grant) tokens() binding.Fingerprint {
	return binding.FingerprintOf(g.Access.Token.Reveal(), g.refresh.Reveal())
}

// ID names the grant. It survives a refresh, and changes when the person connects again.
func (g Grant) ID() binding.Fingerprint { return g.record.ID }

// Revision names the grant's present tokens and their expiry.
func (g Grant) Revision() binding.Fingerprint {
	return binding.FingerprintOf(string(g.record.Of), g.Access.ExpiresAt.UTC().Format(time.RFC3339))
}

// Refreshable reports whether the grant has a refresh token.
func (g Grant) Refreshable() bool { return !g.refresh.IsZero() }

// Account is zero until the provider has been asked.
func (g Grant) Account() Account { return g.record.Account }

// Refused reports whether the provider last turned the grant's only token away.
func (g Grant) Refused() bool { return g.record.Refused }

// AnswerLost reports whether the grant died after a refresh whose answer never arrived.
func (g Grant) AnswerLost() bool { return g.record.Revoked && g.record.Unanswered }

// Ended says why the grant can never give a token again, or is nil.
func (g Grant) Ended(now time.Time) *binding.Failure {
	switch {
	case g.AnswerLost():
		return binding.Failf(binding.GrantRevoked, "the grant %s is dead, probably since the answer to a refresh was lost", g.Name)
	case g.record.Revoked:
		return binding.Failf(binding.GrantRevoked, "the grant %s was revoked, or has lapsed", g.Name)
	case !g.Refreshable() && g.Access.Expired(now):
		return binding.Failf(binding.GrantRevoked, "the grant %s has expired, and has no refresh token", g.Name)
	}
	return nil
}

// Unusable says why the grant gives no token now, or is nil.
func (g Grant) Unusable(now time.Time) *binding.Failure {
	if g.Refused() {
		return binding.Failf(binding.GrantRevoked, "the provider refuses the token of the grant %s", g.Name)
	}
	return g.Ended(now)
}

// Mismatch says that the grant is known to be another account's than the expected one, or is nil.
func (g Grant) Mismatch(expected string) *binding.Failure {
	login := g.Account().Login
	if expected == "" || login == "" || strings.EqualFold(login, expected) {
		return nil
	}
	return binding.Failf(binding.AccountMismatch, "the grant %s belongs to %s, but its connection expects %s", g.Name, login, expected)
}
