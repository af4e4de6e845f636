package controllers

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
)

// maxSetback is the longest pause between tries, unless the provider asks for more.
const maxSetback = 5 * time.Minute

// setback is a failed call about a grant. A failed refresh writes the Secret too, and that event must not bring the next try.
type setback struct {
	// of names all that the call depended on.
	of           binding.Fingerprint
	failure      *binding.Failure
	since, until time.Time
}

// identify finds out whose a new grant is. It also asks again about one that was turned away, or whose account another
// actor had, since both may pass.
func (r *connectionReconciler) identify(ctx context.Context, c *connection) error {
	grant, failure := c.found.grant, c.found.failure
	unsettled := grant.Refused() || failure == nil && !grant.Admitted() || failure != nil && failure.Reason == grants.AccountInUse
	if c.provider.failure != nil || !c.provider.NeedsConnection() || !unsettled {
		return nil
	}
	return r.try(c, func() error {
		return r.services[c.provider.Spec.Type].Identify(ctx, c.provider.Provider, c.found.Connection)
	})
}

// keepAlive refreshes a grant that nobody has used for so long that its refresh token might lapse.
func (r *connectionReconciler) keepAlive(ctx context.Context, c *connection) error {
	if c.failure() != nil || !c.provider.NeedsConnection() {
		return nil
	}
	grant := c.found.grant
	due := grant.KeepAliveAt(r.startedAt)
	if due.IsZero() || time.Now().Before(due) {
		// A grant that cannot be refreshed is looked at again when it ends.
		c.recheckAt = binding.Earliest(c.recheckAt, cmp.Or(due, grant.Access.ExpiresAt))
		return nil
	}
	err := r.try(c, func() error {
		_, err := r.grants.Fresh(ctx, grants.Want{Name: grant.Name, ID: grant.ID(), MaxAge: due.Sub(grant.Access.IssuedAt)}, r.server(c))
		return err
	})
	if c.trouble != nil && c.trouble.Reason == binding.ProviderUnavailable {
		c.trouble = nil // That says nothing against the grant.
	}
	return err
}

// try makes a call that writes the grant if it succeeds, unless the same call has failed lately.
func (r *connectionReconciler) try(c *connection, call func() error) error {
	of := binding.FingerprintOf(string(c.provider.Revision(c.found.GrantRevision)), c.provider.ResourceVersion, string(c.UID), strconv.FormatInt(c.Generation, 10))
	stored, _ := r.setbacks.Load(c.Name)
	last, _ := stored.(setback)
	if last.of != of {
		last = setback{of: of, since: time.Now()}
	}
	// An account's holder may leave at any moment, and looking for one writes nothing.
	if !time.Now().Before(last.until) || last.failure.Reason == grants.AccountInUse {
		err := call()
		if err == nil || overtaken(err) {
			r.setbacks.Delete(c.Name)
			return errWritten
		}
		last.failure = binding.FailureOf(err)
		last.until = time.Now().Add(max(goodFor(last.failure), min(time.Since(last.since)/2, maxSetback)))
		r.setbacks.Store(c.Name, last)
	}
	c.trouble, c.recheckAt = last.failure, binding.Earliest(c.recheckAt, last.until)
	return nil
}
