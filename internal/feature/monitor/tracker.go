package monitor

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// tracker turns the results of each cycle into changes. It is pure.
type tracker map[finding.Subject]*track

// wantsFullRun reports whether a cycle's first run shows a change that a full run must confirm.
func (tr tracker) wantsFullRun(first result) bool {
	for key, f := range first.findings {
		switch t := cmp.Or(tr[key], &track{}); {
		case t.announced != nil:
			if !first.full && t.differs(f) {
				return true
			}
		case isFault(f), reportable(f) && f.Hazard, reportable(f) && !first.full && t.sampleAt(t.age).reportableRuns > 0:
			return true
		}
	}
	if first.full {
		return false
	}
	for key, t := range tr {
		switch _, seen := first.findings[key]; {
		case seen:
		case t.announced == nil:
			// Some findings show only in a full run, so only another can confirm them.
			if before := t.sampleAt(t.age); before.full && before.reportableRuns > 0 {
				return true
			}
		case t.announced.Hazard:
			if t.quiet() > 0 {
				return true
			}
		case t.quiet()+debounce >= t.hold():
			return true
		}
	}
	return false
}

// clone lets a cycle be observed on trial.
func (tr tracker) clone() tracker {
	cloned := tracker{}
	for key, t := range tr {
		copied := *t
		copied.samples, copied.ends = slices.Clone(t.samples), slices.Clone(t.ends)
		cloned[key] = &copied
	}
	return cloned
}

// hasNewFault reports a result with a fault that has not been announced.
func (tr tracker) hasNewFault(r result) bool {
	for key, f := range r.findings {
		if isFault(f) && !tr.announces(key) {
			return true
		}
	}
	return false
}

func (tr tracker) announces(key finding.Subject) bool {
	return tr[key] != nil && tr[key].announced != nil
}

// observations merges the one or two results of a cycle.
func observations(results []result) map[finding.Subject]observation {
	seen, last := map[finding.Subject]observation{}, results[len(results)-1]
	for _, r := range results {
		superseded := !r.full && last.full && last.supersedes(r)
		for key, f := range r.findings {
			s := seen[key]
			_, again := last.findings[key]
			counts := reportable(f) && (again || !superseded)
			if counts || s.reportableRuns == 0 {
				s.finding, s.run, s.full = f, r.run, r.full
			}
			if counts {
				s.reportableRuns++
			}
			if counts && isFault(f) {
				s.faultRuns++
			}
			seen[key] = s
		}
	}
	return seen
}

// observe takes the results of a cycle, and that of the window, which may be zero.
func (tr tracker) observe(now time.Time, results []result, cumulative result) (changes []Change) {
	seen, last := observations(results), results[len(results)-1]
	for key := range seen {
		tr[key] = cmp.Or(tr[key], &track{})
	}
	maps.DeleteFunc(cumulative.findings, func(_ finding.Subject, f diagnose.Finding) bool { return !isFault(f) })
	for key := range cumulative.findings {
		tr[key] = cmp.Or(tr[key], &track{})
	}
	for key, t := range tr {
		s, observed := seen[key]
		summed, inWindow := cumulative.findings[key]
		if t.announced != nil && t.webhook != nil && last.lacksWebhook(t.announced.Culprit) {
			changes = append(changes, Change{Step: Ended, Since: t.since, Finding: *t.announced})
			t.end()
			continue
		}
		if !observed && t.announced != nil && (compare.StoppedBefore(last.report, t.announced.Stage) || t.announced.Hazard && !last.full) {
			continue
		}
		t.advance()
		if observed || inWindow && t.cumulative {
			t.note(s)
		}
		switch {
		case t.announced == nil && observed && t.confirms(s) && (isFault(s.finding) || !inWindow):
			t.begin(s.finding, now)
			changes = append(changes, Change{Step: Began, Since: now, Finding: s.finding, Run: s.run})
		case t.announced == nil && inWindow:
			t.begin(summed, now)
			t.scatteredInWindow = scattered(cumulative.run)
			if t.cumulative = len(t.samples) < debounce; t.cumulative && !observed {
				t.note(s)
			}
			changes = append(changes, Change{Step: Began, Since: now, Finding: summed, Run: cumulative.run})
		case t.announced == nil:
			if len(t.samples) == 0 && len(t.ends) == 0 {
				delete(tr, key)
			}
		case s.reportableRuns > 0 && t.changes(s.finding):
			changes = append(changes, Change{Step: Changed, Since: t.since, Finding: s.finding, Run: s.run})
		case t.quiet() >= t.hold():
			changes = append(changes, Change{Step: Ended, Since: t.since, Finding: *t.announced})
			t.end()
		}
		if t.announced != nil {
			t.noteWebhook(last)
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
