package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/kube/helm"
)

// helmAfterDash is nil if the command line has no "--".
func (a *app) helmAfterDash(cmd *cobra.Command, f *diagnoseFlags, args []string) (*helm.Command, error) {
	switch dash := cmd.ArgsLenAtDash(); {
	case dash < 0 && len(args) > 0 && args[0] == "helm":
		return nil, errors.New("put -- before helm")
	case dash < 0:
		return nil, nil
	case dash > 0:
		return nil, fmt.Errorf("only flags can stand before --, but %q does", args[0])
	}
	if flag := firstGiven(f.changed, "filename", "kustomize", "from", "contexts"); flag != "" {
		return nil, fmt.Errorf("--%s cannot be combined with a Helm command", flag)
	}
	command, err := helm.Parse(args)
	if err != nil {
		return nil, err
	}
	if err := command.ShareConnection(cmd.Flags()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), max(f.settings.Timeout, leastJudgingTime))
	defer cancel()
	if err := command.Prepare(ctx); err != nil {
		return nil, err
	}
	// In the background, so that Ctrl-C ends a wait for stdin.
	read := make(chan error, 1)
	go func() { read <- command.ReadPipedValues(a.In) }()
	select {
	case err := <-read:
		return command, err
	case <-cmd.Context().Done():
		return nil, exitInterrupted
	}
}
