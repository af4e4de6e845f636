package grants

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/oauth"
)

// RevocationTime is how long a provider that is down is tried. It is short, since removing the Secret destroys the only
// copy of the tokens, and a connection of the same name waits meanwhile.
const RevocationTime = 30 * time.Second

// retirement marks a grant that is to be revoked and removed. It is final.
type retirement struct {
	Since time.Time `json:"since"`
	// Disconnected says that the person was disconnected, where otherwise only these tokens are unwanted.
	Disconnected bool `json:"disconnected,omitempty"`
}

// Extent is how much a revocation may end.
type Extent int

// The extents, from the widest.
const (
	// WholeAccount is all that the account has given the client.
	WholeAccount Extent = iota
	// ThisGrant is for an account that has no other grant here, but is not being disconnected.
	ThisGrant
	// TheseTokens is for an account that has another grant, which must go on working.
	TheseTokens
	// nothing is for tokens that another Secret holds too.
	nothing
)

// Retired reports whether the grant is on its way out.
func (g Grant) Retired() bool { return !g.record.Retirement.Since.IsZero() }

// Overdue reports whether a retired grant's provider has had its time.
func (g Grant) Overdue(now time.Time) bool {
	return now.Sub(g.record.Retirement.Since) >= RevocationTime
}

// RetireOrphan retires a grant if its connection was deleted.
func (s *Store) RetireOrphan(ctx context.Context, grant Grant) error {
	if disowned, err := s.disowned(ctx, grant); !disowned {
		return err
	}
	_, err := s.note(ctx, grant, func(r *record) {
		if r.Retirement.Since.IsZero() && r.Owner.UID == grant.Owner().UID {
			r.Retirement = retirement{Since: time.Now(), Disconnected: true}
		}
	})
	return err
}

// discard retires tokens that have no Secret of their own, so that their revocation too outlives this process.
func (s *Store) discard(ctx context.Context, grant Grant) error {
	grant.record.Retirement, grant.record.Standing, grant.record.Claim = retirement{Since: time.Now()}, "", claim{}
	_, err := s.write(ctx, grant, s.newSecret("revoking-"+string(grant.ID()), v1alpha1.GrantSecretType))
	return client.IgnoreAlreadyExists(err)
}

// Revoke ends a retired grant at its provider, as far as that harms no other grant. It tries once.
func (s *Store) Revoke(ctx context.Context, server Server, grant Grant) error {
	ctx, cancel := context.WithTimeout(ctx, oauth.RequestTimeout)
	defer cancel()
	grant, err := s.Read(ctx, grant.Name, grant.ID())
	if err != nil || grant.Ended(time.Now()) != nil {
		return err
	}
	if s.claimed(grant, time.Now()) {
		return errors.New("a refresh of the grant is still under way")
	}
	leave, err := s.crossing.revoke(ctx, grant.Owner().Provider)
	if err != nil {
		return err
	}
	defer leave()
	extent, err := s.extent(ctx, grant)
	if err != nil || extent == nothing {
		return err
	}
	if err = server.Revoke(ctx, grant, extent); !errors.Is(err, ErrNeedsLiveToken) {
		return err
	}
	grant, err = s.Fresh(ctx, Want{Name: grant.Name, ID: grant.ID(), MaxAge: 0, retired: true}, server)
	if err == nil {
		return server.Revoke(ctx, grant, extent)
	}
	if binding.FailureOf(err).Reason == binding.GrantRevoked {
		return nil
	}
	return err
}

// Remove deletes a retired grant's Secret.
func (s *Store) Remove(ctx context.Context, grant Grant) error {
	grant, secret, err := s.read(ctx, grant.Name, grant.ID())
	if err != nil {
		return err
	}
	if !grant.Retired() {
		return ErrReplaced
	}
	return s.remove(ctx, secret)
}

// extent looks at every other grant, and at those that are about to be admitted.
func (s *Store) extent(ctx context.Context, grant Grant) (Extent, error) {
	var secrets corev1.SecretList
	// One list sees a grant that is being admitted in one of its two places.
	notHelm := client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("type", "helm.sh/release.v1")}
	if err := s.live.List(ctx, &secrets, client.InNamespace(s.namespace), notHelm); err != nil {
		return nothing, fmt.Errorf("looking for the account's other grants: %w", err)
	}
	extent, unidentified := ThisGrant, ""
	if grant.record.Retirement.Disconnected {
		extent = WholeAccount
	}
	now, key := time.Now(), grant.Account().Key
	for i := range secrets.Items {
		secret := &secrets.Items[i]
		if secret.Type != v1alpha1.GrantSecretType && secret.Type != AuthorizationSecretType {
			continue
		}
		other, err := parse(secret)
		if err != nil || other.Retired() || other.Unusable(now) != nil {
			continue
		}
		owner, err := s.ownerOf(ctx, other)
		if err != nil {
			return nothing, err
		}
		switch otherKey := other.Account().Key; {
		case secret.Type == AuthorizationSecretType && (grant.twin(other) || grant.record.Retirement.Disconnected && owner.UID == grant.Owner().UID):
			// Those tokens are on their way out too.
		case grant.twin(other):
			return nothing, nil
		case key != "" && key == otherKey, (key == "" || otherKey == "") && owner.samePerson(grant.Owner()):
			extent = TheseTokens
		case key != "" && otherKey == "" && other.Account().CheckedAt.IsZero() && owner.Provider == grant.Owner().Provider:
			unidentified = other.Name
		}
	}
	switch {
	case unidentified == "" || extent == TheseTokens:
		return extent, nil
	case now.Sub(grant.record.Retirement.Since) < RevocationTime/2:
		return nothing, fmt.Errorf("the grant %s may be of the same account", unidentified)
	}
	return TheseTokens, nil
}

func (g Grant) twin(other Grant) bool {
	return g.ID() == other.ID() || g.Refreshable() && g.refresh == other.refresh || !g.Access.Token.IsZero() && g.Access.Token == other.Access.Token
}

// ownerOf also knows the owner of an import that has no stamp yet. It is zero if there is none.
func (s *Store) ownerOf(ctx context.Context, grant Grant) (Owner, error) {
	if grant.Owner() != (Owner{}) {
		return grant.Owner(), nil
	}
	connection, err := s.connection(ctx, grant.Name)
	if connection == nil {
		return Owner{}, err
	}
	return ownerOf(connection), nil
}
