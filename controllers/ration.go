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

// ration keeps one kind of work, such as waiting for a provider that hangs, from occupying all of a reconciler's workers.
// An object whose kind has had its share is set aside, and is woken in its turn. The zero value is ready, and no method blocks.
type ration struct {
	mu     sync.Mutex
	shares map[string]*share
}

type share struct {
	free, size int
	// line is in order of arrival, and inLine has the same keys.
	line   []client.ObjectKey
	inLine sets.Set[client.ObjectKey]
}

// take occupies one of the size workers that the kind may have. After false, the caller leaves that work undone.
func (r *ration) take(kind string, size int, key client.ObjectKey) (giveBack func(), ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shares == nil {
		r.shares = map[string]*share{}
	}
	s := r.shares[kind]
	if s == nil {
		s = &share{free: size, size: size, inLine: sets.New[client.ObjectKey]()}
		r.shares[kind] = s
	}
	if s.free == 0 {
		if !s.inLine.Has(key) {
			s.line, s.inLine = append(s.line, key), s.inLine.Insert(key)
		}
		return nil, false
	}
	s.free--
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		s.free++
	}, true
}

// advance wakes the first of each line that has room. Every reconcile must end with it, since an object that was woken may
// be gone, or have nothing left to do.
func (r *ration) advance(wake func(client.ObjectKey)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for kind, s := range r.shares {
		if s.free > 0 && len(s.line) > 0 {
			wake(s.line[0])
			s.line, s.inLine = s.line[1:], s.inLine.Delete(s.line[0])
		}
		if s.free == s.size && len(s.line) == 0 {
			delete(r.shares, kind)
		}
	}
}
