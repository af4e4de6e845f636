package dispatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

// idleTime is how long a watch outlives its last use, so that a namespace that is gone does not keep one.
const idleTime = 10 * time.Minute

// backoff is much shorter than an informer's, since a person's message waits for it.
var backoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 6, Cap: 2 * time.Second}

type object interface {
	comparable
	metav1.Object
	runtime.Object
}

// watches holds the open watches of one kind.
type watches[T object] struct {
	running  context.Context
	api      rest.Interface
	resource string
	kind     T
	scope    WatchScope

	// mu also guards every mirror.
	mu   sync.Mutex
	open map[types.NamespacedName]*mirror[T]
}

func newWatches[T object](running context.Context, api rest.Interface, resource string, kind T, scope WatchScope) *watches[T] {
	return &watches[T]{running: running, api: api, resource: resource, kind: kind, scope: scope, open: map[types.NamespacedName]*mirror[T]{}}
}

// follow returns a view of one object, which need not exist. The caller must close it.
func (w *watches[T]) follow(key types.NamespacedName) *view[T] {
	var covers types.NamespacedName
	switch w.scope {
	case WatchNamespace:
		covers.Namespace = key.Namespace
	case WatchObject:
		covers = key
	case WatchCluster:
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	m := w.open[covers]
	if m == nil {
		m = w.start(covers)
		w.open[covers] = m
	}
	v := &view[T]{mirror: m, key: key, changed: make(chan struct{}, 1)}
	m.views[key] = append(m.views[key], v)
	return v
}

func (w *watches[T]) start(covers types.NamespacedName) *mirror[T] {
	// The reflector's complaints reach the caller in errors, and stay out of its log.
	ctx, stop := context.WithCancelCause(logr.NewContext(w.running, logr.Discard()))
	m := &mirror[T]{mu: &w.mu, ctx: ctx, views: map[types.NamespacedName][]*view[T]{}}
	end := func(cause error) {
		if w.open[covers] == m {
			delete(w.open, covers)
		}
		stop(cause)
	}
	m.idle = time.AfterFunc(idleTime, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(m.views) == 0 {
			end(nil)
		}
	})

	selector := fields.Everything()
	if covers.Name != "" {
		selector = fields.OneTermEqualSelector(metav1.ObjectNameField, covers.Name)
	}
	source := listThenWatch{cache.NewListWatchFromClient(w.api, w.resource, covers.Namespace, selector)}
	reflector := cache.NewReflectorWithOptions(source, w.kind, m, cache.ReflectorOptions{Name: w.resource, Backoff: new(backoff)})
	go func() {
		defer m.idle.Stop()
		_ = backoff.DelayWithReset(clock.RealClock{}, time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
			err := reflector.ListAndWatchWithContext(ctx)
			w.mu.Lock()
			defer w.mu.Unlock()
			// A watch that has never worked is a wrong address, role or install, which waiting would only hide.
			if m.trouble = err; err != nil && m.objects == nil {
				end(err)
			}
			return false, nil
		})
	}()
	return m
}

// listThenWatch turns off the streamed list. That is a consistent read, for which the API server's cache can take a
// tenth of a second to catch up, and a stale start costs a conflict or a needless ErrSuperseded, never a wrong success.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// view is one caller's sight of one object. It shows the latest version, and may skip some.
type view[T object] struct {
	mirror  *mirror[T]
	key     types.NamespacedName
	changed chan struct{}
}

// latest returns nil if the object does not exist, or if that is not known yet. Nobody may change what it returns.
func (v *view[T]) latest() (latest T, known bool) {
	v.mirror.mu.Lock()
	defer v.mirror.mu.Unlock()
	return v.mirror.objects[v.key], v.mirror.objects != nil
}

// until returns the first version that done accepts, or the first error. done gets nil while there is no object.
func (v *view[T]) until(ctx context.Context, done func(T) (bool, error)) (T, error) {
	var none T
	for ctx.Err() == nil {
		if v.mirror.ctx.Err() != nil {
			return none, v.mirror.ended()
		}
		if latest, known := v.latest(); known {
			if ok, err := done(latest); ok || err != nil {
				return latest, err
			}
		}
		select {
		case <-v.changed:
		case <-v.mirror.ctx.Done():
		case <-ctx.Done():
		}
	}
	return none, ctx.Err()
}

// wrote shows the answer to a write before the watch does, so that the next write does not conflict with it.
func (v *view[T]) wrote(written T) {
	v.mirror.mu.Lock()
	defer v.mirror.mu.Unlock()
	if held, ok := v.mirror.objects[v.key]; ok && precedes(held, written) {
		v.mirror.set(written)
	}
}

// timedOut blames the watch, if it is broken, rather than the object.
func (v *view[T]) timedOut(lastKnown *Error) *Error {
	v.mirror.mu.Lock()
	defer v.mirror.mu.Unlock()
	switch {
	case v.mirror.trouble != nil:
		return failf(ErrTimedOut, "cannot watch %s: %v", v.key, v.mirror.trouble)
	case v.mirror.objects == nil:
		return failf(ErrTimedOut, "the API server has not answered a request for %s", v.key)
	}
	return lastKnown
}

func (v *view[T]) close() {
	m := v.mirror
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.views[v.key] = slices.DeleteFunc(m.views[v.key], func(other *view[T]) bool { return other == v }); len(m.views[v.key]) == 0 {
		delete(m.views, v.key)
	}
	if len(m.views) == 0 && m.ctx.Err() == nil {
		m.idle.Reset(idleTime)
	}
}
