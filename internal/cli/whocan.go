package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/feature/access/inquiry"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
)

func newWhoCan(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "who-can VERB RESOURCE[/NAME] | VERB /URL",
		Short: "List the users, groups and service accounts that may do something",
		Long: `Shows the binding, role and rule of each. It reads only RBAC: other authorizers
may allow more.

Exit code: 0 listed, 2 bad input or no binding could be read.`,
		Example: `  # Who may read Secrets, in any namespace?
  kubectl reqpath who-can get secrets -A

  # Who may open a shell in the pods of shop?
  kubectl reqpath who-can create pods --subresource exec -n shop

  # Who may read the apiserver's metrics?
  kubectl reqpath who-can get /metrics`,
	}
	flags := addAccessFlags(a, cmd, "List those who are allowed in any namespace")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		typed, err := flags.question(args)
		if err != nil {
			return err
		}
		var sawBindings bool
		ask := func(ctx context.Context, session *inquiry.Inquirer) (answer access.Subjects, _ error) {
			answer, sawBindings = session.WhoCan(ctx, typed)
			return answer, nil
		}
		if _, err := inquire(cmd.Context(), a, flags, render.Subjects, ask); err != nil || sawBindings {
			return err
		}
		return errors.New("no list of bindings could be read, so who else is allowed is unknown")
	}
	return cmd
}
