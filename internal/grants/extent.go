package grants

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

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
)

// extent spares the grants that a revocation could end: those of the same account and client, with a live connection.
// The error is ErrSpared if another connection has the very same tokens.
func (s *Store) extent(ctx context.Context, grant Grant) (Extent, error) {
	others, err := s.others(ctx, grant)
	if err != nil {
		return 0, err
	}
	extent, unidentified := ThisGrant, ""
	disconnected, key := grant.record.Retirement.Disconnected, grant.Account().Key
	if disconnected {
		extent = WholeAccount
	}
	for _, other := range others {
		twin, otherKey := grant.Twin(other), other.Account().Key
		if twin && !disconnected {
			return 0, ErrSpared // Also after an uninstall, which leaves the other with no connection.
		}
		if !twin && key != "" && otherKey != "" && key != otherKey {
			continue
		}
		if other.record.Owner, err = s.liveOwner(ctx, other); err != nil {
			return 0, err
		}
		switch owner := other.Owner(); {
		case owner == Owner{}:
		case twin:
			return 0, ErrSpared
		case key != "" && key == otherKey, owner.samePerson(grant.Owner()):
			if shared, err := s.shareClient(ctx, grant, other); err != nil {
				return 0, err
			} else if shared {
				extent = TheseTokens
			}
		case key != "" && other.Account().CheckedAt.IsZero() && owner.Provider == grant.Owner().Provider:
			unidentified = other.Name
		}
	}
	// Another person's grant that stays unidentified must not keep this one alive.
	if unidentified != "" && extent != TheseTokens && time.Since(grant.record.Retirement.Since) < RevocationTime/2 {
		return 0, fmt.Errorf("the grant %s may be of the same account", unidentified)
	}
	return extent, nil
}

// others returns every other grant that works, and those that are about to be admitted.
func (s *Store) others(ctx context.Context, grant Grant) (others []Grant, err error) {
	var secrets corev1.SecretList
	// One list sees a grant that is being admitted in one of its two places.
	notHelm := client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("type", "helm.sh/release.v1")}
	if err := s.live.List(ctx, &secrets, client.InNamespace(s.namespace), notHelm); err != nil {
		return nil, fmt.Errorf("looking for the account's other grants: %w", err)
	}
	for i := range secrets.Items {
		secret := &secrets.Items[i]
		other, invalid := parse(secret)
		// An attempt may still have a copy of the tokens that are on their way out.
		counts := secret.Type == v1alpha1.GrantSecretType || secret.Type == AuthorizationSecretType && !grant.Twin(other)
		if counts && invalid == nil && !other.Retired() && other.Unusable(time.Now()) == nil {
			others = append(others, other)
		}
	}
	return others, nil
}

// Twin reports whether two grants have a token in common.
func (g Grant) Twin(other Grant) bool {
	return g.ID() == other.ID() || g.Refreshable() && g.refresh == other.refresh || !g.Access.Token.IsZero() && g.Access.Token == other.Access.Token
}

// liveOwner also knows the owner of an import that has no stamp yet. It is zero if the grant has no connection.
func (s *Store) liveOwner(ctx context.Context, grant Grant) (Owner, error) {
	connection, err := s.connection(ctx, cmp.Or(grant.Owner().Name, grant.Name))
	if connection == nil || !grant.BelongsTo(connection) {
		return Owner{}, err
	}
	return ownerOf(connection), nil
}

func (s *Store) shareClient(ctx context.Context, a, b Grant) (bool, error) {
	first, firstErr := s.clientID(ctx, a)
	second, secondErr := s.clientID(ctx, b)
	if first == "" || second == "" {
		return a.Owner().Provider == b.Owner().Provider, cmp.Or(firstErr, secondErr)
	}
	return first == second, nil
}

// clientID assumes that an import is of the client that its provider names. It is empty if there is none.
func (s *Store) clientID(ctx context.Context, grant Grant) (string, error) {
	if grant.record.ClientID != "" {
		return grant.record.ClientID, nil
	}
	var providers v1alpha1.CredentialProviderList
	err := s.live.List(ctx, &providers)
	for _, provider := range providers.Items {
		switch spec := provider.Spec; {
		case provider.Name != grant.Owner().Provider:
		case spec.OAuth != nil:
			return spec.OAuth.ClientID, nil
		case spec.GitHubApp != nil:
			return spec.GitHubApp.ClientID, nil
		}
	}
	return "", err
}
