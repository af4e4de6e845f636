package controllers

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// callingWorkers is for a reconciler that waits for providers, of which one provider may occupy workersPerProvider.
	callingWorkers     = 256
	workersPerProvider = 16
)

// providerWorkers keeps a provider that hangs from occupying all of a reconciler's workers. An object whose provider has
// its share is set aside, and is woken when one of them is free. The zero value is ready, once waker is a source.
type providerWorkers struct {
	waker Waker

	mu     sync.Mutex
	shares map[string]*share
}

type share struct {
	busy int
	// waiting is in order of arrival, and known has the same keys.
	waiting []client.ObjectKey
	known   sets.Set[client.ObjectKey]
}

// take never waits. After false, the caller returns and does nothing.
func (p *providerWorkers) take(provider string, key client.ObjectKey) (giveBack func(), ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shares == nil {
		p.shares = map[string]*share{}
	}
	s := p.shares[provider]
	if s == nil {
		s = &share{known: sets.New[client.ObjectKey]()}
		p.shares[provider] = s
	}
	if s.busy < workersPerProvider {
		s.busy++
		return func() { p.giveBack(provider, s) }, true
	}
	if !s.known.Has(key) {
		s.known.Insert(key)
		s.waiting = append(s.waiting, key)
	}
	return nil, false
}

func (p *providerWorkers) giveBack(provider string, s *share) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := min(1, len(s.waiting))
	// One that is woken may be gone, and then wakes no other. So the last worker leaves none behind.
	if s.busy--; s.busy == 0 {
		next = len(s.waiting)
		delete(p.shares, provider)
	}
	for _, key := range s.waiting[:next] {
		s.known.Delete(key)
		p.waker.Wake(key)
	}
	s.waiting = s.waiting[next:]
}
