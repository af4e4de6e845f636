package controllers

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// progress is all that the manager remembers of a sandbox: its timers, its own last write, and which mints can wait. Losing it
// costs a wait or a mint, and can never change an identity. Only that sandbox's reconcile uses it.
type progress struct {
	uid        types.UID
	generation int64
	// switchingSince is when this generation was first seen, until it has been reported Ready.
	switchingSince time.Time
	// unheardSince is since when the sidecar has owed an acknowledgement.
	unheardSince time.Time
	// pushed says that a binding has been sent since the sidecar last answered.
	pushed bool
	// inherited says that an earlier leader wrote the status, and the sidecar has yet to answer this one.
	inherited   bool
	inheritance inheritance
	// lastActor is the last one confirmed, for the log. The status forgets it while the sandbox is not Ready.
	lastActor v1alpha1.Actor
	// agentToken is signed anew for each generation, so that a switch starts with a fresh one.
	agentToken agentToken
	// written is the object after the last status write, until the cache has caught up.
	written *v1alpha1.SandboxIdentity
}

// observe returns the newest version known of the object, and starts the timers of a new generation.
func (p *progress) observe(cached *v1alpha1.SandboxIdentity, now time.Time) *v1alpha1.SandboxIdentity {
	if p.written != nil && p.written.UID == cached.UID {
		if order, err := resourceversion.CompareResourceVersion(p.written.ResourceVersion, cached.ResourceVersion); err == nil && order > 0 {
			return p.written
		}
	}
	p.written = nil
	if p.uid != cached.UID || p.generation != cached.Generation {
		if p.uid != cached.UID {
			p.lastActor = cached.Status.Actor
		}
		*p = progress{uid: cached.UID, generation: cached.Generation, lastActor: p.lastActor}
		if cached.Status.ObservedGeneration != cached.Generation {
			p.switchingSince = now
		} else {
			p.inherited, p.inheritance.presumed = true, meta.IsStatusConditionTrue(cached.Status.Conditions, v1alpha1.ConditionReady)
		}
	}
	return cached
}

// note runs the sidecar's timer. It starts again at the first push, however late the sidecar links, but only once: a link
// that keeps breaking must not put off the report for good.
func (p *progress) note(delivery binding.Delivery, now time.Time) {
	switch {
	case delivery == binding.Acknowledged:
		p.unheardSince, p.inherited, p.pushed = time.Time{}, false, false
	case delivery != binding.Unlinked && !p.pushed:
		p.unheardSince, p.inherited, p.pushed = now, false, true
	case p.unheardSince.IsZero():
		p.unheardSince = now
	}
}
