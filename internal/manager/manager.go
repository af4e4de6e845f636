// Package manager wires the controllers, the surfaces and the link into one process. It decides nothing itself.
package manager

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/sandbox-identity/sandbox-identity/api/v1alpha1"
	"github.com/sandbox-identity/sandbox-identity/controllers"
	"github.com/sandbox-identity/sandbox-identity/internal/binding"
	"github.com/sandbox-identity/sandbox-identity/internal/grants"
	"github.com/sandbox-identity/sandbox-identity/internal/link"
	"github.com/sandbox-identity/sandbox-identity/internal/oauth"
	"github.com/sandbox-identity/sandbox-identity/internal/tokens"
	"github.com/sandbox-identity/sandbox-identity/internal/trust"
	"github.com/sandbox-identity/sandbox-identity/surfaces/github"
	"github.com/sandbox-identity/sandbox-identity/surfaces/mcp"
)

// Options configure a manager.
type Options struct {
	// Namespace holds the manager's Secrets, its lease and the connections.
	Namespace string
	// The addresses to listen on. "0" turns the probes or the metrics off.
	LinkAddress, ProbeAddress, MetricsAddress string
	// ExtraCAFile may name PEM authorities for providers.
	ExtraCAFile string
}

// Run serves until ctx ends, or until it loses the lead. It returns once every refresh under way is stored.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	providers, err := providerClient(options.ExtraCAFile)
	if err != nil {
		return err
	}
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

	// The caches start with the lead, so that a new leader acts on a consistent list, and not on what it saw as a standby.
	lead := func(ctx context.Context) error {
		waker := &controllers.Waker{}
		cache := tokens.New(ctx, waker.Wake)
		hub := link.NewHub(link.HubOptions{
			Authenticate: reviewer{live}.podOf,
			Wake:         func(pod binding.Pod) { waker.Wake(client.ObjectKey{Namespace: pod.Namespace, Name: pod.Name}) },
			Rejected:     cache.Reject,
		})
		if err := controllers.Setup(ctx, mgr, controllers.Options{
			Namespace: options.Namespace, Sidecars: hub, Tokens: cache, Waker: waker,
			GitHub: github.New(providers, store), MCP: mcp.New(providers, store),
		}); err != nil {
			return err
		}
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return nil
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.LinkAddress)
		if err != nil {
			return fmt.Errorf("listening for sidecars: %w", err)
		}
		mgr.GetLogger().Info("listening for sidecars", "address", listener.Addr().String())
		return hub.Serve(ctx, listener, authority.leaf)
	}
	if err := errors.Join(
		mgr.Add(ctrlmanager.RunnableFunc(lead)),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func providerClient(extraCAFile string) (*http.Client, error) {
	var extra []byte
	if extraCAFile != "" {
		var err error
		if extra, err = os.ReadFile(extraCAFile); err != nil { //nolint:gosec // The admin names the file.
			return nil, err
		}
	}
	roots, err := trust.Roots(extra)
	return oauth.NewHTTPClient(roots), err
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
