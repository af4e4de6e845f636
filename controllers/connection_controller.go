package controllers

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
)

// errWritten ends a reconcile that has changed a Secret. The event for that brings the next one.
var errWritten = errors.New("a Secret of the connection was written")

// connectionReconciler gets each connection a grant, keeps that alive, and reports on both. No switch waits for it. The
// status comes from the cache that sandboxes are bound from, so a turn that follows Authorized sees the grant.
type connectionReconciler struct {
	client    client.Client
	catalog   catalog
	services  map[v1alpha1.ProviderType]service
	grants    *grants.Store
	recorder  events.EventRecorder
	startedAt time.Time
	workers   ration
	waker     Waker
	// setbacks has a setback for each connection whose provider has failed, by the connection's name.
	setbacks sync.Map
}

// connection is all that one status is decided from. Each stage adds what it finds.
type connection struct {
	*v1alpha1.ActorConnection
	provider foundProvider
	// found is what a sandbox of the actor gets.
	found foundConnection
	// secret has the connection's name, and grant is in it, whoever's it is. Either may be nil, as may attempt.
	secret  *corev1.Secret
	grant   *grants.Grant
	attempt *grants.Authorization

	// obstacle says why the Secret cannot take a grant, or why no link could be made.
	obstacle *binding.Failure
	// retiring says that the Secret is about to be removed.
	retiring bool
	// trouble is what the provider has just said against the grant.
	trouble *binding.Failure
	// recheckAt is when to look again with no event. Zero means never.
	recheckAt time.Time
}

func (c *connection) recheckAfter(wait time.Duration) {
	c.recheckAt = binding.Earliest(c.recheckAt, time.Now().Add(wait))
}

func (r *connectionReconciler) setup(mgr ctrl.Manager) error {
	connections := &v1alpha1.ActorConnectionList{}
	ofActor, ofProvider := r.catalog.indexed(connections, byActor), r.catalog.indexed(connections, byProvider)
	return ctrl.NewControllerManagedBy(mgr).Named("actorconnection").
		// A connection concerns its actor's others too, since two for one provider are both void.
		Watches(&v1alpha1.ActorConnection{}, r.catalog.viaActor(ofActor), specChanged).
		Watches(&corev1.Secret{}, r.catalog.viaActor(ofActor), grantReplaced).
		Watches(&corev1.Secret{}, &handler.EnqueueRequestForObject{}, grantChanged).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.concernedBy)).
		Watches(&corev1.Secret{}, r.catalog.providersOfSecret().then(ofProvider).handler()).
		Watches(&v1alpha1.CredentialProvider{}, ofProvider.handler()).
		WatchesRawSource(&r.waker).
		WithOptions(controller.Options{MaxConcurrentReconciles: callingWorkers}).
		Complete(r)
}

// concernedBy maps an attempt to its connection, and a grant that gives up its account to those that wait for it.
func (r *connectionReconciler) concernedBy(ctx context.Context, object client.Object) []reconcile.Request {
	secret := object.(*corev1.Secret)
	if name := grants.ParseAuthorization(secret).Owner.Name; name != "" {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: secret.Namespace, Name: name}}}
	}
	if grant, err := grants.Parse(secret); err == nil && grant.Retired() && grant.Account().Key != "" {
		return r.catalog.dependents(ctx, &corev1.SecretList{}, client.MatchingLabels{grants.AccountLabel: string(grant.Account().Key)})
	}
	return nil
}

func (r *connectionReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	defer r.workers.advance(r.waker.Wake)
	object, err := find[v1alpha1.ActorConnection](ctx, r.catalog.cache, req.NamespacedName)
	if object == nil || object.DeletionTimestamp != nil {
		// What is left of it is the revocationReconciler's business.
		r.setbacks.Delete(req.Name)
		return ctrl.Result{}, err
	}
	giveBack, ok := r.workers.take(object.Spec.ProviderRef.Name, workersPerProvider, req.NamespacedName)
	if !ok {
		return ctrl.Result{}, nil
	}
	defer giveBack()
	c, err := r.gather(ctx, object)
	if err != nil {
		return ctrl.Result{}, err
	}
	for _, stage := range []func(context.Context, *connection) error{r.adopt, r.authorize, r.identify, r.keepAlive} {
		if err := stage(ctx, c); errors.Is(err, errWritten) || overtaken(err) {
			// In case the write changed nothing after all, and so brings no event.
			return ctrl.Result{RequeueAfter: time.Second}, nil
		} else if err != nil {
			return ctrl.Result{}, err
		}
	}
	return r.report(ctx, c)
}

func (r *connectionReconciler) gather(ctx context.Context, object *v1alpha1.ActorConnection) (*connection, error) {
	c := &connection{ActorConnection: object}
	// A grant is stored before its attempt ends, so the attempt is read first.
	attempt, attemptErr := r.catalog.secret(ctx, grants.AuthorizationName(c.UID))
	if attempt != nil {
		c.attempt = new(grants.ParseAuthorization(attempt))
	}
	var secretErr, providerErr, err error
	if c.secret, secretErr = r.catalog.secret(ctx, c.Name); c.secret != nil {
		if read := r.catalog.readings.of(c.secret); read.invalid == nil {
			c.grant = new(read.grant)
		} else if c.secret.Type != v1alpha1.GrantSecretType {
			c.obstacle = binding.FailureOf(read.invalid)
		}
	}
	c.provider, providerErr = r.catalog.provider(ctx, c.Spec.ProviderRef.Name)
	c.found, err = r.catalog.connection(ctx, c.Spec.Actor, c.Spec.ProviderRef.Name, time.Now())
	if err := errors.Join(attemptErr, secretErr, providerErr, err); err != nil {
		return nil, err
	}
	return c, nil
}

func (r *connectionReconciler) server(c *connection) grants.Server {
	return r.services[c.provider.Spec.Type].Server(c.provider.Provider)
}

// adopt ties the grant in the connection's Secret to the connection, if it may have it.
func (r *connectionReconciler) adopt(ctx context.Context, c *connection) error {
	if c.grant == nil || c.grant.Stamped(c.ActorConnection) {
		return nil
	}
	// Deleting the connection would then destroy a grant that there is nobody to revoke, and that may only be waiting.
	if c.provider.CredentialProvider == nil || !c.provider.NeedsConnection() {
		c.grant = nil
		return nil
	}
	err := r.grants.Adopt(ctx, c.ActorConnection, *c.grant)
	c.obstacle, _ = errors.AsType[*binding.Failure](err)
	if c.retiring = errors.Is(err, grants.ErrRetiring); c.retiring || c.obstacle != nil {
		c.grant = nil
		return nil
	}
	return cmp.Or(err, errWritten)
}
