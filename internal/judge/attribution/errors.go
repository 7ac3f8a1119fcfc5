package attribution

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// OfFailure is where a probe may have failed, the likeliest stage first. An error that names none is placed by the probes that passed.
func OfFailure(f *facts.Facts, a *facts.Attempts) []stage.ID {
	stages := f.StagesOfFault(a.Fault)
	// Any server may use the aggregator's words, and it has no part in a request to a built-in API.
	if len(stages) > 1 && !f.IsAggregated(a) {
		stages = facts.Where(stages, func(id stage.ID) bool { return id != stage.Aggregation })
	}
	switch {
	case a.Fault.Webhook:
		return []stage.ID{f.StoppedAt(a)}
	case len(stages) > 0 && !a.Fault.Vague:
		return stages
	case !a.FromAPIServer && !a.Pending:
		return []stage.ID{stage.Network}
	}
	sameError := func(p evidence.Probe) bool {
		return p.Pending && a.Pending || probeset.Failed(p) && p.FromAPIServer && p.Code == a.Code && probeset.FaultOf(p).Kind == a.Fault.Kind
	}
	return origins(f, a, sameError)
}

// hit stands for an error in the model: one that a component adds to a request as it would a delay.
const hit = time.Hour

// origins are the stages in the smallest sets of faults that would hit these requests and spare the others.
func origins(f *facts.Facts, a *facts.Attempts, isHit func(evidence.Probe) bool) (stages []stage.ID) {
	own := observeOutcome(f, a, isHit)
	own.atLeast = hit
	observations := []*observation{own}
	for _, other := range f.With(probeset.TestsPath | probeset.Baseline) {
		if probeset.PurposeOf(other.Probe) != probeset.PurposeOf(a.Probe) {
			observations = append(observations, observeOutcome(f, other, isHit))
		}
	}
	m := newModel(f, observations)
	for o, legs := range m.legs {
		// Flow control's error says so, and only a gateway can answer in the apiserver's manner.
		m.legs[o] = slices.DeleteFunc(legs, func(l *leg) bool {
			return l.stage == stage.FlowControl || l.stage == stage.Network && !f.Controls.Gateway
		})
	}
	sets := m.explain()[own]
	blamed := facts.Where(m.legs[own], func(l *leg) bool {
		return slices.ContainsFunc(slices.Concat(sets...), func(f fault) bool { return f.component == l.component })
	})
	if len(blamed) == 0 {
		blamed = facts.Where(m.legs[own], func(l *leg) bool { return l.rarity < veryRare })
	}
	for _, l := range blamed {
		stages = append(stages, l.stage)
	}
	return text.Distinct(stages)
}

// observeOutcome counts a try that was hit as unbounded, and one that was answered as taking no time. Other failures show nothing.
func observeOutcome(f *facts.Facts, a *facts.Attempts, isHit func(evidence.Probe) bool) *observation {
	o := &observation{Attempts: a, path: withWarmCaches(probeset.PathOf(a.Kind)), steady: unbounded, intermittent: unbounded}
	hits := facts.Where(a.Tries, isHit)
	passed := facts.Where(a.Tries, probeset.Served)
	if len(hits) > 0 {
		o.atLeast = hit
	}
	if len(passed) == 0 {
		return o
	}
	o.steady = 0
	switch {
	case len(hits) > 0:
		o.spread = unbounded
	case len(passed) >= probeset.ManyOccasions:
		o.intermittent = 0
		fallthrough
	default:
		o.path = withWarmCaches(pathTaken(f, a))
	}
	return o
}
