// Package attribution finds the components that a run's delays and errors come from. docs/method.md describes how.
//
// Each probe is an observation: an interval for the sum of the components on its path. The apiserver's timers
// account for what they can. For the rest, a search finds the smallest sets of faults that fit every observation.
package attribution

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Attribute works out where the run's time went.
func Attribute(f *facts.Facts) Shares {
	if !f.Reached {
		return nil
	}
	m := newModel(f, observeTimes(f))
	m.readTimers()
	m.findBaseline()
	explanations := m.explain()
	var shares Shares
	for _, o := range m.observations {
		shares = append(shares, m.verdict(o, explanations[o])...)
	}
	shares = append(shares, m.healthyTimes(shares)...)
	markIndirect(shares)
	return shares
}

// model joins the observations of a run to the components that they pass.
type model struct {
	*facts.Facts
	observations []*observation
	// baseline is what even a cheap request takes, where no fault or timer accounts for that.
	baseline time.Duration
	// legs lists, for each observation, the components on its path.
	legs map[*observation][]*leg
}

// component is one instance of a kind of fault, such as one webhook.
type component struct {
	*faultKind
	name string
	legs map[*observation]*leg
	// steady and intermittent are the longest delays that it could add without contradicting an observation.
	steady, intermittent time.Duration
}

// leg is a component on the path of an observation.
type leg struct {
	*component
	probeset.Passes
	on *observation
	// measured is what the component's timer shows of this request. It has no time if the timer shows none.
	measured measurement
	// timed is true when the timer saw the request, so that it took no longer here than was measured.
	timed bool
}

// most is how often the request may have passed the component.
func (l *leg) most() float64 { return l.Max + l.Cold }

func newModel(f *facts.Facts, observations []*observation) *model {
	m := &model{Facts: f, observations: observations, legs: map[*observation][]*leg{}}
	for i := range faultKinds {
		if kind := &faultKinds[i]; kind.when == nil || kind.when(f) {
			m.addComponents(kind)
		}
	}
	return m
}

func (m *model) addComponents(kind *faultKind) {
	byName := map[string]*component{}
	for _, o := range m.observations {
		passes := o.path[kind.part]
		if passes == (probeset.Passes{}) {
			continue
		}
		for _, name := range kind.hits(m.Facts, o.Attempts) {
			if byName[name] == nil {
				byName[name] = &component{faultKind: kind, name: name, legs: map[*observation]*leg{}}
			}
			l := &leg{component: byName[name], Passes: passes, on: o}
			if kind.callee == webhook && kind.stage == stage.Mutating && m.mayBeReinvoked(name) {
				l.Max *= 2
			}
			byName[name].legs[o] = l
			m.legs[o] = append(m.legs[o], l)
		}
	}
	for _, c := range byName {
		c.setLimits()
	}
}

func (m *model) findBaseline() {
	slowFilters := slices.ContainsFunc(m.observations, func(o *observation) bool {
		measured := slices.ContainsFunc(m.measuredLegs(o), func(l *leg) bool { return l.part.IsFilter() })
		return o.Has(probeset.FiltersOnly) && !o.auxiliary && !o.unrepeatable && (o.atLeast > 0 || measured)
	})
	if cached := m.Find(evidence.ProbeCachedRead); cached != nil && (cached.Took < m.WarnAfter || !slowFilters) {
		m.baseline = cached.Took
	}
}

func (m *model) baselineOf(o *observation) time.Duration {
	if o.Has(probeset.FiltersOnly) || o.Pending || o.unrepeatable {
		return 0
	}
	return m.baseline
}

func (m *model) mayBeReinvoked(name string) bool {
	w := m.Webhook(evidence.Mutating, name)
	return w == nil || w.Reinvoked
}

// setLimits bounds a component by each observation alone.
func (c *component) setLimits() {
	var spread time.Duration
	c.steady, c.intermittent = unbounded, unbounded
	for _, l := range c.legs {
		if l.Min > 0 {
			spread = max(spread, l.on.spread)
			c.steady = min(c.steady, times(l.on.steady, 1/l.Min))
			c.intermittent = min(c.intermittent, times(l.on.intermittent, 1/l.Min))
		}
	}
	c.intermittent = min(c.intermittent, spread)
	if c.stage == stage.Network {
		// A network that stalls at times is noise, which confirming a delay has already ruled out.
		c.intermittent = 0
	}
}

// limit is the longest delay that the component could add in either way.
func (c *component) limit() time.Duration { return max(c.steady, c.intermittent) }

// runsInParallel is true of validating webhooks, of which only the slowest counts.
func (c *component) runsInParallel() bool { return c.stage == stage.Validating && c.callee != plugin }

// sum adds up the time of components.
type sum struct{ serial, parallel time.Duration }

func (s *sum) add(c *component, took time.Duration) {
	if c.runsInParallel() {
		s.parallel = max(s.parallel, took)
	} else {
		s.serial += took
	}
}

func (s sum) total() time.Duration { return s.serial + s.parallel }

// besides is the part of the sum that a further component's time would add to.
func (s sum) besides(c *component) time.Duration {
	if c.runsInParallel() {
		return s.serial
	}
	return s.total()
}
