// Package timing gives each probe's time to the stages that took it.
//
// Probes form a ladder: each passes what the one below it passes, and one stage
// more. The differences between rungs bound each stage, and the apiserver's
// histograms, where they can be read, decide and name the culprit.
package timing

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/probing"
	"github.com/reqpath/kubectl-reqpath/internal/series"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/facts"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/finding"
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
}

// Culprit is the slowest call, or else the stage.
func (s Share) Culprit() string {
	if len(s.Calls) > 0 && s.Calls[0].Name != "" {
		return s.Calls[0].Name
	}
	return s.Stage.Name()
}

// Shares is where the run's time went.
type Shares []Share

// Of is the largest share of a stage.
func (all Shares) Of(id stage.ID) Share {
	return all.Longest(func(s Share) bool { return s.Stage == id })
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

// Longest is the largest of the shares that pass a test.
func (all Shares) Longest(wanted func(Share) bool) (found Share) {
	// A sample reads better than its twin, or than a probe off the path, unless they are clearly worse.
	weight := func(s Share) time.Duration {
		if s.Probe.Has(probing.Sample) {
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
	// front is what every request spends in the filters, and read what one read of etcd adds.
	front, read time.Duration
}

// Over a long link, requests that queue behind each other differ by a few round trips, which is no stage's doing.
const strayRoundTrips = 3

func (l *ledger) add(s Share) time.Duration {
	if s.Basis != finding.Inferred || l.RoundTrip < facts.Noticeable || s.Took >= strayRoundTrips*l.RoundTrip {
		l.shares = append(l.shares, s)
	}
	return s.Took
}

// queueing makes every probe wait by chance, so that differences between them mean nothing.
func (l *ledger) queueing() bool { return l.shares.Of(stage.FlowControl).Took >= l.WarnAfter }

// Attribute works out where the run's time went.
func Attribute(f *facts.Facts) Shares {
	if !f.Reached {
		return nil
	}
	l := &ledger{Facts: f}
	for _, a := range l.All(evidence.ProbeVersion, evidence.ProbeCachedRead) {
		if a.Answered() || a.Pending || a.Kind == evidence.ProbeVersion {
			// A small difference between the two is only our other probes competing for the CPU.
			if a.Kind == evidence.ProbeVersion || a.Took < l.front || a.Took >= l.WarnAfter {
				l.front = a.Took
			}
			l.attributeFilters(a, a.Took)
		}
	}
	l.attributeAuthorizers()
	l.attributeFirstAuthentication()
	l.read = l.attributeRead()
	for _, a := range l.With(probing.DryRun) {
		l.attributeDryRun(a)
	}
	for _, rehearsal := range l.All(evidence.ProbeRehearsal) {
		// The real write is the rehearsal's repeat.
		if write := l.Beside(rehearsal, evidence.ProbeWrite); write != nil && Mostly(write.Took, rehearsal.Took) {
			l.attributeDryRun(rehearsal)
		}
	}
	l.attributeWrites()
	l.attributeReadiness()
	return l.shares
}
