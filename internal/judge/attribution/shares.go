package attribution

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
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
	// Commit tells etcd's commits from its reads.
	Commit bool
	// Calls are the webhooks and plugins inside an admission stage, the slowest first.
	Calls []Call
	// Stages are the candidates for time that is unattributed. Stage is then only the likeliest.
	Stages []stage.ID
	// Once marks a delay that no repeat could confirm.
	Once bool

	passes probeset.Passes
	// cold is further time that the probe may have spent here because caches were cold.
	cold time.Duration
	// indirect marks a delay that a simpler probe shows better, as a read does that of etcd in a dry run.
	indirect bool
}

// Call is one webhook's or plugin's part in an admission stage. Its name is empty if it could not be told.
type Call struct {
	Name   string
	Plugin bool
	// Twice is true for a webhook that was called again after a later one's change.
	Twice bool
	Took  time.Duration
	// Suspects are the webhooks that it may be, the likeliest first, when no metric decides.
	Suspects []string
}

// Placed reports whether the time is known to be Stage's.
func (s Share) Placed() bool { return len(s.Stages) == 0 }

// Culprit is the slowest call, or else the stage.
func (s Share) Culprit() string {
	switch {
	case !s.Placed():
		return finding.Finding{Stages: s.Stages}.Where()
	case len(s.Calls) == 0 || s.Calls[0].Name == "":
		return s.Stage.Name()
	case len(s.Calls[0].Suspects) > 1:
		return "one of " + wording.Few(s.Calls[0].Suspects)
	default:
		return s.Calls[0].Name
	}
}

// directness is higher for a probe that is sure to pass the stage, and for one that does little else.
func (s Share) directness() (n int) {
	if s.passes.Min > 0 {
		n += 3
	}
	switch s.Probe.Kind {
	case evidence.ProbeCachedRead, evidence.ProbeVersion:
		n += 2
	case evidence.ProbeUncachedRead, evidence.ProbeAuthorizers:
		n++
	}
	return n
}

func markIndirect(all Shares) {
	for i, s := range all {
		all[i].indirect = s.indirect || len(s.Calls) == 0 && slices.ContainsFunc(all, func(other Share) bool {
			samePlace := other.Stage == s.Stage && other.Commit == s.Commit && slices.Equal(other.Stages, s.Stages)
			asLong := times(other.Took, max(s.passes.Max, 1)) >= s.Took-series.Slack(s.Took)
			return !other.indirect && samePlace && asLong && other.directness() > s.directness()
		})
	}
}

// Shares is where the run's time went.
type Shares []Share

// Longest is the largest of the shares that pass a test, as the probe that shows it best met it.
func (all Shares) Longest(wanted func(Share) bool) (found Share) {
	// A sample reads better than its twin, or than a probe off the path, unless they are clearly worse.
	weight := func(s Share) time.Duration {
		if s.Probe.Has(probeset.Sample) {
			return s.Took + series.Slack(s.Took)
		}
		return s.Took
	}
	for _, s := range all {
		if !s.indirect && wanted(s) && (found.Probe == nil || weight(s) > weight(found)) {
			found = s
		}
	}
	return found
}

// Of is the largest share of a stage.
func (all Shares) Of(id stage.ID) Share {
	return all.Longest(func(s Share) bool { return s.Stage == id && s.Placed() })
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

// Along lists all the shares of one probe, the largest first.
func (all Shares) Along(a *facts.Attempts) Shares {
	parts := facts.Where(all, func(s Share) bool { return s.Probe == a })
	slices.SortStableFunc(parts, func(x, y Share) int { return cmp.Compare(y.Took, x.Took) })
	return parts
}

// OfProbe is the stage in which a probe spent the most time.
func (all Shares) OfProbe(a *facts.Attempts) Share {
	if parts := all.Along(a); len(parts) > 0 {
		return parts[0]
	}
	return Share{}
}

// Assumed is the time of a probe that was put down to cold caches, where another fault on its path would look the same.
func (all Shares) Assumed(a *facts.Attempts) (took time.Duration) {
	for _, s := range all.Along(a) {
		if s.Basis == finding.Inferred {
			took += s.cold
		}
	}
	return took
}

// Mostly reports whether part is at least half of whole, so that it explains it.
func Mostly(part, whole time.Duration) bool { return part >= whole/2 }

// TimedOut reports a wait that equals a webhook's timeout, and so probably is that timeout.
func TimedOut(w *evidence.Webhook, took time.Duration) bool { return w != nil && near(took, w.Timeout) }
