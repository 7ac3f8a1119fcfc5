package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// series is a selection of metrics.
type series []evidence.Series

func (s series) where(keep func(evidence.Series) bool) (kept series) {
	for _, candidate := range s {
		if keep(candidate) {
			kept = append(kept, candidate)
		}
	}
	return kept
}

func (s series) of(family evidence.Family) series {
	return s.where(func(c evidence.Series) bool { return c.Family == family })
}

func (s series) named(name string) series {
	return s.where(func(c evidence.Series) bool { return c.Name == name })
}

func (s series) in(phase evidence.Phase) series {
	return s.where(func(c evidence.Series) bool { return c.Phase == phase })
}

func (s series) doing(operations ...string) series {
	return s.where(func(c evidence.Series) bool { return slices.Contains(operations, c.Operation) })
}

func (s series) ending(outcomes ...string) series {
	return s.where(func(c evidence.Series) bool { return slices.Contains(outcomes, c.Outcome) })
}

func (s series) notEnding(outcome string) series {
	return s.where(func(c evidence.Series) bool { return c.Outcome != outcome })
}

func (s series) about(resource string) series {
	return s.where(func(c evidence.Series) bool { return c.Resource == resource })
}

func (s series) count() int {
	total := 0.0
	for _, c := range s {
		total += c.Value
	}
	return int(total)
}

// keys lists the values of one label, the most counted first.
func (s series) keys(label func(evidence.Series) string) []string {
	counts := map[string]float64{}
	var keys []string
	for _, c := range s {
		if _, seen := counts[label(c)]; !seen {
			keys = append(keys, label(c))
		}
		counts[label(c)] += c.Value
	}
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	return keys
}

func (s series) names() []string { return s.keys(func(c evidence.Series) string { return c.Name }) }
func (s series) resources() []string {
	return s.keys(func(c evidence.Series) string { return c.Resource })
}
func (s series) operations() []string {
	return s.keys(func(c evidence.Series) string { return c.Operation })
}
func (s series) outcomes() []string {
	return s.keys(func(c evidence.Series) string { return c.Outcome })
}

// histogram is the sum of series with the same buckets.
type histogram struct {
	count, sum float64
	buckets    []evidence.Bucket
}

func (s series) histogram() (h histogram) {
	for _, c := range s {
		h.count, h.sum = h.count+c.Value, h.sum+c.Sum
		for i, bucket := range c.Buckets {
			if i == len(h.buckets) {
				h.buckets = append(h.buckets, evidence.Bucket{UpTo: bucket.UpTo})
			}
			h.buckets[i].Count += bucket.Count
		}
	}
	return h
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func (h histogram) mean() time.Duration { return duration(h.sum / max(h.count, 1)) }

// tail is the observations beyond a bucket. Their mean lies between low and
// high, which follow from the sum and the bucket bounds; nothing is interpolated.
type tail struct {
	count     int
	low, high time.Duration
	// floor is the least that any of them took.
	floor time.Duration
}

// beyond returns the tail after the first n buckets.
func (h histogram) beyond(n int) (t tail) {
	var headLow, headHigh, tailLow, tailHigh, lower, below float64
	for i, bucket := range append(slices.Clone(h.buckets), evidence.Bucket{UpTo: math.Inf(1), Count: h.count}) {
		switch inside := bucket.Count - below; {
		case inside <= 0:
		case i < n:
			headLow, headHigh = headLow+inside*lower, headHigh+inside*bucket.UpTo
		default:
			if t.count == 0 {
				t.floor = duration(lower)
			}
			t.count += int(inside)
			tailLow, tailHigh = tailLow+inside*lower, tailHigh+inside*bucket.UpTo
		}
		lower, below = bucket.UpTo, bucket.Count
	}
	if t.count > 0 {
		t.low = duration(max(tailLow, h.sum-headHigh) / float64(t.count))
		t.high = max(duration(min(tailHigh, h.sum-headLow)/float64(t.count)), t.low)
	}
	return t
}

// from returns the tail after the last bucket that ends by threshold.
func (h histogram) from(threshold time.Duration) tail { return h.beyond(h.bucketsWithin(threshold)) }

func (h histogram) bucketsWithin(threshold time.Duration) (n int) {
	for n < len(h.buckets) && duration(h.buckets[n].UpTo) <= threshold {
		n++
	}
	return n
}

// over returns the longest tail whose mean is certain to reach threshold.
func (h histogram) over(threshold time.Duration) tail {
	n := h.bucketsWithin(threshold)
	if t := h.beyond(n); t.low >= threshold {
		return t
	}
	if n == len(h.buckets) {
		return tail{}
	}
	return h.beyond(n + 1)
}

// fit is the tail's share of a request that has budget left to explain, or 0 if the tail is too slow to be part of it.
func (t tail) fit(budget time.Duration) time.Duration {
	if t.count == 0 || t.low > budget+budget/4 {
		return 0
	}
	return min(max(budget, t.low), t.high)
}

// bound is the least bucket bound within which the given share of the observations lie, or 0 if none is.
func (h histogram) bound(share float64) time.Duration {
	for _, bucket := range h.buckets {
		if bucket.Count >= share*h.count {
			return duration(bucket.UpTo)
		}
	}
	return 0
}
