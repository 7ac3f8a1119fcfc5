package checks

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func dryRunDropped(in Input) []Finding {
	if in.DryRuns.Lost == "" {
		return nil
	}
	f := Finding{
		Stage: stage.Network, Status: finding.Fail, Danger: true, Culprit: in.Server.Host, Next: next(showKubeconfig),
		Summary:  "something before the apiserver drops dryRun, so a dry run would be a real write",
		Evidence: []string{in.DryRuns.Lost, "no dry run was sent after that; kubectl --dry-run=server is unsafe here too"},
	}
	if stored := in.DryRuns.Stored; len(stored) > 0 {
		f.Summary = "something before the apiserver drops dryRun, and this TOOK EFFECT: " + strings.Join(stored, ", ")
	}
	return one(f)
}

func dryRunUnconfirmed(in Input) []Finding {
	if in.DryRuns.Unconfirmed == "" || in.DryRuns.Lost != "" {
		return nil
	}
	return one(Finding{
		Stage: stage.Network, Status: finding.Warn, Culprit: in.Server.Host, Next: next(showKubeconfig),
		Summary:  "a write was not tried, since nothing showed that its dryRun would arrive",
		Evidence: []string{in.DryRuns.Unconfirmed},
	})
}
