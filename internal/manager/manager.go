// Package manager wires the controllers, the surfaces and the link into one process. It decides nothing itself.
package manager

import (
	"context"
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
	"github.com/sandbox-identity/sandbox-identity/internal/link"
)

// Options configure a manager.
type Options struct {
	// Namespace holds the manager's Secrets, its lease and the connections.
	Namespace string
	// The addresses to listen on. "0" turns the probes or the metrics off.
	LinkAddress, ProbeAddress, MetricsAddress string
	// ExtraCAFile may name PEM authorities for providers.
	ExtraCAFile string
	// PublicURL is where people's browsers reach ConnectAddress, which serves the pages for connecting. It may be empty.
	PublicURL, ConnectAddress string
}

// Run serves until ctx ends, or until it loses the lead. It returns once every refresh under way is stored.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	mgr, err := newManager(config, options)
	if err != nil {
		return err
	}
	live, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	authority, err := loadAuthority(ctx, live, options.Namespace, []string{link.ServerName})
	if err != nil {
		return err
	}
	store := grants.NewStore(live, options.Namespace)
	defer store.Close()
	if err := errors.Join(
		addControllers(mgr, live, store, authority, options),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(config *rest.Config, options Options) (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), authenticationv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	caching, err := cacheOptions(options.Namespace)
	if err != nil {
		return nil, err
	}
	return ctrl.NewManager(config, ctrl.Options{
		Scheme:                 scheme,
		Cache:                  caching,
		HealthProbeBindAddress: options.ProbeAddress,
		Metrics:                metricsserver.Options{BindAddress: options.MetricsAddress},

		// Two managers would each push to the sidecars that they hold, and fight over the status. So there is no switch
		// to turn the election off. A crashed leader's lease ends well within the time that a sidecar holds requests.
		LeaderElection:                true,
		LeaderElectionID:              "sandbox-identity",
		LeaderElectionNamespace:       options.Namespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 new(15 * time.Second),
		RenewDeadline:                 new(10 * time.Second),
		RetryPeriod:                   new(time.Second),
	})
}
