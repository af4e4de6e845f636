package controllers

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

// profileReconciler reports whether each profile would work. No switch waits for its answer.
type profileReconciler struct {
	client  client.Client
	catalog catalog
	github  surfaces.GitHub
	mcp     surfaces.MCP
	workers ration
	waker   Waker
}

func (r *profileReconciler) setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.SandboxIdentityProfile{}, specChanged).
		Watches(&v1alpha1.CredentialProvider{}, r.catalog.profilesOfProvider().handler()).
		WatchesRawSource(&r.waker).
		WithOptions(controller.Options{MaxConcurrentReconciles: callingWorkers}).
		Complete(r)
}

func (r *profileReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	defer r.workers.advance(r.waker.Wake)
	profile, err := find[v1alpha1.SandboxIdentityProfile](ctx, r.catalog.cache, req.NamespacedName)
	if profile == nil {
		return ctrl.Result{}, err
	}
	if github := profile.Spec.GitHub; github != nil {
		giveBack, ok := r.workers.take(github.ProviderRef.Name, workersPerProvider, req.NamespacedName)
		if !ok {
			return ctrl.Result{}, nil
		}
		defer giveBack()
	}
	updated := profile.DeepCopy()
	recheck := setChecked(&updated.Status.Conditions, updated, r.check(ctx, profile), met(v1alpha1.ReasonVerified, "every surface's provider is Ready"))
	return writeStatus(ctx, r.client, profile, updated, recheck)
}

// check returns the first problem.
func (r *profileReconciler) check(ctx context.Context, profile *v1alpha1.SandboxIdentityProfile) error {
	if _, invalid := selectorOf(profile); invalid != nil {
		return invalid
	}
	for _, server := range profile.Spec.MCPServers {
		provider, err := r.readyProvider(ctx, server.ProviderRef.Name, v1alpha1.ProviderOAuth)
		if err != nil {
			return err
		}
		if failure := r.mcp.Serves(provider, server); failure != nil {
			return failure
		}
	}
	github := profile.Spec.GitHub
	if github == nil {
		return nil
	}
	provider, err := r.readyProvider(ctx, github.ProviderRef.Name, v1alpha1.ProviderGitHubApp)
	if err != nil {
		return err
	}
	return r.github.CheckAccess(ctx, provider, slices.Concat(github.Access, github.BotAccess))
}

func (r *profileReconciler) readyProvider(ctx context.Context, name string, kind v1alpha1.ProviderType) (surfaces.Provider, error) {
	provider, err := r.catalog.provider(ctx, name)
	if err != nil {
		return surfaces.Provider{}, err
	}
	if provider = provider.ofType(kind); provider.failure != nil {
		return surfaces.Provider{}, provider.failure
	}
	switch ready := meta.FindStatusCondition(provider.Status.Conditions, v1alpha1.ConditionReady); {
	case ready == nil || ready.ObservedGeneration != provider.Generation:
		return surfaces.Provider{}, binding.Failf(binding.ProviderUnavailable, "the provider %s has not been checked yet", name)
	case ready.Status != metav1.ConditionTrue:
		return surfaces.Provider{}, &binding.Failure{Reason: binding.Reason(ready.Reason), Message: ready.Message}
	}
	return provider.Provider, nil
}
