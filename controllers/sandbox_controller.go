package controllers

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
)

// sandboxReconciler makes each sidecar hold the binding that its SandboxIdentity asks for, and reports what it holds.
// It computes the whole binding each time, and waits for nothing but its own status write.
type sandboxReconciler struct {
	Options
	client   client.Client
	catalog  catalog
	recorder events.EventRecorder
	// doubtProvider has a provider checked again.
	doubtProvider func(name string)
	startedAt     time.Time
	// progress holds a *progress for each SandboxIdentity.
	progress sync.Map
	writers  ration
}

func (r *sandboxReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	defer r.writers.advance(r.Waker.Wake)
	now := time.Now()
	sandbox, err := r.gather(ctx, req.NamespacedName, now)
	if err != nil {
		return ctrl.Result{}, err
	}
	offers := r.offersFor(sandbox) // Starts mints, and never waits for one.
	wanted, replanAt := plan(sandbox, offers, now)
	receipt := r.Sidecars.Set(sandbox.owner(), wanted)
	reportAgainAt, err := r.report(ctx, sandbox, wanted, receipt, now)

	result := ctrl.Result{Priority: r.Waker.priority(req.NamespacedName)}
	if next := binding.Earliest(replanAt, reportAgainAt); err == nil && !next.IsZero() {
		result.RequeueAfter = max(time.Until(next), time.Millisecond)
	}
	return result, err
}

func (r *sandboxReconciler) setup(mgr ctrl.Manager) error {
	identities := &v1alpha1.SandboxIdentityList{}
	ofProfile, ofActor := r.catalog.indexed(identities, byProfile), r.catalog.indexed(identities, byActor)
	ofProvider := r.catalog.profilesOfProvider().then(ofProfile)
	ofNamespace := follow(func(ctx context.Context, name string) []reconcile.Request {
		return r.catalog.dependents(ctx, &v1alpha1.SandboxIdentityList{}, client.InNamespace(name))
	})
	return ctrl.NewControllerManagedBy(mgr).Named("sandboxidentity").
		For(&v1alpha1.SandboxIdentity{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return !isSwitch(e) }})).
		Watches(&v1alpha1.SandboxIdentity{}, handler.Funcs{CreateFunc: r.created, UpdateFunc: r.updated}).
		Watches(&corev1.Pod{}, &handler.EnqueueRequestForObject{}).
		Watches(&corev1.Namespace{}, ofNamespace.handler(), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&v1alpha1.SandboxIdentityProfile{}, ofProfile.handler(), specChanged).
		Watches(&v1alpha1.CredentialProvider{}, ofProvider.handler(), specChanged).
		Watches(&corev1.Secret{}, r.catalog.providersOfSecret().then(ofProvider).handler()).
		Watches(&corev1.Secret{}, r.catalog.indexed(&v1alpha1.SandboxIdentityProfileList{}, bySecret).then(ofProfile).handler()).
		Watches(&v1alpha1.ActorConnection{}, r.catalog.viaActor(ofActor), specChanged).
		Watches(&corev1.Secret{}, r.catalog.viaActor(ofActor), grantChanged).
		WatchesRawSource(r.Waker).
		WithOptions(promptly()).
		Complete(r)
}

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func (r *sandboxReconciler) created(_ context.Context, e event.CreateEvent, _ requestQueue) {
	if identity := e.Object.(*v1alpha1.SandboxIdentity); identity.Status.ObservedGeneration != identity.Generation {
		r.Waker.hurry(identity)
	}
}

func (r *sandboxReconciler) updated(_ context.Context, e event.UpdateEvent, _ requestQueue) {
	if isSwitch(e) {
		r.Waker.hurry(e.ObjectNew)
	}
}

func isSwitch(e event.UpdateEvent) bool {
	return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration()
}

// promptly keeps the pause after an error short. It stands in for the timer of the next rotation, and a pod waits for it.
func promptly() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](5*time.Millisecond, 2*time.Second),
	}
}
