package monitor

import (
	"maps"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Judging this many probes is still quick, and they are more than the light runs of memoryCycles send.
const maxRemembered = 800

// memory holds the evidence of recent runs, so that the same checks can find what is too rare for any one of them.
type memory struct {
	runs []remembered
	// latest explains them all.
	latest *evidence.Run
}

// remembered is the part of a run that adds up.
type remembered struct {
	cycle     int
	probes    []evidence.Probe
	intervals []evidence.Interval
}

func (m *memory) add(cycle int, run *evidence.Run) {
	kept := remembered{cycle: cycle}
	for _, p := range run.Probes {
		if addsUp(p) {
			kept.probes = append(kept.probes, p)
		}
	}
	if run.Metrics != nil {
		kept.intervals = run.Metrics.Probing
	}
	m.runs, m.latest = append(m.runs, kept), run
	m.runs = slices.DeleteFunc(m.runs, func(r remembered) bool { return r.cycle <= cycle-memoryCycles })
	for m.size() > maxRemembered && len(m.runs) > 1 {
		m.runs = slices.Delete(m.runs, 0, 1)
	}
}

// addsUp leaves out the requests that only explain, of which the latest are enough.
func addsUp(p evidence.Probe) bool {
	return probeset.Has(p.Kind, probeset.Repeated|probeset.FiltersOnly)
}

func (m *memory) size() (probes int) {
	for _, r := range m.runs {
		probes += len(r.probes)
	}
	return probes
}

// sum is the latest run with the tries and the metrics of all. It is nil until there are two.
func (m *memory) sum() *evidence.Run {
	if len(m.runs) < agreeing {
		return nil
	}
	sum := *m.latest
	sum.Probes = slices.Clone(sum.Probes)
	latest := m.runs[len(m.runs)-1]
	byAPIServer := map[string][]evidence.Interval{}
	for i, r := range m.runs {
		// A timer that missed some of the probes would seem to clear its stage.
		if len(r.intervals) == 0 && len(latest.intervals) > 0 {
			continue
		}
		if i < len(m.runs)-1 {
			sum.Probes = append(sum.Probes, r.probes...)
		}
		for _, interval := range r.intervals {
			byAPIServer[interval.Instance] = append(byAPIServer[interval.Instance], interval)
		}
	}
	for _, p := range sum.Probes {
		if addsUp(p) && p.Start.Before(sum.Started) {
			sum.Started = p.Start
		}
	}
	sum.Requests, sum.Elapsed = len(sum.Probes), m.latest.Started.Add(m.latest.Elapsed).Sub(sum.Started)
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
