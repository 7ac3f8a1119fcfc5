package series

import (
	"math"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Histogram is the sum of some series.
type Histogram struct {
	Count float64
	// Sum is in seconds.
	Sum float64
	// Buckets are cumulative, and sorted by their bounds.
	Buckets []evidence.Bucket
}

// Histogram adds the series up by bucket bound. A bound that one of them lacks
// is dropped, since that series' count up to it is not known.
func (s Set) Histogram() (h Histogram) {
	started := false
	for _, c := range s {
		if c.Value == 0 {
			continue
		}
		h.Count += c.Value
		h.Sum += c.Sum
		if started {
			h.Buckets = AddBuckets(h.Buckets, c.Buckets, 1)
		} else {
			h.Buckets, started = c.Buckets, true
		}
	}
	return h
}

// AddBuckets is a + factor*b, over the bounds that both have.
func AddBuckets(a, b []evidence.Bucket, factor float64) (sum []evidence.Bucket) {
	for _, bucket := range a {
		if at := slices.IndexFunc(b, func(other evidence.Bucket) bool { return other.UpTo == bucket.UpTo }); at >= 0 {
			sum = append(sum, evidence.Bucket{UpTo: bucket.UpTo, Count: bucket.Count + factor*b[at].Count})
		}
	}
	return sum
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// Mean is 0 without observations.
func (h Histogram) Mean() time.Duration {
	if h.Count == 0 {
		return 0
	}
	return duration(h.Sum / h.Count)
}

// Tail is the observations beyond a bucket. Their mean lies between Low and
// High, which follow from the sum and the bucket bounds; nothing is interpolated.
type Tail struct {
	Count     float64
	Low, High time.Duration
	// Floor is the least that any of them took.
	Floor time.Duration
}

// A count below this is what rounding leaves between two equal buckets.
const negligible = 1e-6

// beyond returns the tail after the first n buckets.
func (h Histogram) beyond(n int) (t Tail) {
	var headLow, headHigh, tailLow, tailHigh, lower, below float64
	for i, bucket := range append(slices.Clone(h.Buckets), evidence.Bucket{UpTo: math.Inf(1), Count: h.Count}) {
		switch inside := bucket.Count - below; {
		case inside < negligible:
		case i < n:
			headLow += inside * lower
			headHigh += inside * bucket.UpTo
		default:
			if t.Count == 0 {
				t.Floor = duration(lower)
			}
			t.Count += inside
			tailLow += inside * lower
			tailHigh += inside * bucket.UpTo
		}
		lower, below = bucket.UpTo, bucket.Count
	}
	if t.Count > 0 {
		t.Low = duration(max(tailLow, h.Sum-headHigh) / t.Count)
		t.High = max(duration(min(tailHigh, h.Sum-headLow)/t.Count), t.Low)
	}
	return t
}

// From returns the tail after the last bucket that ends by threshold.
func (h Histogram) From(threshold time.Duration) Tail { return h.beyond(h.bucketsWithin(threshold)) }

func (h Histogram) bucketsWithin(threshold time.Duration) (n int) {
	for n < len(h.Buckets) && duration(h.Buckets[n].UpTo) <= threshold {
		n++
	}
	return n
}

// Over returns the longest tail whose mean is certain to reach threshold.
func (h Histogram) Over(threshold time.Duration) Tail {
	n := h.bucketsWithin(threshold)
	if t := h.beyond(n); t.Low >= threshold {
		return t
	}
	if n == len(h.Buckets) {
		return Tail{}
	}
	return h.beyond(n + 1)
}

// Slack is how much two measurements of one delay may differ: a quarter.
func Slack(took time.Duration) time.Duration { return took / 4 }

// Fit is the tail's share of a request that has budget left to explain, or 0 if the tail is too slow to be part of it.
func (t Tail) Fit(budget time.Duration) time.Duration {
	if t.Count == 0 || t.Low > budget+Slack(budget) {
		return 0
	}
	return min(max(budget, t.Low), t.High)
}

// Bound is the least bucket bound within which the given share of the observations lie, or 0 if none is.
func (h Histogram) Bound(share float64) time.Duration {
	for _, bucket := range h.Buckets {
		if bucket.Count >= share*h.Count {
			return duration(bucket.UpTo)
		}
	}
	return 0
}
