package diagnose

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// marks are the restarts, upgrades and gaps.
func (h historyReporter) marks() []Mark {
	marks := []Mark{}
	add := func(kind, instance string, start, end time.Time, summary string) {
		marks = append(marks, Mark{kind, start.Round(time.Second), end.Round(time.Second), summary, instance})
	}
	for _, b := range h.Breaks {
		switch {
		case !b.Restart.IsZero():
			add("restart", b.Instance, b.Restart, time.Time{}, b.Instance+" restarted")
		case b.Failed > 0:
			add("gap", b.Instance, b.Start, b.End, text.Count(b.Failed, "scrape")+" of "+b.Instance+" failed")
		default:
			add("gap", b.Instance, b.Start, b.End, b.Instance+" was not scraped")
		}
	}
	steps := slices.SortedStableFunc(slices.Values(h.Intervals), func(a, b evidence.Interval) int { return a.Start.Compare(b.Start) })
	// Steps begin and end with scrapes, so up to one at each end of the range is in none.
	reached, slack := h.Since, scrapesPerRate*h.ScrapeInterval
	var releases, instances []string
	for _, step := range steps {
		if !slices.Contains(instances, step.Instance) {
			instances = append(instances, step.Instance)
			// Managed control planes replace an apiserver with one at a new address.
			started := time.Unix(int64(series.Set(step.Series).Of(families.ProcessStart).Count()), 0).In(h.Since.Location())
			if started.After(h.Since) && started.Before(step.Start) {
				add("start", step.Instance, started, time.Time{}, step.Instance+" started")
			}
		}
		if step.Start.Sub(reached) > slack {
			add("gap", "", reached, step.Start, "no data")
		}
		if step.End().After(reached) {
			reached = step.End()
		}
		for _, release := range series.Set(step.Series).Of(families.Release).Names() {
			if len(releases) > 0 && !slices.Contains(releases, release) {
				add("upgrade", step.Instance, step.End(), time.Time{}, step.Instance+" is the first to run "+release+", after "+releases[len(releases)-1])
			}
			releases = text.Distinct(append(releases, release))
		}
	}
	if len(steps) > 0 && h.Until.Sub(reached) > slack {
		add("gap", "", reached, h.Until, "no data")
	}
	slices.SortStableFunc(marks, func(a, b Mark) int { return a.Start.Compare(b.Start) })
	return marks
}
