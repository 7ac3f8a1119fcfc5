package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/feature/access/inquiry"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
)

func newWhoamiCan(a *app) *cobra.Command {
	var deep bool
	cmd := &cobra.Command{
		Use:   "whoami-can [VERB RESOURCE[/NAME] | VERB /URL]",
		Short: "Show who you are, what you may do, and why",
		Long: `Alone, it shows your identity and permissions. With a request, it shows the
binding behind a yes, or the near misses behind a no and the RBAC that would
allow it. An allowed write is also tried as a dry run, since admission may still
refuse it. Nothing is stored.

Exit code: 0 allowed, 1 denied, 2 bad input or no answer.`,
		Example: `  # What may I do in this namespace? And where else is it different?
  kubectl reqpath whoami-can
  kubectl reqpath whoami-can -A

  # May I create deployments, and would it really work?
  kubectl reqpath whoami-can create deploy -n shop

  # May I open a shell in this pod?
  kubectl reqpath whoami-can create pods/web-0 --subresource exec

  # Why may this service account not read its Secret?
  kubectl reqpath whoami-can get secrets/db --as system:serviceaccount:shop:api

  # May I read the apiserver's metrics?
  kubectl reqpath whoami-can get /metrics`,
	}
	flags := addAccessFlags(a, cmd, "Ask about all namespaces, and show where access differs")
	cmd.Flags().BoolVar(&deep, "deep", false, "Also dry-run writes that can set off security alerts: RBAC objects, Nodes, kube-* namespaces")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		typed, err := flags.question(args)
		if err != nil && (len(args) > 0 || flags.subresource != "") {
			return err
		}
		answer, err := inquire(cmd.Context(), a, flags, render.Access, func(ctx context.Context, s *inquiry.Inquirer) (access.Access, error) {
			if len(args) == 0 {
				return s.Matrix(ctx, flags.output.value == "wide"), nil
			}
			return s.Ask(ctx, typed, deep)
		})
		switch {
		case err != nil:
			return err
		case answer.Error != "":
			return errors.New(answer.Error)
		case answer.Allowed != nil && !*answer.Allowed:
			return exitNegative
		default:
			return nil
		}
	}
	return cmd
}
