// Package tokens caches credentials, shares them between sandboxes, and mints them in the background.
// It never makes a caller wait, pushes nothing, and knows nothing of providers or Kubernetes.
package tokens

import (
	"context"
	"sync"
	"time"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

const (
	// mintTimeout leaves time to wait out another manager's claim on a grant, and then to refresh it.
	mintTimeout = 2 * time.Minute
	// forcedMintInterval bounds the mints that 401s can cause.
	forcedMintInterval = 5 * time.Minute
	sweepInterval      = 10 * time.Minute
	// maxIdle drops a token that nobody has asked for. A sidecar that still uses it keeps it.
	maxIdle = 24 * time.Hour
)

// Request says which credential is wanted, and how to mint it.
type Request struct {
	// Key names the actor, provider and access. Revision names the secrets that a mint starts from.
	Key, Revision binding.Fingerprint
	// Mint gets MaxAge, and the token that a server refused, if that is the cause.
	Mint func(ctx context.Context, maxAge time.Duration, rejected binding.Token) (binding.Credential, error)
	// Fixed says that a mint would give the same token again, so there is nothing to rotate.
	Fixed  bool
	MaxAge time.Duration
}

// Answer is a credential, a failure, or neither yet.
type Answer struct {
	// Credential has tokens if there is one to use.
	Credential binding.Credential
	Failure    *binding.Failure
	// PendingSince is when the mint started, if there is nothing else to tell.
	PendingSince time.Time
	// AskAgainAt is when the answer changes with no wake-up: a rotation, a retry or an expiry. Zero means never.
	AskAgainAt time.Time
}

type entryID struct{ key, revision binding.Fingerprint }

// Cache is safe for concurrent use. W names whoever asks.
type Cache[W comparable] struct {
	ctx  context.Context
	wake func(W)

	mu      sync.Mutex
	entries map[entryID]*entry[W]
	sweptAt time.Time
}

// New returns an empty cache. Its mints end with ctx. When one does, wake is called for whoever has asked since the
// last, and must not block.
func New[W comparable](ctx context.Context, wake func(W)) *Cache[W] {
	return &Cache[W]{ctx: ctx, wake: wake, entries: map[entryID]*entry[W]{}, sweptAt: time.Now()}
}

// Get answers at once, and starts a mint if one is due.
func (c *Cache[W]) Get(request Request, waiter W) Answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.sweep(now)
	id := entryID{request.Key, request.Revision}
	e := c.entries[id]
	if e == nil {
		e = &entry[W]{waiters: map[W]struct{}{}}
		c.entries[id] = e
	}
	e.askedAt = now

	if !e.minting() && e.due(request, now) {
		e.begin(now)
		go c.mint(e, request, e.rejected)
	}
	// Whoever uses the token must hear of a mint that another's 401 causes, since it may end the token. A fixed token is
	// not minted again, so its list would only grow.
	if e.minting() || !request.Fixed {
		e.waiters[waiter] = struct{}{}
	}
	return e.answer(request, now)
}

// Reject makes the next Get mint anew for a token that a server refused, at most once in five minutes.
func (c *Cache[W]) Reject(token binding.Fingerprint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for _, e := range c.entries {
		if rejected, ok := e.tokens[token]; ok && !e.minting() && now.Sub(e.forcedAt) >= forcedMintInterval {
			e.rejected, e.forcedAt = rejected, now
		}
	}
}

func (c *Cache[W]) mint(e *entry[W], request Request, rejected binding.Token) {
	ctx, cancel := context.WithTimeout(c.ctx, mintTimeout)
	defer cancel()
	credential, err := request.Mint(ctx, request.MaxAge, rejected)
	credential.Key = request.Key

	c.mu.Lock()
	waiters := e.waiters
	e.finish(credential, err, time.Now())
	e.waiters = map[W]struct{}{}
	c.mu.Unlock()
	for waiter := range waiters {
		c.wake(waiter)
	}
}

func (c *Cache[W]) sweep(now time.Time) {
	if now.Sub(c.sweptAt) < sweepInterval {
		return
	}
	c.sweptAt = now
	for id, e := range c.entries {
		idle := now.Sub(e.askedAt)
		if !e.minting() && (idle > maxIdle || idle > sweepInterval && !e.credential.Usable(now)) {
			delete(c.entries, id)
		}
	}
}
