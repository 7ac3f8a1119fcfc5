package checks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// timeUnattributed reports a delay that is real, but that the evidence cannot give to one stage.
func timeUnattributed(in Input) []Finding {
	share := in.Shares.Longest(func(s attribution.Share) bool { return !s.Placed() && !s.Once })
	if share.Took < in.SlowAfter {
		// Either way it is a warning, so the longer delay is the one to show.
		share = in.Shares.Longest(func(s attribution.Share) bool { return !s.Placed() })
	}
	s := ownSlowness(in, share)
	if !s.matters() {
		return networkStalls(in)
	}
	if share.Once {
		s.status = finding.Warn
	}
	f := Finding{Summary: unexplainedDelay(s), Evidence: []string{whatDecides(in, share.Stages)}}
	f.Next = next(serverLog(share.Probe.AuditID))
	if probeset.PathOf(share.Probe.Kind)[probeset.Queue].Max > 0 {
		f.Follows = []stage.ID{stage.FlowControl}
	}
	f.CausedBy = func(other Finding) bool {
		// A candidate that is known to leave requests unanswered needs no second fault beside it.
		return share.Probe.Pending && other.Status == finding.Fail && other.Took >= in.SlowAfter && slices.Contains(share.Stages, other.Stage)
	}
	if slices.Contains(share.Stages, stage.Network) {
		f.Next = append(f.Next, curlServer(in))
	}
	return s.report(f.Among(share.Stages))
}

func unexplainedDelay(s slowness) string {
	if s.probe.Pending {
		return s.probe.One() + " got no answer in " + text.Duration(s.probe.Elapsed) + ", cause unclear"
	}
	return s.probe.One() + " took " + text.Duration(max(s.probe.Elapsed, s.took)) + s.probe.HowOften() + ", cause unclear"
}

func whatDecides(in Input, stages []stage.ID) string {
	switch {
	case !in.Measured && in.SinceStart != nil:
		return "the apiserver's metrics would decide, but they could be read only once: try a longer --timeout"
	case !in.Measured:
		return "a run by someone who may get /metrics would decide"
	case slices.Contains(stages, stage.Network) && in.Controls.Gateway:
		return "a run that does not pass through the gateway would decide"
	default:
		return "the audit log would decide: its latency annotations cover each request over 500ms"
	}
}

// networkStalls reports cheap requests that were slow at times. One or two outliers are no finding.
func networkStalls(in Input) []Finding {
	c := in.Controls
	explained := in.Shares.Longest(func(s attribution.Share) bool { return len(s.Calls) == 0 && s.Stage != stage.Etcd }).Took >= in.WarnAfter
	if explained || len(in.Hung) > 0 || in.Lost != nil || probeset.Occasions(c.Delayed) < tries.MinBad {
		return nil
	}
	stages := []stage.ID{stage.Network}
	for _, id := range []stage.ID{stage.FlowControl, stage.Authz, stage.Audit} {
		unseen := !in.Measured && id == stage.FlowControl
		if unseen || in.SlowTail(in.During.Filter(id)).Count >= tries.MinBad {
			stages = append(stages, id)
		}
	}
	return one(Finding{
		Status: finding.Warn, Culprit: in.Server.Host, Impact: finding.Degrades, Brief: "requests stall at times", Next: next(curlServer(in)),
		Summary:  fmt.Sprintf("%d of %d trivial requests stalled, for up to %s", len(c.Delayed), c.Count, text.Duration(c.Noise)),
		Evidence: []string{"a lossy link or a busy gateway does that; a stage is blamed only for delays that this does not explain"},
	}.Among(stages))
}

// consistentShares are the shares of a sample, and their sum, capped at its quickest try.
// A server that is short of CPU has outliers in every timer, so on a noisy path only the large shares count.
func consistentShares(in Input, a *facts.Attempts) (shares attribution.Shares, sum time.Duration) {
	if !a.OK() || !a.Confirmed {
		return nil, 0
	}
	var noise time.Duration
	if in.Controls.Noisy() {
		noise = min(2*in.Controls.Noise, in.SlowAfter/2)
	}
	for _, share := range in.Shares.Along(a) {
		if share.Took >= noise && share.Placed() {
			shares = append(shares, share)
			sum += share.Took
		}
	}
	for _, try := range a.Tries {
		sum = min(sum, in.Net(try))
	}
	if sum < in.SlowAfter+noise && noise > 0 {
		return nil, 0
	}
	return shares, sum
}

// stagesAddUp reports a sample write that is slower than any one of its stages, and blames its largest share.
func stagesAddUp(in Input) []Finding {
	var worst slowness
	var parts attribution.Shares
	for _, a := range in.With(probeset.Sample) {
		if shares, sum := consistentShares(in, a); sum > worst.took {
			worst, parts = ownSlowness(in, attribution.Share{Took: sum, Probe: a}), shares
		}
	}
	if len(parts) < 2 || !finding.Worse(worst.status, ownSlowness(in, parts[0]).status) {
		return nil
	}
	var words []string
	for _, part := range parts {
		if part.Took >= worst.took/negligibleDivisor {
			words = append(words, part.Stage.Name()+" "+text.Duration(part.Took))
		}
	}
	if len(words) < 2 {
		return nil
	}
	largest := parts[0]
	f := Finding{
		Stage: largest.Stage, Culprit: largest.Culprit(), Evidence: []string{strings.Join(words, ", ")}, Next: next(WatchLonger),
		Summary: fmt.Sprintf("%d stages add up to %s; the largest share is %s", len(words), worst.phrase(in), largest.Culprit()),
		Causes: func(part Finding) bool {
			return part.Status == finding.Warn && part.Took > 0 && part.Impact == finding.Slows
		},
	}
	if len(largest.Calls) > 0 && largest.Calls[0].Name != "" && !largest.Calls[0].Plugin {
		c := largest.Calls[0]
		f = aboutSuspects(in, f, facts.PhaseOfStage(largest.Stage), text.Distinct(append([]string{c.Name}, c.Suspects...)))
	}
	worst.basis = largest.Basis
	return worst.report(f)
}

// othersUnexplained reports errors and long waits of other clients when nothing else does.
// It rules stages out by their timers, so it does not run on a history, which may lack some.
func othersUnexplained(in Input) []Finding {
	requests, timed := in.During.Of(evidence.Requests), in.During.Of(evidence.RequestTime).Histogram()
	errors := requests.ServerErrors().Where(func(s evidence.Series) bool { return s.Resource != "" })
	ours := facts.Where(in.Sent, func(p evidence.Probe) bool { return probeset.Failed(p) || p.Pending || in.Net(p) >= in.SlowAfter })
	f := Finding{Status: finding.Warn, Basis: finding.FromMetrics, Impact: finding.Degrades, Next: next(WatchLonger, TryWriting)}
	switch slow := timed.Over(in.SlowAfter); {
	case tries.Enough(errors.Count()-float64(len(ours)), requests.Count()):
		f.Summary = fmt.Sprintf("%.0f of %.0f requests by other clients got %s, most of them for %s, and no stage shows why",
			errors.Count(), requests.Count(), errors.Outcomes()[0], errors.Resources()[0])
	case tries.Enough(slow.Count-float64(len(ours)), timed.Count):
		f.Summary = fmt.Sprintf("%.0f of %.0f requests by other clients took over %s, and no stage's timer shows why",
			slow.Count, timed.Count, text.Duration(in.SlowAfter))
	default:
		return nil
	}
	// No timer or error counter covers these: decoding, lost races, and the event after the answer.
	f = f.Among([]stage.ID{stage.Schema, stage.Concurrency, stage.Audit})
	f.Basis, f.Next = finding.FromMetrics, append(f.Next, serverLog("timeout\\|error"))
	return one(f)
}
