package monitor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// tracker turns the looks of each cycle into changes. It is pure.
type tracker map[subject]*track

// wantsFullLook reports whether a cycle's first look leaves a doubt that a full one would settle.
func (tr tracker) wantsFullLook(first look) bool {
	for about, f := range first.findings {
		switch t := cmp.Or(tr[about], &track{}); {
		case t.announced != nil:
			if !first.full && t.differs(f) {
				return true
			}
		case isFault(f), firm(f) && f.Hazard, firm(f) && !first.full && t.markAt(t.age).firmLooks > 0:
			return true
		}
	}
	if first.full {
		return false
	}
	for about, t := range tr {
		switch _, seen := first.findings[about]; {
		case seen:
		case t.announced == nil:
			// Some findings show only in a full run, so only another can confirm them.
			if before := t.markAt(t.age); before.full && before.firmLooks > 0 {
				return true
			}
		case t.announced.Hazard:
			if t.quiet() > 0 {
				return true
			}
		case t.quiet()+agreeing >= t.hold():
			return true
		}
	}
	return false
}

// hasNewFault reports a look with a fault that has not been announced.
func (tr tracker) hasNewFault(l look) bool {
	for about, f := range l.findings {
		if isFault(f) && !tr.announces(about) {
			return true
		}
	}
	return false
}

func (tr tracker) announces(about subject) bool {
	return tr[about] != nil && tr[about].announced != nil
}

// sightings sums up one or two looks.
func sightings(looks []look) map[subject]sighting {
	seen, last := map[subject]sighting{}, looks[len(looks)-1]
	for _, l := range looks {
		superseded := !l.full && last.full && last.supersedes(l)
		for about, f := range l.findings {
			s := seen[about]
			_, again := last.findings[about]
			counts := firm(f) && (again || !superseded)
			if counts || s.firmLooks == 0 {
				s.finding, s.run, s.full = f, l.run, l.full
			}
			if counts {
				s.firmLooks++
			}
			if counts && isFault(f) {
				s.faultLooks++
			}
			seen[about] = s
		}
	}
	return seen
}

// observe takes the looks of a cycle, and the look at the evidence of many cycles, which may be the zero look.
func (tr tracker) observe(now time.Time, looks []look, cumulative look) (changes []Change) {
	seen, last := sightings(looks), looks[len(looks)-1]
	for about := range seen {
		tr[about] = cmp.Or(tr[about], &track{})
	}
	maps.DeleteFunc(cumulative.findings, func(_ subject, f diagnose.Finding) bool { return !isFault(f) })
	for about := range cumulative.findings {
		tr[about] = cmp.Or(tr[about], &track{})
	}
	for about, t := range tr {
		s, sighted := seen[about]
		summed, addsUp := cumulative.findings[about]
		if !sighted && t.announced != nil && (compare.StoppedBefore(last.report, t.announced.Stage) || t.announced.Hazard && !last.full) {
			continue
		}
		t.growOlder()
		if sighted || addsUp && t.cumulative {
			t.note(s)
		}
		switch {
		case t.announced == nil && sighted && t.confirms(s) && (isFault(s.finding) || !addsUp):
			t.begin(s.finding, now)
			changes = append(changes, Change{Step: Began, Since: now, Finding: s.finding, Run: s.run})
		case t.announced == nil && addsUp:
			t.begin(summed, now)
			if t.cumulative = len(t.marks) < agreeing; t.cumulative && !sighted {
				t.note(s)
			}
			changes = append(changes, Change{Step: Began, Since: now, Finding: summed, Run: cumulative.run})
		case t.announced == nil:
			if len(t.marks) == 0 && len(t.ends) == 0 {
				delete(tr, about)
			}
		case s.firmLooks > 0 && t.changes(s.finding):
			changes = append(changes, Change{Step: Changed, Since: t.since, Finding: s.finding, Run: s.run})
		case t.quiet() >= t.hold():
			changes = append(changes, Change{Step: Ended, Since: t.since, Finding: *t.announced})
			t.end()
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Or(cmp.Compare(b.Step, a.Step), worstFirst(a.Finding, b.Finding)) })
	return changes
}

// findings are those that have begun and not ended.
func (tr tracker) findings() (announced []diagnose.Finding) {
	for _, t := range tr {
		if t.announced != nil {
			announced = append(announced, *t.announced)
		}
	}
	slices.SortFunc(announced, worstFirst)
	return announced
}

func worstFirst(a, b diagnose.Finding) int {
	return cmp.Or(
		cmp.Compare(b.Status.Urgency(), a.Status.Urgency()),
		cmp.Compare(a.Stage.Position(), b.Stage.Position()), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Culprit, b.Culprit),
	)
}
