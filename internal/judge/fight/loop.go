package fight

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A rate is that of the last few seconds. A loop has stopped if it has paused for longer than stoppedAfter.
	rateWindow, stoppedAfter = 5 * time.Second, 2 * time.Second
	// Fewer writes than this are no loop, however quickly they came.
	leastLoopWrites = 8
)

// Rate is how many times a second an object is being written, or 0 if it is in no loop now.
// Where its writes' times, which are to the second, are too coarse, it takes resourceRate: that of all objects of its resource.
func Rate(h evidence.ObjectHistory, resourceRate float64) float64 {
	recent := slices.DeleteFunc(slices.Clone(h.Revisions), func(r evidence.Revision) bool {
		return r.TimeBound != evidence.Earliest && h.ReadAt.Sub(r.Time) > rateWindow
	})
	if len(recent) < leastLoopWrites {
		return 0
	}
	first, last := recent[0], recent[len(recent)-1]
	if first.TimeBound == evidence.Earliest {
		// None recorded a time. Only for an object that was found by its writes during the run are they known to be recent.
		if h.Named {
			return 0
		}
		return resourceRate
	}
	if last.TimeBound == "" && h.ReadAt.Sub(last.Time) > stoppedAfter {
		return 0
	}
	if span := h.ReadAt.Sub(first.Time); span >= stoppedAfter {
		return float64(len(recent)) / span.Seconds()
	}
	// The writes began within these two seconds, so this is the least that they can come to.
	least := float64(len(recent)) / (h.ReadAt.Sub(first.Time) + time.Second).Seconds()
	if h.Named {
		return least
	}
	return max(least, resourceRate)
}

// Churn says what keeps changing in an object that is written in a loop, and what to do about it.
func Churn(h evidence.ObjectHistory) (what string, advice []string) {
	if fights := Ongoing(h.Revisions, h.ReadAt); len(fights) > 0 {
		return fights[0].String(), Finding(h, fights).Evidence
	}
	writers := map[string][]string{}
	for _, r := range h.Revisions {
		for _, c := range r.Changes {
			writers[c.Path] = append(writers[c.Path], Writer(r.Manager))
		}
	}
	if len(writers) == 0 {
		return "no field changes twice", nil
	}
	path := slices.MaxFunc(slices.Sorted(maps.Keys(writers)), func(a, b string) int { return cmp.Compare(len(writers[a]), len(writers[b])) })
	const named = 3
	return path + " keeps being changed by " + text.List(text.Distinct(writers[path]), named),
		[]string{"every watcher gets each change; a controller that writes a new value each time wakes itself"}
}
