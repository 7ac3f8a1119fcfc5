package attribution

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// fault is a component that is assumed to add a delay between low and high, to every request or to some.
type fault struct {
	*component
	intermittent bool
	// lucky lets an intermittent fault explain probes that were always slow, since those were tried at only a few moments.
	lucky     bool
	low, high time.Duration
}

// faultSet is one explanation of a run.
type faultSet []fault

// rarity adds up that of the faults. Filters that stall at times look like noise, and so count as rare.
func (set faultSet) rarity() (total rarity) {
	for _, f := range set {
		total += f.rarity
		if f.part.IsFilter() && f.intermittent {
			total += rare
		}
	}
	return total
}

const (
	// A search gives up beyond this many faults, or after testing this many sets.
	maxFaults, maxSets = 4, 4000
	// Bounds that still move after this many rounds move by too little to matter.
	maxRounds = 12
)

// interval is what the faults on an observation's path must add up to, once the timers have had their part.
type interval struct{ atLeast, steady, intermittent time.Duration }

// search looks for the smallest sets of faults that fit the observations.
type search struct {
	intervals map[*observation]interval
	suspects  []fault
	// slow are the observations whose lower bounds are to be met.
	slow   []*observation
	tested map[string]bool
}

// explain gives each slow observation the smallest sets of faults that fit the run. One that no set fits has none.
func (m *model) explain() map[*observation][]faultSet {
	s := search{intervals: map[*observation]interval{}}
	var slow []*observation
	for _, o := range m.observations {
		least, most := m.measuredSum(o)
		least, most = least+m.baselineOf(o), most+m.baselineOf(o)
		s.intervals[o] = interval{o.atLeast - most, max(o.steady-least, 0), max(o.intermittent-least, 0)}
		if s.intervals[o].atLeast > 0 && !o.namesAWebhook() {
			slow = append(slow, o)
		}
	}
	s.suspects = m.suspects(slow)

	explanations := map[*observation][]faultSet{}
	for _, o := range slow {
		explanations[o] = s.smallest([]*observation{o})
	}
	// An observation that contradicts the others must not keep those from being explained.
	explicable := slices.DeleteFunc(slow, func(o *observation) bool { return explanations[o] == nil })
	together := s.smallest(explicable)
	if together == nil {
		// Nor must many short delays, as on a busy server, keep the long ones from it.
		explicable = slices.DeleteFunc(explicable, func(o *observation) bool { return o.took < m.SlowAfter })
		together = s.smallest(explicable)
	}
	if together == nil {
		return explanations
	}
	// Luck, or a very rare fault, can make one fault stand in for several. It never rules those out.
	for i := range s.suspects {
		s.suspects[i].lucky = false
	}
	common := s
	common.suspects = slices.DeleteFunc(slices.Clone(s.suspects), func(f fault) bool { return f.rarity == veryRare })
	withoutLuck := common.smallest(explicable)
	if withoutLuck == nil {
		withoutLuck = s.smallest(explicable)
	}
	together = append(together, withoutLuck...)
	for _, o := range m.observations {
		explanations[o] = together
	}
	return explanations
}

// namesAWebhook reports a request whose error says where it waited.
func (o *observation) namesAWebhook() bool { return o.Fault.Webhook && o.Failed() }

// suspects are the faults that a slow observation may have met, and that no other rules out by itself.
// A cold cache makes a suspect only for a request with no answer, which never filled it, and only if another probe was slow there.
func (m *model) suspects(slow []*observation) (faults []fault) {
	var components []*component
	for _, o := range slow {
		for _, l := range m.legs[o] {
			mayHaveMet := l.Max > 0 || o.Pending && l.part.IsFilter() && l.wasSlow(m.SlowAfter)
			if mayHaveMet && !l.timed && l.limit() >= m.WarnAfter/2 && !slices.ContainsFunc(components, l.sameAs) {
				components = append(components, l.component)
			}
		}
	}
	for _, c := range components {
		steady := fault{component: c, low: m.WarnAfter / 2, high: c.steady}
		var alwaysSlow []evidence.Probe
		for o, l := range c.legs {
			if l.timed && l.Min > 0 && l.measured.slow.Count == 0 {
				steady.high = 0
			}
			if o.spread == 0 && l.Min > 0 && slices.Contains(slow, o) {
				alwaysSlow = append(alwaysSlow, o.Tries...)
			}
		}
		// One bad moment delays all the tries that overlap it.
		lucky := !c.part.IsFilter() && probeset.Occasions(alwaysSlow) < probeset.ManyOccasions
		faults = append(faults, steady, fault{component: c, intermittent: true, lucky: lucky, low: steady.low, high: c.intermittent})
	}
	return slices.DeleteFunc(faults, func(f fault) bool { return f.high < f.low })
}

// wasSlow reports whether a request that is sure to have passed the component took at least so long.
func (c *component) wasSlow(atLeast time.Duration) bool {
	for o, l := range c.legs {
		if l.Min > 0 && o.took >= atLeast {
			return true
		}
	}
	return false
}

// sameAs reports components of one kind that the same requests pass. The search cannot tell those apart, so one stands for all.
func (c *component) sameAs(other *component) bool {
	return c.faultKind == other.faultKind && maps.EqualFunc(c.legs, other.legs, func(a, b *leg) bool { return a.timed == b.timed })
}

// smallest returns the sets with the fewest faults that fit, and of those the least rare. It is nil if there is none.
func (s search) smallest(slow []*observation) (found []faultSet) {
	s.slow = slow
	for size := 0; size <= maxFaults && found == nil; size++ {
		s.tested = map[string]bool{}
		if found = s.extend(nil, size); len(s.tested) > maxSets {
			return nil
		}
	}
	if found == nil {
		return nil
	}
	least := slices.MinFunc(found, func(a, b faultSet) int { return int(a.rarity() - b.rarity()) }).rarity()
	return slices.DeleteFunc(found, func(set faultSet) bool { return set.rarity() > least })
}

// extend adds up to room more suspects to the chosen ones. Each must lie on the path of an observation that is still unexplained.
func (s search) extend(chosen []int, room int) (found []faultSet) {
	slices.Sort(chosen)
	key := fmt.Sprint(chosen)
	if s.tested[key] || len(s.tested) > maxSets {
		return nil
	}
	s.tested[key] = true
	set := faultSet{}
	for _, i := range chosen {
		set = append(set, s.suspects[i])
	}
	unexplained := s.fit(set)
	if unexplained == nil {
		return []faultSet{set}
	}
	for i, f := range s.suspects {
		if room > 0 && !slices.Contains(chosen, i) && slices.ContainsFunc(unexplained, func(o *observation) bool { return f.mayAdd(o) > 0 }) {
			found = append(found, s.extend(append(slices.Clone(chosen), i), room-1)...)
		}
	}
	return found
}
