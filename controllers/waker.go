package controllers

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// switchPriority puts a switch, which a person waits for, before rotations, reconnects and edits.
const switchPriority = 100

// Waker queues an object for a reason other than a watch event. The zero value is ready, and no method blocks.
type Waker struct {
	queue atomic.Pointer[priorityqueue.PriorityQueue[reconcile.Request]]
	// urgent holds the generation of each object that is in the middle of a switch.
	urgent sync.Map
}

// Start implements source.Source.
func (w *Waker) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	w.queue.Store(new(queue.(priorityqueue.PriorityQueue[reconcile.Request])))
	return nil
}

// Wake queues the object. Before its reconciler has started it does nothing, since that begins by visiting every object.
func (w *Waker) Wake(key client.ObjectKey) { w.wakeAfter(key, 0) }

func (w *Waker) wakeAfter(key client.ObjectKey, delay time.Duration) {
	if queue := w.queue.Load(); queue != nil {
		(*queue).AddWithOpts(priorityqueue.AddOpts{After: delay, Priority: w.priority(key)}, reconcile.Request{NamespacedName: key})
	}
}

// hurry wakes the object, and puts it first until this generation has been reported on.
func (w *Waker) hurry(object client.Object) {
	key := client.ObjectKeyFromObject(object)
	w.urgent.Store(key, object.GetGeneration())
	w.Wake(key)
}

func (w *Waker) calm(key client.ObjectKey, generation int64) {
	w.urgent.CompareAndDelete(key, generation)
}

func (w *Waker) forget(key client.ObjectKey) { w.urgent.Delete(key) }

func (w *Waker) priority(key client.ObjectKey) *int {
	if _, urgent := w.urgent.Load(key); urgent {
		return new(switchPriority)
	}
	return new(0)
}
