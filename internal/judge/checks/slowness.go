package checks

import (
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// slowness is a stage's delay, as our probes or other clients met it. The zero value is none.
type slowness struct {
	status   finding.Status
	took     time.Duration
	basis    finding.Basis
	impact   finding.Impact
	evidence []string
	// probe is nil when only other clients met it.
	probe *facts.Attempts
}

// measured is a delay that one of our own measurements shows directly.
func measured(in Input, took time.Duration) slowness {
	return slowness{status: in.Grade(took), took: took, impact: finding.Slows}
}

// othersSlowness judges a histogram. Our own slow requests are subtracted, since ownSlowness judges those by their repeats.
func othersSlowness(in Input, timer series.Set, what string, ours func(evidence.Probe) bool) slowness {
	h := timer.Histogram()
	for _, threshold := range []time.Duration{in.SlowAfter, in.WarnAfter} {
		t := h.Over(threshold)
		own := facts.Where(in.Sent, func(p evidence.Probe) bool { return t.Count > 0 && in.Net(p) >= max(t.Floor, threshold/2) && ours(p) })
		if in.Enough(t.Count-float64(len(own)), h.Count) {
			line := fmt.Sprintf("%.0f of %.0f %s were slow, at %s or more on average", t.Count, h.Count, what+in.Say.During, text.Duration(t.Low))
			return slowness{in.Grade(t.Low), t.Low, finding.FromMetrics, finding.SlowsOthers, []string{line}, nil}
		}
	}
	return slowness{}
}

func anyProbe(evidence.Probe) bool { return true }

// A share is a difference between probes, so it may fall just short of --slow-after though the request was slow. This much still counts.
const nearlySlow = 0.95

// ownSlowness is a share as our probe met it.
func ownSlowness(in Input, s attribution.Share) slowness {
	if s.Probe == nil {
		return slowness{}
	}
	found := slowness{in.Grade(s.Took), s.Took, s.Basis, finding.SlowsOthers, []string{s.Probe.Timings(), s.Reasoning}, s.Probe}
	hangImpact := finding.BlocksOthers
	if s.Probe.OnPath() {
		found.impact, hangImpact = finding.Slows, finding.Blocks
	}
	if s.Took.Seconds() >= nearlySlow*in.SlowAfter.Seconds() && s.Probe.Took >= in.SlowAfter {
		found.status = finding.Slow
	}
	// Admission's hangs have a check of their own, which names the suspects.
	if s.Probe.Pending && len(s.Calls) == 0 && in.WaitedOut(s.Probe, in.HangsAfter()) && attribution.Mostly(s.Took, s.Probe.Took) {
		found.status, found.impact = finding.Fail, hangImpact
	}
	return found
}

// or prefers our own measurement, unless other clients fare worse.
func (s slowness) or(others slowness) slowness {
	if finding.Worse(others.status, s.status) {
		return others
	}
	s.evidence = append(s.evidence, others.evidence...)
	return s
}

// filterSlowness judges one of the filters that every request passes.
func filterSlowness(in Input, id stage.ID, what string) slowness {
	return ownSlowness(in, in.Shares.Of(id)).or(othersSlowness(in, in.During.Filter(id), what, anyProbe))
}

func (s slowness) matters() bool { return finding.Worse(s.status, finding.OK) }

// report completes a finding, unless the stage is fast enough.
func (s slowness) report(f Finding) []Finding {
	if !s.matters() {
		return nil
	}
	f.Status, f.Basis, f.Impact, f.Took = s.status, s.basis, s.impact, s.took
	f.Evidence = slices.Concat(s.evidence, f.Evidence)
	if s.probe != nil {
		f.Explains = facts.Purposes(s.probe)
	}
	return one(f)
}

// phrase completes "X takes ...".
func (s slowness) phrase(in Input) string {
	took := text.Duration(s.took)
	switch {
	case s.probe == nil:
		return took + in.Say.Delay
	case s.probe.Pending:
		return took + " or more: " + s.probe.One() + " got no answer"
	default:
		return fmt.Sprintf("%s of a %s %s%s", took, text.Duration(max(s.probe.Elapsed, s.took)), s.probe.Name(), s.probe.HowOften())
	}
}
