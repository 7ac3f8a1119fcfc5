package attribution

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// portion is the time that one explanation gives to one component of a request.
type portion struct {
	*leg
	// It gets least first, and then up to most. warm is the most that it could be with warm caches.
	least, most, warm, took time.Duration
	// inferred is false for time that a timer shows.
	inferred, intermittent bool
}

// claims lists the timers and the faults that may have taken some of a request's time.
func (m *model) claims(o *observation, set faultSet) (portions []portion) {
	for _, l := range m.measuredLegs(o) {
		portions = append(portions, portion{leg: l, least: l.measured.least, most: l.measured.most, warm: times(l.measured.most, l.Max/l.most())})
	}
	var remainders []portion
	for _, f := range set {
		if f.mayAdd(o) == 0 {
			continue
		}
		p := portion{leg: f.legs[o], most: f.mayAdd(o), inferred: true, intermittent: f.intermittent}
		p.warm = times(f.high, p.Max) + f.variation()
		switch {
		case f.intermittent:
			portions = append(portions, p)
		case f.steady < o.steady:
			// A quicker request shows how long this fault takes.
			p.least = times(f.high, p.Min)
			portions = append(portions, p)
		default:
			p.least = times(f.low, p.Min)
			remainders = append(remainders, p)
		}
	}
	return append(portions, remainders...)
}

// divide shares a request's time out: first what each component is sure to have taken, and then what it may have.
func (m *model) divide(o *observation, set faultSet) []portion {
	portions := m.claims(o, set)
	var given sum
	give := func(p *portion, upTo time.Duration) {
		if !p.runsInParallel() {
			given.serial -= p.took
		}
		p.took = max(p.took, min(upTo, o.took-given.besides(p.component)))
		given.add(p.component, p.took)
	}
	for i := range portions {
		give(&portions[i], portions[i].least)
	}
	given.serial += m.baselineOf(o)

	// The longest waits that fit go first, so that many small outliers cannot take their place.
	fits := func(p portion) bool {
		return !p.measured.unlikely && p.measured.slow.Low <= o.took+series.Slack(o.took)
	}
	slices.SortStableFunc(portions, func(a, b portion) int {
		return cmp.Or(finding.TrueFirst(fits(a), fits(b)), finding.TrueFirst(a.Min > 0, b.Min > 0), cmp.Compare(b.measured.slow.Low, a.measured.slow.Low))
	})
	for i := range portions {
		p := &portions[i]
		room, shortest := o.took-given.total()+p.took, p.measured.slow.Floor
		if room >= max(shortest-series.Slack(shortest), facts.Noticeable) {
			give(p, p.most)
		}
	}
	return slices.DeleteFunc(portions, func(p portion) bool { return p.took <= 0 })
}

// place tells apart the two things that etcd does.
type place struct {
	stage  stage.ID
	commit bool
}

func placeOf(p portion) place { return place{p.stage, p.part == probeset.Commit} }

func timeIn(portions []portion, where place) time.Duration {
	var took sum
	for _, p := range portions {
		if placeOf(p) == where {
			took.add(p.component, p.took)
		}
	}
	return took.total()
}
