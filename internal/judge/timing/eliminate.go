package timing

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// A probe that takes less than a third of a delay did not meet it.
const clearlyQuicker = 3

// delay is time outside admission and storage that no timer shows, and the probes that may tell where it lies.
type delay struct {
	*ledger
	probe *facts.Attempts
	took  time.Duration
}

// eliminate returns the stages that nothing clears of a delay, the likeliest first.
func (l *ledger) eliminate(a *facts.Attempts, took time.Duration) (stages []stage.ID, reasoning string) {
	d := delay{l, a, took}
	chain, review := l.authorizerChain()
	timed := l.inMetrics(a) || l.Measured && a.Has(probeset.FiltersOnly) && l.AllPaired()
	mayAudit := !timed || l.During.Auditing()
	unaffected := d.unaffected()
	switch {
	case !timed && Mostly(chain, took) && (len(unaffected) == 0 || Mostly(took, chain)):
		// RBAC may answer for some requests before a webhook is asked.
		return []stage.ID{stage.Authz}, "an access review shows the authorizers taking as long"
	case d.endsLate(l.Find(evidence.ProbeCachedRead)):
		return []stage.ID{stage.Network}, "even a short answer ends long after it begins, and an apiserver sends those in one piece"
	case mayAudit && !l.Controls.Gateway && d.endsLate(l.Find(evidence.ProbeStream)):
		return []stage.ID{stage.Audit}, "a long answer ends late, a short one begins late, and only audit works at that point"
	}
	keep := func(id stage.ID, possible bool) {
		if possible {
			stages = append(stages, id)
		}
	}
	ready := l.Find(evidence.ProbeReady)
	exemptIsSlow := ready != nil && ready.Answered() && !slices.Contains(unaffected, ready)
	sameQueue := func(other *facts.Attempts) bool { return other.FlowSchemaUID == a.FlowSchemaUID }
	queued := !timed && l.FlowSchema(a.Probe).PriorityLevel != "exempt" && !exemptIsSlow && !slices.ContainsFunc(unaffected, sameQueue)
	// Audit holds back the end of each long answer that it records, unless a gateway hides that.
	stream := l.Find(evidence.ProbeStream)
	streamClears := !l.Controls.Gateway && stream != nil && stream.OK() && !slices.Contains(unaffected, stream)
	// Only a gateway that ends TLS could delay some short requests and not others.
	pathPossible := l.Controls.Gateway || len(unaffected) == 0
	// A slow read that may be a stall does not prove etcd slow. But etcd stays a candidate, since that read may be the whole delay.
	readsInDoubt := !timed && a.Has(probeset.DryRun) && len(l.slowReads(l.readTime+took/2)) > 0
	readsEtcd := slices.Contains(probeset.Stages(a.Kind), stage.Etcd)
	keep(stage.Etcd, readsInDoubt && readsEtcd)
	keep(stage.Mutating, readsInDoubt && !readsEtcd)
	keep(stage.FlowControl, queued && len(unaffected) > 0)
	keep(stage.Network, pathPossible && len(unaffected) == 0)
	keep(stage.Audit, mayAudit && !streamClears)
	keep(stage.Network, pathPossible && len(unaffected) > 0)
	keep(stage.FlowControl, queued && len(unaffected) == 0)
	keep(stage.Authz, !timed && (review == nil || Mostly(l.slowestReview(), took)))
	// No timer covers decoding and validation, so only a write that ends before them can clear them.
	keep(stage.Schema, a.Has(probeset.DryRun) && !l.delaysEveryWrite(took))
	if !timed && !l.Controls.Gateway && slices.Equal(stages, []stage.ID{stage.Network}) {
		// The apiserver itself ended the quick handshake. Two slow filters can each seem to clear the other.
		stages = append(stages, stage.FlowControl, stage.Audit)
	}
	return stages, d.reasoning(unaffected, timed)
}

// slowestReview is an upper bound on the authorizers' time. It only keeps a candidate, so it needs no confirming.
func (l *ledger) slowestReview() (took time.Duration) {
	for _, a := range l.All(evidence.ProbeAuthorizers) {
		took = max(took, l.minusIdentityReview(a.Took))
	}
	return took
}

// unaffected are the cheap requests that did not meet the delay.
func (d delay) unaffected() []*facts.Attempts {
	return facts.Where(d.Probed, func(other *facts.Attempts) bool {
		cheap := other.Has(probeset.FiltersOnly) || other.Kind == evidence.ProbeReady
		return cheap && other != d.probe && other.Answered() && other.Took < d.took/clearlyQuicker
	})
}

// endsLate reports whether each answer to a probe was held back after it had begun.
func (d delay) endsLate(a *facts.Attempts) bool {
	return a != nil && a.Answered() && !slices.ContainsFunc(a.Tries, func(p evidence.Probe) bool {
		return p.Answered() && p.Elapsed-p.FirstByte-d.RoundTrip < d.took/clearlyQuicker
	})
}

func (d delay) reasoning(unaffected []*facts.Attempts, timed bool) string {
	var names []string
	for _, a := range unaffected {
		names = append(names, a.Name())
	}
	reasoning := "the TLS handshake is quick, and every request after it is slow"
	if len(names) > 0 {
		reasoning = "these were quick: " + wording.Few(names)
	}
	if timed {
		return "none of the apiserver's timers shows the time; " + reasoning
	}
	return reasoning
}

// delaysEveryWrite reports whether a write that is refused before admission takes as long.
func (l *ledger) delaysEveryWrite(took time.Duration) bool {
	contested := l.Find(evidence.ProbeConflict)
	return contested != nil && contested.Answered() && l.confirmedTime(contested)-l.filterTime-l.readTime >= took-series.Slack(took)
}
