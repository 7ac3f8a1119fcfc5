package diagnose

import (
	"math"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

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
