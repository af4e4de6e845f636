// Command manager runs the controllers, and pushes each sandbox's credentials to its sidecar.
package main

import (
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/sandbox-identity/sandbox-identity/internal/manager"
)

func main() {
	if command().Execute() != nil {
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var options manager.Options
	root := &cobra.Command{
		Use:          "manager",
		Short:        "Make each sandbox act as the person who is speaking",
		Long:         "Make each sandbox act as the person who is speaking.\n\nThe cluster is the one in KUBECONFIG, or else the one it runs in.",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(*cobra.Command, []string) error {
			// The level is fixed: at its higher ones client-go logs bodies, and so grants.
			log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stdout, nil))
			ctrl.SetLogger(log)
			klog.SetLogger(log)
			config, err := ctrl.GetConfig()
			if err != nil {
				return err
			}
			return manager.Run(ctrl.SetupSignalHandler(), config, options)
		},
	}
	flags := root.Flags()
	flags.StringVar(&options.Namespace, "namespace", "sandbox-identity-system", "the manager's own namespace, which holds the Secrets and connections")
	flags.StringVar(&options.LinkAddress, "link-address", ":7601", "where the leader listens for sidecars")
	flags.StringVar(&options.ProbeAddress, "probe-address", ":8081", "where /healthz and /readyz are served; 0 for nowhere")
	flags.StringVar(&options.MetricsAddress, "metrics-address", "0", "where /metrics is served; 0 for nowhere")
	flags.StringVar(&options.ExtraCAFile, "extra-ca-file", "", "PEM authorities that providers are trusted by, besides the system's")
	flags.StringVar(&options.PublicURL, "public-url", "", "where people's browsers reach the pages for connecting; without it, only GitHub's device flow works")
	flags.StringVar(&options.ConnectAddress, "connect-address", ":8080", "where those pages are served, if there is a public URL")
	return root
}
