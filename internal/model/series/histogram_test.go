package series

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var bounds = []float64{.005, .025, .1, .5, 1, 2.5}

func observed(bounds []float64, seconds ...float64) (s evidence.Series) {
	for _, bound := range bounds {
		s.Buckets = append(s.Buckets, evidence.Bucket{UpTo: bound})
	}
	for _, x := range seconds {
		s.Value++
		s.Sum += x
		for i, bound := range bounds {
			if x <= bound {
				s.Buckets[i].Count++
			}
		}
	}
	return s
}

func TestATailsBoundsHoldItsTrueMean(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var all, slow []float64
		for range 1 + random.IntN(50) {
			x := random.ExpFloat64() * []float64{.003, .2, 4}[random.IntN(3)]
			all = append(all, x)
			if x > .1 {
				slow = append(slow, x)
			}
		}
		got := Set{observed(bounds, all...)}.Histogram().From(100 * time.Millisecond)
		want := Set{observed(bounds, slow...)}.Histogram().Mean()
		if got.Count != float64(len(slow)) || got.Low > want+time.Microsecond || got.High < want-time.Microsecond {
			t.Fatalf("%v: %+v does not hold %v", all, got, want)
		}
	}
}

func TestBucketsMergeByBound(t *testing.T) {
	thinned := observed([]float64{.025, 1}, .01, 2)
	tail := Set{observed(bounds, .01, .7, 2), thinned}.Histogram().From(time.Second)
	if tail.Count != 2 || tail.Floor != time.Second {
		t.Errorf("%+v", tail)
	}
}

func TestCountsMayBeFractional(t *testing.T) {
	extrapolated := evidence.Series{Value: .6, Sum: 1.2, Buckets: []evidence.Bucket{{UpTo: 1}}}
	h := Set{extrapolated}.Histogram()
	if h.Mean() != 2*time.Second || h.Over(time.Second).Count != .6 {
		t.Errorf("%+v", h)
	}
}
