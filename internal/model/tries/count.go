// Package tries decides what a bad try is, when a probe has had enough of them, and which one stands for the rest.
// Gathering plans its repeats by it, and judging reads them by it. It is pure.
package tries

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Outcome is how one try went.
type Outcome int

// The outcomes. A refusal by a rule is an answer, and so Quick or Slow.
const (
	Quick Outcome = iota
	Slow
	Failed
	Unanswered
)

// OutcomeOf grades a try. It is slow from threshold, net of the round trip.
func OutcomeOf(p evidence.Probe, roundTrip, threshold time.Duration) Outcome {
	switch {
	case p.Pending:
		return Unanswered
	case probeset.Failed(p):
		return Failed
	case p.Elapsed-roundTrip < threshold:
		return Quick
	case probeset.FaultOf(p).Kind == classify.ServiceAccountMissing:
		// The ServiceAccount plugin searches for a second or two before it refuses, every time.
		return Quick
	default:
		return Slow
	}
}

// Rules are what the tries of one run are measured against.
type Rules struct {
	RoundTrip, WarnAfter, SlowAfter time.Duration
	Controls                        probeset.Controls

	sent []evidence.Probe
}

// NewRules reads the probes of a run, or those sent so far.
func NewRules(sent []evidence.Probe, warnAfter, slowAfter time.Duration) Rules {
	return Rules{
		RoundTrip: probeset.RoundTrip(sent), WarnAfter: warnAfter, SlowAfter: slowAfter,
		Controls: probeset.NewControls(sent, warnAfter, slowAfter), sent: sent,
	}
}

func (r Rules) net(p evidence.Probe) time.Duration { return max(p.Elapsed-r.RoundTrip, 0) }

// Baseline is the delay that every request meets, once the cheap ones have confirmed it, and otherwise 0.
// A probe that takes no longer has nothing of its own to confirm.
func (r Rules) Baseline() time.Duration {
	cheap := where(r.sent, func(p evidence.Probe) bool { return probeset.Has(p.Kind, probeset.FiltersOnly) && p.Answered() })
	if len(cheap) == 0 || !r.filtersAlwaysTake(r.WarnAfter) {
		return 0
	}
	return r.net(slices.MinFunc(cheap, byElapsed))
}

// Count is the tries at one probe, by outcome.
type Count struct {
	Quick, Slow, Failed, Unanswered []evidence.Probe
	Longest                         time.Duration
	// TimedOut is true when a long wait ended in an error, or in no answer.
	TimedOut bool
}

// Count sorts tries by outcome.
func (r Rules) Count(tries []evidence.Probe, threshold time.Duration) (c Count) {
	lists := [...]*[]evidence.Probe{Quick: &c.Quick, Slow: &c.Slow, Failed: &c.Failed, Unanswered: &c.Unanswered}
	for _, p := range tries {
		outcome := OutcomeOf(p, r.RoundTrip, threshold)
		*lists[outcome] = append(*lists[outcome], p)
		c.Longest = max(c.Longest, p.Elapsed)
		c.TimedOut = c.TimedOut || outcome >= Failed && probeset.LongWait(p.Elapsed, r.SlowAfter)
	}
	return c
}

// Lost counts the tries that failed or got no answer, Bad those and the slow ones, and All every try.
func (c Count) Lost() int { return len(c.Failed) + len(c.Unanswered) }
func (c Count) Bad() int  { return c.Lost() + len(c.Slow) }
func (c Count) All() int  { return c.Bad() + len(c.Quick) }

// Settled reports a fault that more tries would only show again: most tries were lost, or all were slow.
func (c Count) Settled() bool {
	return c.TimedOut || c.Lost() > len(c.Quick)+len(c.Slow) || len(c.Slow) == c.All()
}

// Undecided reports a single bad try, or two tries that disagree. One more try decides.
func (r Rules) Undecided(c Count) bool {
	switch c.All() {
	case 1:
		return c.Bad() == 1
	case 2:
		// On a noisy path, one slow try beside a quick one is a stall.
		return c.Lost() == 1 || len(c.Slow) == 1 && !r.Controls.Noisy()
	default:
		return false
	}
}

// Unconfirmed reports a probe that has always been slow, but not yet on enough occasions for this path.
func (r Rules) Unconfirmed(c Count) bool {
	if len(c.Slow) == 0 || len(c.Slow) < c.All() {
		return false
	}
	needed, quickest := 2, slices.MinFunc(c.Slow, byElapsed).Elapsed
	// A gateway may delay one request and not the control beside it. A slow dry run or read of etcd gets a burst of tries for that.
	getsBurst := probeset.Has(c.Slow[0].Kind, probeset.Resampled) && quickest >= r.SlowAfter
	if r.Controls.Gateway && !getsBurst {
		needed++
	}
	return r.Controls.UnstalledOccasions(c.Slow) < needed && len(c.Slow) < probeset.ManyOccasions && !r.Controls.WithinNoise(quickest)
}

// TimeForAnother reports whether a try that takes as long again would end in time.
func TimeForAnother(took, timeLeft time.Duration) bool { return took+series.Slack(took) < timeLeft }

// Bad observations show a fault only if there are this many, making up this share.
const (
	MinBad      = 3
	MinBadShare = 0.01
)

// Enough reports whether bad observations are too many to be strays.
func Enough(bad, total float64) bool { return bad >= MinBad && bad >= MinBadShare*total }

func byElapsed(a, b evidence.Probe) int { return cmp.Compare(a.Elapsed, b.Elapsed) }

func where(tries []evidence.Probe, keep func(evidence.Probe) bool) []evidence.Probe {
	return slices.DeleteFunc(slices.Clone(tries), func(p evidence.Probe) bool { return !keep(p) })
}
