package monitor

import (
	"maps"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// This many probes are still quick to judge.
const maxWindowProbes = 800

// window is a sliding window over the evidence of recent runs. Judged as one run, it shows faults too rare for any single one.
type window struct {
	runs []windowEntry
	// latest supplies the configuration and the lookups.
	latest *evidence.Run
}

// windowEntry is the part of a run that accumulates.
type windowEntry struct {
	cycle     int
	probes    []evidence.Probe
	intervals []evidence.Interval
}

func (w *window) add(cycle int, run *evidence.Run) {
	kept := windowEntry{cycle: cycle}
	for _, p := range run.Probes {
		if isTimed(p) {
			kept.probes = append(kept.probes, p)
		}
	}
	if run.Metrics != nil {
		kept.intervals = run.Metrics.Probing
	}
	w.runs, w.latest = append(w.runs, kept), run
	w.runs = slices.DeleteFunc(w.runs, func(r windowEntry) bool { return r.cycle <= cycle-windowCycles })
	for w.size() > maxWindowProbes && len(w.runs) > 1 {
		w.runs = slices.Delete(w.runs, 0, 1)
	}
}

// isTimed leaves out lookups, of which the latest are enough.
func isTimed(p evidence.Probe) bool {
	return probeset.Has(p.Kind, probeset.Repeated|probeset.FiltersOnly)
}

func (w *window) size() (probes int) {
	for _, r := range w.runs {
		probes += len(r.probes)
	}
	return probes
}

// sum is the latest run with the tries and the metrics of all. It is nil until there are two.
func (w *window) sum() *evidence.Run {
	if len(w.runs) < debounce {
		return nil
	}
	sum := *w.latest
	sum.Probes = slices.Clone(sum.Probes)
	latest := w.runs[len(w.runs)-1]
	byAPIServer := map[string][]evidence.Interval{}
	for i, r := range w.runs {
		// A timer that missed some of the probes would seem to clear its stage.
		if len(r.intervals) == 0 && len(latest.intervals) > 0 {
			continue
		}
		if i < len(w.runs)-1 {
			sum.Probes = append(sum.Probes, r.probes...)
		}
		for _, interval := range r.intervals {
			byAPIServer[interval.Instance] = append(byAPIServer[interval.Instance], interval)
		}
	}
	for _, p := range sum.Probes {
		if isTimed(p) && p.Start.Before(sum.Started) {
			sum.Started = p.Start
		}
	}
	sum.Requests, sum.Elapsed = len(sum.Probes), w.latest.Started.Add(w.latest.Elapsed).Sub(sum.Started)
	if len(latest.intervals) > 0 {
		var intervals []evidence.Interval
		for _, instance := range slices.Sorted(maps.Keys(byAPIServer)) {
			intervals = append(intervals, joined(byAPIServer[instance]))
		}
		metrics := *sum.Metrics
		metrics.Probing = intervals
		sum.Metrics = &metrics
	}
	return &sum
}

// joined is one interval for several of one apiserver.
func joined(intervals []evidence.Interval) evidence.Interval {
	whole := evidence.Interval{Instance: intervals[0].Instance, Start: intervals[0].Start, Series: series.Sum(intervals)}
	for _, interval := range intervals {
		whole.Elapsed += interval.Elapsed
	}
	return whole
}
