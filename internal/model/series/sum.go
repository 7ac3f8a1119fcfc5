package series

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Compare orders series by their labels.
func Compare(a, b evidence.Labels) int {
	return cmp.Or(cmp.Compare(a.Family, b.Family), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Phase, b.Phase),
		cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Outcome, b.Outcome))
}

// Sorted lists series by their labels. It is never nil.
func Sorted(byLabels map[evidence.Labels]evidence.Series) Set {
	all := slices.AppendSeq(make(Set, 0, len(byLabels)), maps.Values(byLabels))
	slices.SortFunc(all, func(a, b evidence.Series) int { return Compare(a.Labels, b.Labels) })
	return all
}

// Sum adds intervals up, series by series. A gauge counts with its highest value.
func Sum(intervals []evidence.Interval) Set {
	totals := map[evidence.Labels]evidence.Series{}
	for _, interval := range intervals {
		for _, s := range interval.Series {
			switch total, seen := totals[s.Labels]; {
			case !seen:
			case families.IsGauge(s.Family):
				s.Value = max(s.Value, total.Value)
			default:
				s.Value, s.Sum, s.Buckets = s.Value+total.Value, s.Sum+total.Sum, AddBuckets(total.Buckets, s.Buckets, 1)
			}
			totals[s.Labels] = s
		}
	}
	return Sorted(totals)
}

// Join lists the series of some intervals together, without adding them up.
func Join(intervals []evidence.Interval) (all Set) {
	for _, interval := range intervals {
		all = append(all, interval.Series...)
	}
	return all
}
