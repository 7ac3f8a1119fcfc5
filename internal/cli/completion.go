package cli

import (
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

// kubectl completes a plugin by running kubectl_complete-NAME from the PATH, and krew links only the plugin itself.
const completionShim = `#!/bin/sh
# Keep this on the PATH as kubectl_complete-reqpath, and executable.
exec kubectl-reqpath __complete "$@"
`

func newCompletion(a *app) *cobra.Command {
	targets := []string{"kubectl", "bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion " + strings.Join(targets, "|"),
		Short: "Print what tab completion needs",
		Long: `"kubectl" prints the kubectl_complete-reqpath script, through which kubectl's
own completion covers the plugin in any shell. A shell's name prints a script
that completes kubectl-reqpath when it is run by that name.`,
		Example: `  # Complete "kubectl reqpath"; any folder on the PATH will do
  kubectl reqpath completion kubectl > ~/.local/bin/kubectl_complete-reqpath
  chmod +x ~/.local/bin/kubectl_complete-reqpath

  # Complete "kubectl-reqpath" in this shell
  source <(kubectl reqpath completion bash)`,
		ValidArgs: targets,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root := cmd.Root(); strings.Join(args, " ") {
			case "kubectl":
				_, err := io.WriteString(a.Out, completionShim)
				return err
			case "bash":
				return root.GenBashCompletionV2(a.Out, true)
			case "zsh":
				return root.GenZshCompletion(a.Out)
			case "fish":
				return root.GenFishCompletion(a.Out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(a.Out)
			default:
				return errors.New("choose kubectl for the kubectl_complete-reqpath script, or one of " + strings.Join(targets[1:], ", "))
			}
		},
	}
}
