package grants

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/oauth"
)

const (
	// ShutdownDelay is how long a stopping manager waits for a refresh: the provider's time, and some to store the answer.
	ShutdownDelay = oauth.RequestTimeout + 10*time.Second
	// claimLife adds a margin for the difference between two managers' clocks.
	claimLife = ShutdownDelay + 20*time.Second
	// forcedRefreshInterval bounds the refreshes that 401s can cause.
	forcedRefreshInterval = 5 * time.Minute
)

// claim is the right to spend a refresh token, which works once. Some providers end the grant if it is sent twice.
type claim struct {
	ID    string    `json:"id"`
	Until time.Time `json:"until"`
}

// AnyAge is the MaxAge of a caller who only needs a token that works.
const AnyAge = 365 * 24 * time.Hour

// Want says which grant is wanted, and how fresh.
type Want struct {
	Name   string
	ID     binding.Fingerprint
	MaxAge time.Duration
	// Rejected is an access token that a server refused. If it is the grant's, it is replaced, unless that was done in
	// the last five minutes.
	Rejected binding.Token
	// retired is for Revoke, which alone may refresh a grant that is on its way out.
	retired bool
}

// Fresh returns the grant, refreshed first if that is due. New tokens are stored before they are returned, even if ctx
// ends meanwhile. However many callers and managers ask at once, the refresh token is sent once.
func (s *Store) Fresh(ctx context.Context, want Want, server Server) (Grant, error) {
	for pauses := newPauses(); ; {
		grant, secret, err := s.read(ctx, want.Name, want.ID)
		if err != nil {
			return Grant{}, err
		}
		if grant.Retired() != want.retired {
			return Grant{}, ErrReplaced
		}
		now := time.Now()
		if ended := grant.Ended(now); ended != nil {
			return Grant{}, ended
		}
		if err := server.Check(ctx, grant); err != nil {
			return Grant{}, err
		}
		if !s.claimed(grant, now) {
			if !grant.due(want, now) {
				return grant, nil
			}
			client, err := grant.Client(ctx, server)
			if err != nil {
				return Grant{}, err
			}
			if grant, err = s.refresh(grant, secret, want, client); !apierrors.IsConflict(err) {
				return grant, err
			}
		}
		if !pause(ctx, pauses) {
			return Grant{}, fmt.Errorf("waiting for another refresh of the grant %s: %w", want.Name, ctx.Err())
		}
	}
}

func (g Grant) due(want Want, now time.Time) bool {
	// A claim that was never settled may have ended the access token.
	unsettled := g.record.Claim.ID != ""
	return g.Refreshable() && (g.Access.Token.IsZero() || unsettled || g.forced(want, now) || !now.Before(g.Access.RotatesAt(want.MaxAge)))
}

func (g Grant) forced(want Want, now time.Time) bool {
	return !want.Rejected.IsZero() && want.Rejected == g.Access.Token && now.Sub(g.record.ForcedAt) >= forcedRefreshInterval
}

// claimed reports whether a refresh is under way. Our own claim does not lapse while we still try to store its answer.
func (s *Store) claimed(grant Grant, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ours := s.claims[grant.record.Claim.ID]
	return ours || now.Before(grant.record.Claim.Until)
}

// begin returns a new claim, and the function to call once it is settled.
func (s *Store) begin(now time.Time) (claim, func(), error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return claim{}, nil, errors.New("the manager is shutting down")
	}
	taken := claim{ID: rand.Text(), Until: now.Add(claimLife).UTC().Truncate(time.Second)}
	s.claims[taken.ID] = struct{}{}
	s.underWay.Add(1)
	return taken, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.claims, taken.ID)
		s.underWay.Done()
	}, nil
}

// refresh claims the grant, spends its refresh token and stores the outcome. It takes no context from its caller, since
// giving up halfway would lose the grant. A conflict means that someone else was first.
func (s *Store) refresh(grant Grant, secret *corev1.Secret, want Want, client oauth.Client) (Grant, error) {
	now := time.Now()
	taken, settled, err := s.begin(now)
	if err != nil {
		return Grant{}, err
	}
	defer settled()
	// The deadline counts from before the claim, so a manager that was paused sends nothing under a lapsed one.
	ctx, cancel := context.WithDeadline(s.abandoned, now.Add(oauth.RequestTimeout))
	defer cancel()

	forced := grant.forced(want, now)
	grant.record.Unanswered = grant.record.Unanswered || grant.record.Claim.ID != ""
	grant.record.Claim = taken
	if _, err := s.write(ctx, grant, secret); err != nil {
		if !apierrors.IsConflict(err) {
			// The claim may have been stored all the same. If it cannot be given back either, it lapses.
			_, _ = s.amend(ctx, grant, func(g Grant) Grant { return g.released(taken) })
		}
		return Grant{}, err
	}

	tokens, refreshErr := client.Refresh(ctx, grant.refresh)
	failure, answered := errors.AsType[*binding.Failure](refreshErr)
	stored, err := s.amend(s.abandoned, grant, func(g Grant) Grant {
		switch {
		case g.Revision() != grant.Revision() && g.record.Claim.ID != taken.ID:
			return g // A newer answer is stored, or else this one.
		case refreshErr == nil:
			g.record.Account.Issuer, g.record.ClientID = cmp.Or(g.record.Account.Issuer, client.Issuer), client.ID
			if forced {
				g.record.ForcedAt = now.UTC().Truncate(time.Second)
			}
			return g.renewed(tokens)
		case !answered:
			g.record.Unanswered = true
		case failure.Reason == binding.GrantRevoked:
			g.record.Revoked = true
		}
		return g.released(taken)
	})
	if err != nil {
		return Grant{}, err
	}
	if ended := stored.Ended(time.Now()); ended != nil {
		return Grant{}, ended
	}
	if refreshErr != nil && stored.record.Of == grant.record.Of {
		return Grant{}, refreshErr
	}
	return stored, nil
}

func (g Grant) released(taken claim) Grant {
	if g.record.Claim.ID == taken.ID {
		g.record.Claim = claim{}
	}
	return g
}
