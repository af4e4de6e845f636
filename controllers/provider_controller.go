package controllers

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

// providerReconciler reports whether each provider works, by asking its service. No switch waits for its answer.
type providerReconciler struct {
	client   client.Client
	catalog  catalog
	services map[v1alpha1.ProviderType]service
	waker    Waker
}

func (r *providerReconciler) setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.CredentialProvider{}, specChanged).
		Watches(&corev1.Secret{}, r.catalog.providersOfSecret().handler()).
		WatchesRawSource(&r.waker).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(r)
}

// doubt has a provider checked soon. The delay turns many failed mints into one check.
func (r *providerReconciler) doubt(name string) {
	r.waker.wakeAfter(client.ObjectKey{Name: name}, 2*time.Second)
}

func (r *providerReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	provider, err := r.catalog.provider(ctx, req.Name)
	if err != nil || provider.CredentialProvider == nil {
		return ctrl.Result{}, err
	}
	updated := provider.DeepCopy()
	var problem error
	if provider.failure != nil {
		updated.Status.Issuer, updated.Status.JWKS, problem = provider.PinnedIssuer(), "", provider.failure
	} else {
		var found surfaces.Findings
		found, problem = r.services[provider.Spec.Type].Check(ctx, provider.Provider)
		updated.Status.Issuer, updated.Status.JWKS = found.Issuer, found.JWKS
	}
	recheck := setChecked(&updated.Status.Conditions, updated, problem, met(v1alpha1.ReasonVerified, "the service accepts this provider's credentials"))
	return writeStatus(ctx, r.client, provider.CredentialProvider, updated, recheck)
}
