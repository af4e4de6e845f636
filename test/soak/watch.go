package soak

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
)

// follow shows see every object and change, until ctx ends. Unlike an informer it never backs off, so the soak's own view
// is back as soon as the API server is.
func follow[T client.Object](ctx context.Context, r *run, kind client.ObjectList, namespace string, see func(watch.EventType, T)) {
	for again := true; again; again = sleep(ctx, 200*time.Millisecond) {
		watcher, err := r.world.Client.Watch(ctx, kind, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		if err != nil {
			continue
		}
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(T); ok {
				see(event.Type, object)
			}
		}
	}
}

// identities has the latest SandboxIdentity of each name.
type identities struct {
	mu      sync.Mutex
	latest  map[string]*v1alpha1.SandboxIdentity
	changed map[string]chan struct{}
}

func followIdentities(ctx context.Context, r *run) *identities {
	all := &identities{latest: map[string]*v1alpha1.SandboxIdentity{}, changed: map[string]chan struct{}{}}
	r.background.Go(func() {
		follow(ctx, r, &v1alpha1.SandboxIdentityList{}, r.tenant.Namespace, func(change watch.EventType, identity *v1alpha1.SandboxIdentity) {
			all.mu.Lock()
			if all.latest[identity.Name] = identity; change == watch.Deleted {
				delete(all.latest, identity.Name)
			}
			if changed := all.changed[identity.Name]; changed != nil {
				close(changed)
				delete(all.changed, identity.Name)
			}
			all.mu.Unlock()
			status, _ := json.Marshal(identity.Status) // It came as JSON.
			r.search("the status of "+identity.Name, status)
		})
	})
	return all
}

// await returns the first version that is wanted, or nil if ctx ends.
func (all *identities) await(ctx context.Context, name string, wanted func(*v1alpha1.SandboxIdentity) bool) *v1alpha1.SandboxIdentity {
	for {
		all.mu.Lock()
		if all.changed[name] == nil {
			all.changed[name] = make(chan struct{})
		}
		latest, changed := all.latest[name], all.changed[name]
		all.mu.Unlock()
		if latest != nil && wanted(latest) {
			return latest
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}
