// Package timing gives each probe's time to the stages that took it.
//
// Probes form a ladder: each passes what the one below it passes, and one stage
// more. The differences between rungs bound each stage, and the apiserver's
// histograms, where they can be read, decide and name the culprit.
package timing

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Share is the part of one probe's time that one stage took. The zero value is none.
type Share struct {
	Stage     stage.ID
	Took      time.Duration
	Basis     finding.Basis
	Probe     *facts.Attempts
	Reasoning string
	// Calls are the webhooks and plugins inside an admission stage, the slowest first.
	Calls []Call
	// Stages are the candidates for time that is unattributed. Stage is then only the likeliest.
	Stages []stage.ID
	// Once marks a delay that was seen once, and that no repeat could confirm.
	Once bool
}

// Placed reports whether the time is known to be Stage's.
func (s Share) Placed() bool { return len(s.Stages) == 0 }

// candidates are the stages that may have taken the time, in a new slice.
func (s Share) candidates() []stage.ID {
	return text.Distinct(append([]stage.ID{s.Stage}, s.Stages...))
}

// pointsAtAdmission leaves out time that may be etcd's, as when a dry run's read waits behind a slow commit.
func (s Share) pointsAtAdmission() bool {
	stages := s.candidates()
	if slices.Contains(stages, stage.Etcd) {
		return false
	}
	return slices.Contains(stages, stage.Mutating) || slices.Contains(stages, stage.Validating)
}

// paidBy reports a share that is part of a dry run's time: its own, the filters' or that of one read of etcd.
func (s Share) paidBy(a *facts.Attempts) bool {
	return s.Probe == a || s.Probe.Kind == evidence.ProbeCachedRead || s.Probe.Kind == evidence.ProbeUncachedRead
}

// among gives the time to the only stage that is left, or else leaves it unattributed.
func (s Share) among(stages []stage.ID, reasoning string) Share {
	if len(stages) == 0 {
		// No candidate is left, so the time is where the timers do not reach: the network, or audit's later events.
		stages = []stage.ID{stage.Network, stage.Audit}
	}
	s.Stage, s.Reasoning = stages[0], reasoning
	if len(stages) > 1 {
		s.Stages = stages
	}
	return s
}

// Culprit is the slowest call, or else the stage.
func (s Share) Culprit() string {
	if !s.Placed() {
		return finding.Finding{Stages: s.Stages}.Where()
	}
	if len(s.Calls) > 0 && len(s.Calls[0].Suspects) > 1 {
		return "one of " + wording.Few(s.Calls[0].Suspects)
	}
	if len(s.Calls) > 0 && s.Calls[0].Name != "" {
		return s.Calls[0].Name
	}
	return s.Stage.Name()
}

// Shares is where the run's time went.
type Shares []Share

// Of is the largest share of a stage.
func (all Shares) Of(id stage.ID) Share {
	return all.Longest(func(s Share) bool { return s.Stage == id && s.Placed() })
}

// OfProbe is the stage in which a probe spent the most time.
func (all Shares) OfProbe(a *facts.Attempts) Share {
	return all.Longest(func(s Share) bool { return s.Probe == a })
}

// OfCall is the largest share of one webhook or plugin alone.
func (all Shares) OfCall(phase evidence.Phase, name string) Share {
	var single Shares
	for _, s := range all {
		for _, c := range s.Calls {
			if c.Name == name && !s.Probe.Failed() {
				s.Took, s.Calls = c.Took, []Call{c}
				single = append(single, s)
			}
		}
	}
	return single.Of(facts.StageOf(phase))
}

// Along lists the shares that make up a dry run's time, the largest first.
func (all Shares) Along(a *facts.Attempts) (parts Shares) {
	for _, id := range stage.All() {
		part := all.Longest(func(s Share) bool { return s.Stage == id && s.Placed() && s.paidBy(a) })
		if part.Probe != nil {
			parts = append(parts, part)
		}
	}
	slices.SortStableFunc(parts, func(x, y Share) int { return cmp.Compare(y.Took, x.Took) })
	return parts
}

// Unclaimed is the part of a dry run's time that is in no share, whether of one stage or of candidates.
func (all Shares) Unclaimed(a *facts.Attempts) time.Duration {
	left := a.Took - all.Longest(func(s Share) bool { return !s.Placed() && s.paidBy(a) }).Took
	for _, part := range all.Along(a) {
		left -= part.Took
	}
	return max(left, 0)
}

// Longest is the largest of the shares that pass a test.
func (all Shares) Longest(wanted func(Share) bool) (found Share) {
	// Operators know a sample, such as a Pod create, better than its twin or a probe off the path. So it wins a near tie.
	weight := func(s Share) time.Duration {
		if s.Probe.Has(probeset.Sample) {
			return s.Took + series.Slack(s.Took)
		}
		return s.Took
	}
	for _, s := range all {
		if wanted(s) && (found.Probe == nil || weight(s) > weight(found)) {
			found = s
		}
	}
	return found
}

// Mostly reports whether part is at least half of whole, so that it explains it.
func Mostly(part, whole time.Duration) bool { return part >= whole/2 }

// ledger collects the shares of one run.
type ledger struct {
	*facts.Facts
	shares Shares
	// filterTime is what every request spends in the filters, and readTime what one read of etcd adds.
	filterTime, readTime time.Duration
}

// Over a long link, requests that queue behind each other differ by a few round trips, which is no stage's doing.
const strayRoundTrips = 3

// add keeps a share, unless it rests only on a difference between probes that is within the network's noise. It returns its time.
func (l *ledger) add(s Share) time.Duration {
	stray := l.RoundTrip >= facts.Noticeable && s.Took < strayRoundTrips*l.RoundTrip
	doubtful := s.Took >= l.WarnAfter && (!s.Probe.Confirmed || l.Controls.WithinNoise(s.Took))
	switch {
	case s.Basis == finding.Inferred && !s.Probe.Has(probeset.FiltersOnly) && l.filterTimeIsLowerBound():
	case s.Basis != finding.Inferred || !stray && !doubtful:
		l.shares = append(l.shares, s)
	case s.Took < l.SlowAfter:
	case s.Probe.Affected > 0:
		l.shares = append(l.shares, s.orNetworkStall("it was slow only at times, as a stall on the way to the server would be"))
	case !stray && len(s.Probe.Tries) == 1 && s.Probe.Has(probeset.Repeated):
		l.shares = append(l.shares, s.orNetworkStall("the run ended before a repeat could tell this from a stall on the way to the server"))
	}
	return s.Took
}

// orNetworkStall adds the network to the candidates of a delay that is too large to drop, but unconfirmed.
func (s Share) orNetworkStall(reasoning string) Share {
	stages := text.Distinct(append([]stage.ID{stage.Network}, s.candidates()...))
	return Share{Took: s.Took, Basis: finding.Inferred, Probe: s.Probe, Once: true}.among(stages, reasoning)
}

// filterTimeIsLowerBound reports slow filters whose probe got no answer, so that subtracting their time would blame later stages.
func (l *ledger) filterTimeIsLowerBound() bool {
	version, cached := l.Find(evidence.ProbeVersion), l.Find(evidence.ProbeCachedRead)
	return version != nil && version.Took >= l.SlowAfter && (cached == nil || cached.Pending)
}

// confirmedTime is a probe's time, or 0 if it is slow but unconfirmed. Blame needs it; a baseline that is only subtracted does not.
func (l *ledger) confirmedTime(a *facts.Attempts) time.Duration {
	if a.Took >= l.WarnAfter && (!a.Confirmed || l.Controls.WithinNoise(a.Took)) {
		return 0
	}
	return a.Took
}

// inMetrics reports whether the apiserver's timers are sure to include one of a probe's slow tries.
func (l *ledger) inMetrics(a *facts.Attempts) bool {
	return slices.ContainsFunc(a.Tries, func(p evidence.Probe) bool { return !p.Pending && Mostly(l.Net(p), a.Took) && l.Counted(p) })
}

// tailNear is the observations that could be most of a delay, if there are some, and else all that are noticeable.
// A busy server has many that are just noticeable, and those would dilute the mean.
func (l *ledger) tailNear(timer series.Set, took time.Duration) series.Tail {
	if t := timer.Histogram().From(took / 2); took >= l.SlowAfter && t.Count >= minRepeats && t.Fit(took) > 0 {
		return t
	}
	return l.SlowTail(timer)
}

// queueing reports waits in flow control. They are random, so differences between probes then mean nothing.
func (l *ledger) queueing() bool { return l.shares.Of(stage.FlowControl).Took >= l.WarnAfter }

// Attribute works out where the run's time went.
func Attribute(f *facts.Facts) Shares {
	if !f.Reached {
		return nil
	}
	l := &ledger{Facts: f}
	l.filterTime = l.attributeBaseline()
	l.attributeAuthorizers()
	l.attributeFirstAuthentication()
	l.readTime = l.attributeRead()
	l.attributeObjectReads()
	for _, a := range l.With(probeset.DryRun) {
		if !l.mayBeDecoding(a) {
			l.attributeDryRun(a)
		}
	}
	l.attributeRehearsals()
	l.attributeWrites()
	l.attributeDeletes()
	l.attributeReadiness()
	return l.shares
}
