package revision

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// LoopingRate is the changes a second from which a resource may well have an object in a loop.
const LoopingRate = 10

// A canary is created, patched and deleted.
const canaryWrites = 3

// ChangeRates is how many times a second others changed the objects of each resource, during --window or else during the probes.
// One apiserver's watch cache counts what was written through any of them, and no write that changed nothing.
func ChangeRates(run *evidence.Run) map[string]float64 {
	rates := map[string]float64{}
	if run.Metrics == nil {
		return rates
	}
	intervals, ours := run.Metrics.Window, map[string]float64{}
	if len(intervals) == 0 {
		intervals = run.Metrics.Probing
		for _, canary := range run.Canaries {
			ours[canary.Resource] += canaryWrites
		}
	}
	if len(intervals) == 0 {
		return rates
	}
	for _, counted := range intervals[0].Series {
		if counted.Family == evidence.CachedChanges {
			rates[counted.Resource] = max(counted.Value-ours[counted.Resource], 0) / max(intervals[0].Elapsed, time.Millisecond).Seconds()
		}
	}
	return rates
}
