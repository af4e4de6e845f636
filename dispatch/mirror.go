package dispatch

import (
	"context"
	"errors"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// mirror is what one watch has seen. It is a reflector's store, and wakes its views with no queue in between.
type mirror[T object] struct {
	mu   *sync.Mutex
	ctx  context.Context
	idle *time.Timer
	// objects is nil until the first list.
	objects map[types.NamespacedName]T
	views   map[types.NamespacedName][]*view[T]
	// trouble is why the watch is down, or nil.
	trouble error
}

func keyOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

// precedes reports whether a has an earlier spec of the very object that b is.
func precedes(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() < b.GetGeneration()
}

func (m *mirror[T]) Add(item any) error { return m.Update(item) }

func (m *mirror[T]) Update(item any) error {
	seen := item.(T)
	m.mu.Lock()
	defer m.mu.Unlock()
	if held, ok := m.objects[keyOf(seen)]; !ok || !precedes(seen, held) {
		m.set(seen)
	}
	return nil
}

func (m *mirror[T]) Delete(item any) error {
	key := keyOf(item.(T))
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, key)
	m.wake(key)
	return nil
}

func (m *mirror[T]) Replace(items []any, _ string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects, m.trouble = make(map[types.NamespacedName]T, len(items)), nil
	for _, item := range items {
		m.set(item.(T))
	}
	for key := range m.views {
		m.wake(key)
	}
	return nil
}

func (*mirror[T]) Resync() error { return nil }

func (m *mirror[T]) set(latest T) {
	latest.SetManagedFields(nil) // They are half of the object.
	m.objects[keyOf(latest)] = latest
	m.wake(keyOf(latest))
}

func (m *mirror[T]) wake(key types.NamespacedName) {
	for _, v := range m.views[key] {
		select {
		case v.changed <- struct{}{}:
		default:
		}
	}
}

// ended says why the watch has stopped for good.
func (m *mirror[T]) ended() error {
	if cause := context.Cause(m.ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return ErrClosed
}
