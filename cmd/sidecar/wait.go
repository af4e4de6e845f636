package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox-identity/sandbox-identity/internal/podspec"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar"
)

func waitCommand(layout *podspec.Layout) *cobra.Command {
	var timeout time.Duration
	wait := &cobra.Command{
		Use:   "wait",
		Short: "Return once the running sidecar holds its first binding",
		Long:  "Return once the running sidecar holds its first binding.\n\nAs the sidecar's postStart hook, it keeps the pod's other containers from starting sooner.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(command.Context(), timeout)
			defer cancel()
			return sidecar.Wait(ctx, *layout)
		},
	}
	// The default outlasts a failover, or the longest bindTimeoutSeconds. The kubelet cannot delete a pod during its hook.
	wait.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long to wait before failing")
	return wait
}
