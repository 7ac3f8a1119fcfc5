package checks

import (
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func dryRunDropped(in Input) []Finding {
	if !in.DryRunDropped() {
		return nil
	}
	return one(Finding{
		Stage: stage.Network, Status: finding.Fail, Culprit: in.Server.Host, Next: next(showKubeconfig),
		Summary: "something before the apiserver drops the query of a URL, so a dry run would be a real write",
		Evidence: []string{
			"a review with a dryRun that is not valid was accepted, though the apiserver refuses those",
			"no dry run was sent after that; kubectl --dry-run=server is unsafe here too",
		},
	})
}

func dryRunUnconfirmed(in Input) []Finding {
	if !in.DryRunUnconfirmed() {
		return nil
	}
	f := Finding{
		Stage: stage.Network, Status: finding.Warn, Culprit: in.Server.Host, Next: next(showKubeconfig),
		Summary:  "no write was tried, since a dry run may lose its query on the way and be real",
		Evidence: []string{"the apiserver refuses these two requests if it gets their query, and did not"},
	}
	for _, a := range in.All(evidence.ProbeDryRunCheck, evidence.ProbeQueryCheck) {
		f.Evidence = append(f.Evidence, wording.Outcome(a.Probe))
	}
	return one(f)
}
