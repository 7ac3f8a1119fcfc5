package finding

import (
	"cmp"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Rank puts the cause first, marks symptoms, and reports each fault once.
// The order in which the checks ran makes no difference.
func Rank(findings []Finding) (ranked []Finding) {
	for _, f := range Sorted(findings) {
		if !slices.ContainsFunc(ranked, f.repeats) {
			ranked = append(ranked, f)
		}
	}
	for i, f := range ranked {
		if at := slices.IndexFunc(ranked, f.follows); at >= 0 {
			ranked[i].SymptomOf = ranked[at].ID
		}
	}
	slices.SortStableFunc(ranked, func(a, b Finding) int {
		return cmp.Or(faultsFirst(a, b), TrueFirst(a.SymptomOf == "", b.SymptomOf == ""))
	})
	return ranked
}

// repeats reports whether f only says again what kept says. A failure is never lost behind slowness.
func (f Finding) repeats(kept Finding) bool {
	switch {
	case f.Danger || kept.Danger:
		return false
	case kept.Stage != f.Stage || kept.Culprit != f.Culprit || !slices.Equal(kept.Suspects, f.Suspects) || !slices.Equal(kept.Stages, f.Stages) || Worse(f.Status, kept.Status):
		return false
	case kept.Impact == Advises || f.Impact == Advises:
		return kept.Summary == f.Summary
	case f.Failed && kept.Status != Fail:
		return false
	case f.ID == kept.ID || f.Status == Warn || f.Status == kept.Status && !kept.Ignored:
		return true
	default:
		return f.ExplainedBy(kept)
	}
}

// ExplainedBy reports whether other accounts for every probe that f does.
func (f Finding) ExplainedBy(other Finding) bool {
	return !slices.ContainsFunc(f.Explains, func(p probeset.Purpose) bool { return !slices.Contains(other.Explains, p) })
}

// HasSymptomAmong reports whether one of the findings names f as its origin.
func (f Finding) HasSymptomAmong(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(other Finding) bool { return other.namesAsOrigin(f) })
}

func (f Finding) namesAsOrigin(origin Finding) bool {
	return f.CausedBy != nil && origin.ID != f.ID && f.CausedBy(origin)
}

// follows reports whether f is a symptom of another finding of the same run.
func (f Finding) follows(origin Finding) bool {
	if origin.IsFault() && f.namesAsOrigin(origin) {
		return true
	}
	// An origin off the path explains nothing on it.
	if !origin.IsFault() || origin.Impact > Slows && f.Impact <= Slows {
		return false
	}
	return origin.CanCause(f, f.Follows)
}

// CanCause reports whether there is a path from f to an effect, given the stages whose faults set that effect off.
func (f Finding) CanCause(effect Finding, upstream []stage.ID) bool {
	if f.Causes != nil {
		return f.Causes(effect)
	}
	samePlace := f.Stage == effect.Stage && !effect.Unplaced()
	return f.Status != Warn && !f.Unplaced() && !samePlace && slices.Contains(upstream, f.Stage)
}

// SparesMostRequests reports a fault such as a dead APIService, or lost audit events.
func (f Finding) SparesMostRequests() bool {
	return f.Impact >= Degrades || f.Stage == stage.Aggregation && !f.Unplaced()
}

// WorstFirst orders the findings of different times, where no probe says which of them was on the path.
func WorstFirst(a, b Finding) int {
	return cmp.Or(
		faultsFirst(a, b),
		TrueFirst(!a.SparesMostRequests(), !b.SparesMostRequests()),
		TrueFirst(a.Status == Fail, b.Status == Fail),
		// What stops every request comes before what stops some.
		TrueFirst(a.Impact <= Blocks, b.Impact <= Blocks),
	)
}

// faultsFirst puts warnings after faults, and what is ignored last.
func faultsFirst(a, b Finding) int {
	return cmp.Or(TrueFirst(!a.Ignored, !b.Ignored), TrueFirst(a.IsFault(), b.IsFault()))
}

// Sorted returns the findings with the greatest impact first.
func Sorted(findings []Finding) []Finding {
	return slices.SortedStableFunc(slices.Values(findings), compare)
}

var surestFirst = []Basis{FromProbe, FromMetrics, FromConfig, Inferred}

func compare(a, b Finding) int {
	order := cmp.Or(TrueFirst(a.Danger, b.Danger), TrueFirst(a.Status != Warn, b.Status != Warn), cmp.Compare(a.Impact, b.Impact), cmp.Compare(a.Place, b.Place))
	if order == 0 && (a.Impact == Slows || a.Impact == SlowsOthers) {
		order = cmp.Compare(b.Took, a.Took)
	}
	return cmp.Or(
		order,
		// A failure that also costs time, such as a webhook failing open, says more than the time.
		TrueFirst(a.Status == Fail, b.Status == Fail),
		TrueFirst(!a.Unplaced(), !b.Unplaced()),
		cmp.Compare(a.Stage.Position(), b.Stage.Position()),
		cmp.Compare(slices.Index(surestFirst, a.Basis), slices.Index(surestFirst, b.Basis)),
		TrueFirst(a.explainsASample(), b.explainsASample()),
		cmp.Compare(len(b.Explains), len(a.Explains)),
		cmp.Compare(a.ID, b.ID),
	)
}

// explainsASample breaks a tie, since the samples stand for everyday writes.
func (f Finding) explainsASample() bool {
	return slices.ContainsFunc(f.Explains, func(p probeset.Purpose) bool { return probeset.Has(p.Kind, probeset.Sample) })
}

// TrueFirst orders two values by a property.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
