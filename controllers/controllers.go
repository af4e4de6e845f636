// Package controllers holds the reconcilers, one to a file, and is alone in writing a status. Each gathers its inputs and
// then decides in pure functions. It knows nothing of HTTP, of the wire, or of how a token is minted.
package controllers

import (
	"context"
	"errors"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
	"github.com/sandbox-identity/sandbox-identity/internal/tokens"
	"github.com/sandbox-identity/sandbox-identity/surfaces"
)

// Sidecars is the manager's end of the links.
type Sidecars interface {
	// Set makes wanted the binding of the pod's sidecar, and never waits. Other pods of that name get Stranger.
	Set(pod binding.Pod, wanted binding.Binding) binding.Receipt
}

// Grantor is a type of provider at which people have grants.
type Grantor interface {
	Server(provider surfaces.Provider) grants.Server
}

// service is all that the reconcilers ask of either type of provider.
type service interface {
	surfaces.Service
	Grantor
}

// Options are what the reconcilers work with.
type Options struct {
	// Namespace is the manager's own, which holds the Secrets and the connections.
	Namespace string
	GitHub    interface {
		surfaces.GitHub
		Grantor
	}
	MCP interface {
		surfaces.MCP
		Grantor
	}
	Grants   *grants.Store
	Sidecars Sidecars
	Tokens   *tokens.Cache[client.ObjectKey]
	// Waker is how Sidecars and Tokens wake a sandbox.
	Waker *Waker
}

const (
	// workers is for a reconciler that waits only for the API server, or has one object for each provider.
	workers = 32
	// Providers, profiles and refused tokens can change with no event, so they are checked again.
	recheckWorking = 10 * time.Minute
	recheckBroken  = time.Minute
	recheckPassing = 10 * time.Second
)

// Setup adds the reconcilers to a manager. The caches fill from here on.
func Setup(ctx context.Context, mgr ctrl.Manager, options Options) error {
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	catalog := catalog{cache: mgr.GetCache(), namespace: options.Namespace, readings: &readings{}}
	options.Grants.UseCache(catalog.cache)
	services := map[v1alpha1.ProviderType]service{v1alpha1.ProviderGitHubApp: options.GitHub, v1alpha1.ProviderOAuth: options.MCP}
	recorder := mgr.GetEventRecorder("sandboxidentity.dev/manager")
	providers := &providerReconciler{client: mgr.GetClient(), catalog: catalog, services: services}
	return errors.Join(
		(&podReconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), recorder: recorder}).setup(mgr),
		(&sandboxReconciler{Options: options, client: mgr.GetClient(), catalog: catalog, recorder: recorder, doubtProvider: providers.doubt, startedAt: time.Now()}).setup(mgr),
		providers.setup(mgr),
		(&profileReconciler{client: mgr.GetClient(), catalog: catalog, github: options.GitHub, mcp: options.MCP}).setup(mgr),
		(&connectionReconciler{client: mgr.GetClient(), catalog: catalog, services: services, grants: options.Grants, recorder: recorder, startedAt: time.Now()}).setup(mgr),
		(&revocationReconciler{catalog: catalog, services: services, grants: options.Grants, recorder: recorder}).setup(mgr),
	)
}
