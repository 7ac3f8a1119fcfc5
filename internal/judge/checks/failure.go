package checks

import (
	"cmp"
	"fmt"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// failed completes a finding about probes that failed in one way. There is at least one.
func failed(f Finding, probes []*facts.Attempts) Finding {
	f.Status, f.Impact, f.Explains = finding.Fail, finding.BlocksOthers, facts.Purposes(probes...)
	first := probes[0]
	var others []string
	for _, a := range probes {
		if a.OnPath() {
			f.Impact = finding.Blocks
		}
		if a.Name() != first.Name() && (!a.Has(probeset.EndsAfterMutation) || a.Kind == evidence.ProbeStale) {
			others = append(others, a.Name())
		}
	}
	lines := []string{wording.Outcome(first.Probe)}
	if often := first.HowOften(); often != "" {
		lines = append(lines, "that happened"+often+", as when one of several replicas is bad")
	}
	if len(others) > 0 {
		lines = append(lines, "also affected: "+wording.Few(others))
	}
	f.Evidence = append(lines, f.Evidence...)
	return f
}

// ifFailed is failed for any number of probes.
func ifFailed(f Finding, probes []*facts.Attempts) []Finding {
	if len(probes) == 0 {
		return nil
	}
	return one(failed(f, probes))
}

// othersFailing completes a finding about errors that only the metrics show, if there are enough of them.
func othersFailing(in Input, f Finding, bad, total float64, what string) []Finding {
	if !in.Enough(bad, total) {
		return nil
	}
	f.Status, f.Basis = finding.Fail, finding.FromMetrics
	f.Impact = cmp.Or(f.Impact, finding.BlocksOthers)
	f.Evidence = append([]string{fmt.Sprintf("%.0f of %.0f %s", bad, max(total, bad), what+in.Say.During)}, f.Evidence...)
	return one(f)
}

// either prefers what our own probes met.
func either(own, others []Finding) []Finding {
	if len(own) > 0 {
		return own
	}
	return others
}
