package episode

import (
	"cmp"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// WorthZooming lists the parts of a history to read again in shorter steps, the most important first:
// the faults, then the steps that may hide one, then the warnings.
func WorthZooming(history *evidence.History) []Span {
	var faults, warnings []Span
	for _, e := range Find(history) {
		switch {
		case e.BeganEarlier && e.Lasts:
			// It has no start or end to find.
		case e.Finding.IsFault():
			faults = append(faults, e.Span)
		default:
			warnings = append(warnings, e.Span)
		}
	}
	return slices.Concat(faults, outliers(history), warnings)
}

// A step is an outlier when it has this many times the bad observations of the median step. The largest few are kept.
const outlierFactor, mostOutliers = 4, 6

// outliers are the steps that may hide an episode, the likeliest first: a bad minute is too small a share of two good hours.
func outliers(history *evidence.History) (spans []Span) {
	type step struct {
		Span
		bad float64
	}
	var steps []step
	slowAfter := cmp.Or(history.Settings.SlowAfter, evidence.DefaultSlowAfter)
	for _, interval := range history.Intervals {
		steps = append(steps, step{SpanOf(interval), series.Set(interval.Series).BadObservations(slowAfter)})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(b.bad, a.bad) })
	for _, s := range steps {
		if s.bad < tries.MinBad || s.bad < outlierFactor*steps[len(steps)/2].bad || len(spans) == mostOutliers {
			break
		}
		// Each apiserver has a step at about this time.
		if !slices.ContainsFunc(spans, func(kept Span) bool { return kept.Overlap(s.Span) > s.Length()/2 }) {
			spans = append(spans, s.Span)
		}
	}
	return spans
}
