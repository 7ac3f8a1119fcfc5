package attribution

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// verdict blames a stage for the time that every explanation gives it. The stages of the other time are candidates.
func (m *model) verdict(o *observation, explanations []faultSet) (shares Shares) {
	if o.auxiliary {
		return nil
	}
	if o.namesAWebhook() {
		return Shares{m.namedByError(o, explanations)}
	}
	if explanations == nil {
		explanations = []faultSet{nil}
	}
	var divisions [][]portion
	for _, set := range explanations {
		divisions = append(divisions, m.divide(o, set))
	}
	sure, left := map[place]time.Duration{}, o.took-m.baselineOf(o)
	for _, p := range divisions[0] {
		where := placeOf(p)
		if _, done := sure[where]; done {
			continue
		}
		sure[where] = unbounded
		for _, portions := range divisions {
			sure[where] = min(sure[where], timeIn(portions, where))
		}
		if p.inferred && p.rarity == veryRare {
			// Nothing points at such a fault but that all else seems clear.
			sure[where] = 0
		}
		if sure[where] > 0 {
			shares = append(shares, m.placed(o, where, sure[where], divisions[0]))
			left -= sure[where]
		}
	}
	if disputed := m.disputed(o, divisions, sure); disputed.Took > 0 {
		shares = append(shares, disputed)
		left -= disputed.Took
	}
	if left >= max(m.SlowAfter, tolerance(m.Facts, o.took)) && o.Kind != evidence.ProbeControl && !slowByNature(m.Facts, o.Attempts) {
		shares = append(shares, m.unexplained(o, left))
	}
	return shares
}

// placed is the share of a stage that every explanation blames.
func (m *model) placed(o *observation, where place, took time.Duration, portions []portion) Share {
	portions = facts.Where(portions, func(p portion) bool { return placeOf(p) == where })
	slices.SortStableFunc(portions, func(a, b portion) int { return cmp.Compare(b.took, a.took) })
	largest := portions[0]
	s := Share{Stage: where.stage, Commit: where.commit, Took: took, Probe: o.Attempts, Basis: finding.FromMetrics, passes: largest.Passes}
	var warm sum
	for _, p := range portions {
		warm.add(p.component, p.warm)
	}
	s.Took = min(took, warm.total())
	s.cold = took - s.Took
	s.indirect = s.Took >= m.WarnAfter && !m.shows(o, largest)
	if largest.inferred {
		s.Basis, s.Reasoning = finding.Inferred, m.contrast(o, took, where.stage)
	} else if largest.callee == 0 {
		s.Reasoning = measuredReason(largest)
	}
	if where.stage != stage.Mutating && where.stage != stage.Validating {
		return s
	}
	for _, p := range portions {
		call := Call{Name: p.name, Plugin: p.callee == plugin, Took: min(p.took, took)}
		if p.inferred {
			call.Suspects = m.suspectWebhooks(o, p.stage, p.took)
			call.Name, call.Plugin = cmp.Or(call.Suspects...), false
		} else {
			call.Twice = p.Max > 1 && p.measured.slow.Count > 0 && p.took > p.measured.slow.High+p.measured.slow.Low/2
		}
		s.Calls = append(s.Calls, call)
	}
	return s
}

// shows reports whether a probe is evidence of a component's delay, and did not just meet one that others show.
func (m *model) shows(o *observation, p portion) bool {
	confirmed := o.atLeast > 0
	switch {
	case p.inferred && p.part == probeset.NewDecision && len(o.Tries) == 1 && p.Min > 0:
		// Other probes met this fault through cold caches, and they stand in for a repeat.
		return !p.intermittent
	case p.inferred:
		return confirmed && p.part != probeset.Stall && (!p.intermittent || p.Min > 0)
	case p.callee != 0:
		return confirmed || p.least > 0 || p.took >= m.SlowAfter
	case o.Has(probeset.Baseline | probeset.Stores):
		// The timer stands in for a repeat.
		return p.Min > 0
	default:
		return confirmed && Mostly(p.took, o.took)
	}
}

// suspectWebhooks are the matching ones that neither a quick probe nor a timer has cleared. One whose timeout is the delay comes first.
func (m *model) suspectWebhooks(o *observation, id stage.ID, took time.Duration) (names []string) {
	for _, l := range m.legs[o] {
		if l.stage == id && l.callee == webhook && !l.timed && Mostly(l.limit(), took) && facts.Meets(o.Probe, facts.PhaseOfStage(id), l.name) {
			names = append(names, l.name)
		}
	}
	timedOut := func(name string) bool { return TimedOut(m.Webhook(facts.PhaseOfStage(id), name), took) }
	slices.SortStableFunc(names, func(a, b string) int { return finding.TrueFirst(timedOut(a), timedOut(b)) })
	return names
}

// namedByError gives a webhook the time of the request that it failed, less that of the filters.
func (m *model) namedByError(o *observation, explanations []faultSet) Share {
	took := o.took
	if len(explanations) > 0 {
		for _, p := range m.divide(o, explanations[0]) {
			if p.part.IsFilter() {
				took -= p.took
			}
		}
	}
	return Share{Stage: m.StoppedAt(o.Attempts), Took: took, Basis: finding.FromProbe, Probe: o.Attempts, Calls: []Call{{Name: o.Fault.Culprit, Took: took}}}
}

// disputed is the time that the explanations give to different stages. A usual fault is likelier than a very rare one, and a steady one than an intermittent one.
func (m *model) disputed(o *observation, divisions [][]portion, sure map[place]time.Duration) (s Share) {
	var rivals []portion
	for _, portions := range divisions {
		var took time.Duration
		counted := map[place]bool{}
		for _, p := range portions {
			where := placeOf(p)
			if more := timeIn(portions, where) - sure[where]; more >= m.WarnAfter && !counted[where] {
				rivals, took, counted[where] = append(rivals, p), took+more, true
			}
		}
		s.Took = max(s.Took, took)
	}
	slices.SortStableFunc(rivals, func(a, b portion) int {
		return cmp.Or(
			finding.TrueFirst(a.rarity < veryRare, b.rarity < veryRare),
			finding.TrueFirst(!a.intermittent, !b.intermittent),
			cmp.Compare(slices.Index(m.legs[o], a.leg), slices.Index(m.legs[o], b.leg)))
	})
	for _, p := range rivals {
		s.Stages = append(s.Stages, p.stage)
	}
	s.Stages = text.Distinct(s.Stages)
	switch {
	case len(s.Stages) == 0:
		return Share{}
	case len(s.Stages) == 1 && rivals[0].rarity < veryRare:
		// The explanations differ only in what the stage did, or in how much of the time it took.
		return m.placed(o, placeOf(rivals[0]), s.Took, rivals[:1])
	case len(s.Stages) == 1:
		s.Stages = atLeastTwo(append(s.Stages, m.uncleared(o, s.Took, true)...))
	}
	// Among stages that every explanation blames, only the amounts are in doubt.
	s.indirect = o.atLeast == 0 || !slices.ContainsFunc(rivals, func(p portion) bool { return sure[placeOf(p)] < m.WarnAfter })
	s.Stage, s.Basis, s.Probe, s.Once = s.Stages[0], finding.Inferred, o.Attempts, o.unrepeatable
	s.Reasoning, s.passes = m.contrast(o, s.Took, ""), rivals[0].Passes
	return s
}

// unexplained is a long delay that no fault accounts for: one that may have been a stall, or that contradicts the other probes.
func (m *model) unexplained(o *observation, took time.Duration) Share {
	s := Share{Took: took, Basis: finding.Inferred, Probe: o.Attempts, Reasoning: "no set of faults fits both this and the other probes"}
	if o.atLeast == 0 {
		s.Reasoning = "no repeat could tell this from a stall on the way to the server"
		s.Once = !o.Confirmed || !o.Pending && (m.Controls.Gateway || m.Controls.Noisy())
	}
	s.Stages = m.uncleared(o, took, s.Once)
	if s.Once {
		// A stall is no finding where nothing else could have been slow, or where a repeat was quick.
		s.indirect = len(s.Stages) == 0 || o.Affected == 0 && o.spread > 0
		s.Stages = append([]stage.ID{stage.Network}, s.Stages...)
	}
	s.Stages = atLeastTwo(s.Stages)
	s.Stage = s.Stages[0]
	return s
}

// uncleared are the stages on a path that no single observation clears of a delay. behindFilters leaves out what every request passes.
func (m *model) uncleared(o *observation, took time.Duration, behindFilters bool) (stages []stage.ID) {
	for _, l := range m.legs[o] {
		possible := !l.timed && l.rarity < veryRare && Mostly(times(l.limit(), l.Max), took)
		if possible && (!behindFilters || probeset.Filters[l.part].Min == 0) {
			stages = append(stages, l.stage)
		}
	}
	return stages
}

// atLeastTwo keeps unattributed time from reading as blame, by adding the stages that no timer sees whole.
func atLeastTwo(stages []stage.ID) []stage.ID {
	if stages = text.Distinct(stages); len(stages) >= 2 {
		return stages
	}
	return text.Distinct(append(stages, stage.Network, stage.Audit))
}
