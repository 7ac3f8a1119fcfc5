package checks

import (
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func serviceRangeFull(in Input) []Finding {
	if r := in.ServiceRange; r == nil || r.Used < r.Size || in.Manifest != nil {
		return nil
	}
	f := in.AboutServiceRange()
	f.Summary = "the Service range " + f.Culprit + " is full, so no Service that needs a cluster IP can be created"
	f.Basis, f.Impact = finding.FromConfig, finding.BlocksOthers
	return one(f)
}

// webhookUntried warns of a webhook that only a named request can test, and that has failed most of its calls.
// Fewer errors than that are told as history.
func webhookUntried(in Input) (findings []Finding) {
	failures, timed := facts.WebhookErrors(in.History), in.History.Of(evidence.WebhookTime)
	for _, w := range in.Webhooks {
		bad := failures.In(w.Phase).Named(w.Name).Count()
		if bad == 0 {
			continue
		}
		calls := timed.In(w.Phase).Named(w.Name).Count()
		if called, _ := in.Exercised(w); called || bad < calls/2 || in.NamedRequestFor(w).String() == "" {
			continue
		}
		findings = append(findings, in.AboutWebhook(Finding{
			Status: finding.Warn, Basis: finding.FromMetrics, Impact: finding.Degrades,
			Summary: fmt.Sprintf("webhook %s, which sees only deletes or evictions, has failed %.0f of %s since the apiserver started",
				w.Name, bad, text.Count(max(calls, bad), "call")),
			Evidence: []string{"a plain run sends neither, so it cannot tell whether that goes on: name an object to try it"},
		}, w.Phase, w.Name))
	}
	return findings
}

// With etcd's own overhead, objects that make up a third of the database would soon fill it again.
const liveShareThatMatters = 3

// howToMakeRoom advises compaction only where old revisions, and not live objects, fill etcd.
func howToMakeRoom(in Input) string {
	const compact = "compact, defragment, and then disarm the alarm"
	kinds, size := in.StoredKinds(), in.Storage().Bytes
	var live int64
	for _, kind := range kinds {
		live += kind.Bytes
	}
	unweighed := slices.ContainsFunc(kinds, func(kind facts.StoredKind) bool { return kind.Bytes == 0 })
	switch {
	case live == 0 || size == 0:
		return "what fills it could not be measured: delete objects if they are many, and if they are few " + compact
	case live*liveShareThatMatters >= size:
		return "live objects take about " + text.Bytes(min(live, size)) + ", which compaction does not free: delete " +
			kinds[0].Resource + " or raise the quota, and only then " + compact
	case unweighed || len(in.History.Of(evidence.ObjectSize)) == 0:
		return "the kinds that were weighed take only " + text.Bytes(live) + ": unless Secrets or another kind fill it, " + compact
	default:
		return "live objects take only " + text.Bytes(live) + ", and the rest is old revisions and free pages: " + compact
	}
}
