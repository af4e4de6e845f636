package oauth

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

const (
	// callsAtOnce is below the 100 at which GitHub starts to refuse, and lets the largest profile's servers mint together.
	callsAtOnce = 64
	// maxQueueTime leaves a call most of its RequestTimeout.
	maxQueueTime = 10 * time.Second
	// A provider that does not say how long to wait is given pauses that double.
	firstPause, lastPause = time.Second, time.Minute
)

// Budget names what a call counts against at its provider. Once one call is told to wait, all of that budget's do.
type Budget int

// The budgets.
const (
	// Personal is for a call with one person's or one installation's token, whose limit holds up no other call.
	Personal Budget = iota
	// AppSecret and AppKey are for GitHub's API, called with the App's client secret and with its JWT.
	AppSecret
	AppKey
	tokenRequests
	revocations
	registrations
	resourceMetadata
	serverMetadata
	budgets
)

// Gate bounds the calls to one provider, and keeps them back while the provider has asked for a pause.
type Gate struct {
	provider string
	places   *semaphore.Weighted

	mu     sync.Mutex
	pauses [budgets]pause
}

type pause struct {
	until time.Time
	// guessed is the length of the last pause that the provider did not name.
	guessed time.Duration
}

// NewGate returns an open gate. Network.Gate returns the one that a provider's callers share.
func NewGate(provider string) *Gate {
	return &Gate{provider: provider, places: semaphore.NewWeighted(callsAtOnce)}
}

// Provider names the provider in messages.
func (g *Gate) Provider() string { return g.provider }

// Client returns a client for the provider, whose answers may be larger than usual by room. A call that was kept back, or
// that met a rate limit, fails with a *binding.Failure.
func (g *Gate) Client(via http.RoundTripper, budget Budget, room int) *http.Client {
	return call{gate: g, via: via, budget: budget, limit: maxAnswerBytes + room}.client()
}

// enter waits for a place. leave may be called more than once.
func (g *Gate) enter(ctx context.Context, budget Budget) (leave func(), failure *binding.Failure) {
	if failure := g.paused(budget); failure != nil {
		return nil, failure
	}
	ctx, cancel := context.WithTimeout(ctx, maxQueueTime)
	defer cancel()
	if g.places.Acquire(ctx, 1) != nil {
		return nil, binding.Failf(binding.ProviderUnavailable, "the provider %s is slow: %d calls to it are waiting for their answers", g.provider, callsAtOnce)
	}
	// One of the calls ahead may have been told to wait.
	if failure := g.paused(budget); failure != nil {
		g.places.Release(1)
		return nil, failure
	}
	return sync.OnceFunc(func() { g.places.Release(1) }), nil
}

func (g *Gate) paused(budget Budget) *binding.Failure {
	g.mu.Lock()
	defer g.mu.Unlock()
	if wait := time.Until(g.pauses[budget].until); wait > 0 {
		return g.limited(wait)
	}
	return nil
}

func (g *Gate) limited(wait time.Duration) *binding.Failure {
	failure := binding.Failf(binding.ProviderUnavailable, "the provider %s is limiting the rate of requests", g.provider)
	failure.RetryAfter = wait
	return failure
}

// slowDown pauses a budget for as long as the provider asked, which may be zero, and returns how long that makes.
func (g *Gate) slowDown(budget Budget, asked time.Duration) time.Duration {
	if budget == Personal {
		return asked
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now, p := time.Now(), &g.pauses[budget]
	// Calls that were under way together count as one.
	if asked == 0 && !now.Before(p.until) {
		p.guessed = min(max(2*p.guessed, firstPause), lastPause)
		asked = p.guessed
	}
	wait := max(asked, p.until.Sub(now))
	p.until = now.Add(wait)
	return wait
}

// served notes that the provider takes a budget's calls.
func (g *Gate) served(budget Budget) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !time.Now().Before(g.pauses[budget].until) {
		g.pauses[budget] = pause{}
	}
}
