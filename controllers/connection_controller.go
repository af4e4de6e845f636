package controllers

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

// connectionReconciler reports whether each grant works, and whose it is. No switch waits for its answer.
type connectionReconciler struct {
	client   client.Client
	catalog  catalog
	services map[v1alpha1.ProviderType]surfaces.Service
}

func (r *connectionReconciler) setup(mgr ctrl.Manager) error {
	connections := &v1alpha1.ActorConnectionList{}
	ofActor, ofProvider := r.catalog.indexed(connections, byActor), r.catalog.indexed(connections, byProvider)
	return ctrl.NewControllerManagedBy(mgr).Named("actorconnection").
		// A connection concerns its actor's others too, since two for one provider are both void.
		Watches(&v1alpha1.ActorConnection{}, r.catalog.viaActor(ofActor), specChanged).
		Watches(&corev1.Secret{}, r.catalog.viaActor(ofActor)).
		Watches(&v1alpha1.CredentialProvider{}, ofProvider.handler()).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(r)
}

func (r *connectionReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	connection, err := find[v1alpha1.ActorConnection](ctx, r.catalog.cache, req.NamespacedName)
	if connection == nil {
		return ctrl.Result{}, err
	}
	provider, err := r.catalog.provider(ctx, connection.Spec.ProviderRef.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	found, err := r.catalog.connection(ctx, connection.Spec.Actor, connection.Spec.ProviderRef.Name, time.Now())
	if err != nil {
		return ctrl.Result{}, err
	}

	failure, recheck := cmp.Or(provider.failure, found.failure), time.Duration(0)
	if provider.failure == nil && needsIdentifying(provider, found) {
		err := r.services[provider.Spec.Type].Identify(ctx, provider.Provider, found.Connection)
		if err == nil || errors.Is(err, grants.ErrReplaced) {
			return ctrl.Result{}, nil // The Secret has changed, and its event will follow.
		}
		failure = binding.FailureOf(err)
		recheck = goodFor(failure)
	} else if expires := found.grant.Access.ExpiresAt; failure == nil && !found.Refreshable && !expires.IsZero() {
		recheck = max(time.Until(expires), time.Millisecond)
	}

	updated := connection.DeepCopy()
	updated.Status.Account = found.grant.Account().Login
	setCondition(&updated.Status.Conditions, updated, v1alpha1.ConditionReady, connectionReady(connection, found.grant, failure))
	return writeStatus(ctx, r.client, connection, updated, recheck)
}

// needsIdentifying is true for a GitHub grant that is new, or whose token was turned away, which may have passed.
func needsIdentifying(provider foundProvider, found foundConnection) bool {
	return provider.Spec.Type == v1alpha1.ProviderGitHubApp &&
		(found.grant.Refused() || found.failure == nil && found.grant.Account().Login == "")
}

func connectionReady(connection *v1alpha1.ActorConnection, grant grants.Grant, failure *binding.Failure) metav1.Condition {
	if failure == nil {
		return met(v1alpha1.ReasonConnected, string(connection.Spec.Actor)+" has connected "+connection.Spec.ProviderRef.Name)
	}
	condition := unmet(string(failure.Reason), advise(failure, connection.Spec.Actor, connection.Spec.ProviderRef.Name))
	if grant.AnswerLost() {
		condition.Reason = v1alpha1.ReasonAnswerLost
	}
	return condition
}
