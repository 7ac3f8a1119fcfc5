package series

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Compare orders series by their labels.
func Compare(a, b evidence.Labels) int {
	return cmp.Or(cmp.Compare(a.Family, b.Family), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Phase, b.Phase),
		cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Outcome, b.Outcome))
}

// Sum adds intervals up, series by series.
func Sum(intervals []evidence.Interval) Set {
	totals := map[evidence.Labels]evidence.Series{}
	for _, interval := range intervals {
		for _, s := range interval.Series {
			switch total, seen := totals[s.Labels]; {
			case !seen:
			default:
				s.Value, s.Sum, s.Buckets = s.Value+total.Value, s.Sum+total.Sum, AddBuckets(total.Buckets, s.Buckets, 1)
			}
			totals[s.Labels] = s
		}
	}
	return slices.SortedFunc(maps.Values(totals), func(a, b evidence.Series) int { return Compare(a.Labels, b.Labels) })
}
