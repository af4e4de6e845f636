package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox-identity/sandbox-identity/internal/podspec"
	"github.com/sandbox-identity/sandbox-identity/internal/sidecar/doctor"
)

func doctorCommand(layout *podspec.Layout) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [-]",
		Short: "Find what keeps the agent from acting as the speaker",
		Long: "Find what keeps the agent from acting as the speaker. It exits with 1 if there is a problem.\n\n" +
			"With -, it checks the variables on standard input, one a line or separated by NUL, in place of its own. It prints none of their values.",
		Example:   "  kubectl exec POD -c agent -- env | kubectl exec -i POD -c sandbox-identity -- /sidecar doctor -",
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{"-"},
		RunE: func(command *cobra.Command, args []string) (err error) {
			env := doctor.EnvironmentOf(os.Environ())
			if len(args) == 1 {
				if env, err = doctor.ReadEnvironment(command.InOrStdin()); err != nil {
					return err
				}
			}
			findings := doctor.Examine(*layout, env)
			fmt.Println(strings.Join(findings.Lines(), "\n"))
			return findings.Err()
		},
	}
}
