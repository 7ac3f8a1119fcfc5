package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// scrape is one attempt of Prometheus at an apiserver.
type scrape struct {
	at           model.Time
	failed, hung bool
}

// scrapes are in order of time.
type scrapes []scrape

// latest is the place of the last scrape up to a time, or -1.
func (s scrapes) latest(at model.Time) int {
	return sort.Search(len(s), func(i int) bool { return s[i].at > at }) - 1
}

// A scrape that fails only after this long was kept waiting. A refusal comes at once.
const hungAfter = 0.9

// readScrapes reads every sample of "up", which tells the scrape interval and each gap exactly, whatever the step.
func (r *Reader) readScrapes(ctx context.Context) (scrapesByInstance, error) {
	all, anyFailed := scrapesByInstance{}, false
	err := r.eachSample(ctx, r.raw("up"), func(instance string, sample model.SamplePair) {
		all[instance] = append(all[instance], scrape{at: sample.Timestamp, failed: sample.Value == 0})
		anyFailed = anyFailed || sample.Value == 0
	})
	all.sort()
	if err == nil && len(all) == 0 {
		return r.readGoodScrapes(ctx)
	}
	if err == nil && anyFailed {
		err = r.eachSample(ctx, r.raw("scrape_duration_seconds"), func(instance string, sample model.SamplePair) {
			if at := all[instance].latest(sample.Timestamp); at >= 0 && all[instance][at].failed {
				all[instance][at].hung = sample.Value >= hungAfter
			}
		})
	}
	if err != nil {
		return nil, err
	}
	return r.withoutOtherTargets(ctx, all)
}

func (r *Reader) raw(metric string) string {
	return fmt.Sprintf("%s[%s]", families.Selector(metric, r.targets.apiservers.matchers()), r.span())
}

// scrapesByInstance has those of each apiserver.
type scrapesByInstance map[string]scrapes

func (all scrapesByInstance) sort() {
	for instance, tries := range all {
		slices.SortStableFunc(tries, func(a, b scrape) int { return cmp.Compare(a.at, b.at) })
		all[instance] = slices.CompactFunc(tries, func(a, b scrape) bool { return a.at == b.at })
	}
}

// readGoodScrapes goes by a series of /metrics itself, which has a sample for each.
func (r *Reader) readGoodScrapes(ctx context.Context) (scrapesByInstance, error) {
	good := scrapesByInstance{}
	// The first is one series, and the second many.
	for _, query := range []string{r.raw("kubernetes_build_info"), r.targets.anchor.over(r.targets.apiservers, r.span())} {
		err := r.eachSample(ctx, query, func(instance string, sample model.SamplePair) {
			good[instance] = append(good[instance], scrape{at: sample.Timestamp})
		})
		if err != nil {
			return nil, err
		}
		if len(good) > 0 {
			break
		}
	}
	good.sort()
	return good, nil
}

func (s scrapes) count(wanted func(scrape) bool) (n int) {
	for _, try := range s {
		if wanted(try) {
			n++
		}
	}
	return n
}

func (r *Reader) eachSample(ctx context.Context, query string, visit func(instance string, sample model.SamplePair)) error {
	matrix, err := instant[model.Matrix](ctx, r, query)
	for _, stream := range matrix {
		if !r.targets.include(stream.Metric) {
			continue
		}
		for _, sample := range stream.Values {
			if !math.IsNaN(float64(sample.Value)) {
				visit(string(stream.Metric[model.InstanceLabel]), sample)
			}
		}
	}
	return err
}

// scrapeInterval is the median time between two scrapes, or 0.
func scrapeInterval(all scrapesByInstance) time.Duration {
	var spacings []time.Duration
	for _, tries := range all {
		for i := 1; i < len(tries); i++ {
			spacings = append(spacings, tries[i].at.Sub(tries[i-1].at))
		}
	}
	if len(spacings) == 0 {
		return 0
	}
	slices.Sort(spacings)
	const jitter = 100 * time.Millisecond
	return max(spacings[len(spacings)/2].Round(jitter), jitter)
}

// Scrapes that are this many intervals apart have a gap between them. Less is only a busy Prometheus.
const gapIntervals = 3

// breaks are the times between good scrapes in which some failed, or none was tried.
func (s scrapes) breaks(instance string, interval time.Duration, until time.Time) (breaks []evidence.Break) {
	open := evidence.Break{Instance: instance, Start: s[0].at.Time()}
	for _, try := range s {
		open.End = try.at.Time()
		if try.hung {
			open.Hung++
		}
		if try.failed {
			open.Failed++
			continue
		}
		if open.Failed > 0 || open.End.Sub(open.Start) > gapIntervals*interval {
			breaks = append(breaks, open)
		}
		open = evidence.Break{Instance: instance, Start: open.End}
	}
	if open.Failed == 0 {
		return breaks
	}
	// A target that is no longer tried was taken out of service.
	if open.Lasts = until.Sub(open.End) <= gapIntervals*interval; open.Lasts {
		open.End = until
	}
	return append(breaks, open)
}

// withRestart puts a restart in the break in which it fell. A quick one falls between two good scrapes, and makes a break of its own.
func (s scrapes) withRestart(breaks []evidence.Break, instance string, restart time.Time) []evidence.Break {
	// A process's start is known only to the second, and it answers no scrape in its first.
	serving := restart.Add(time.Second)
	for i, b := range breaks {
		if serving.After(b.Start) && !restart.After(b.End) {
			// A starting apiserver keeps scrapes waiting too, which is no sign of a hang.
			breaks[i].Restart, breaks[i].Hung = restart, s.hungIn(Span{b.Start, restart.Add(-time.Second)})
			return breaks
		}
	}
	before := max(s.latest(model.TimeFromUnixNano(serving.UnixNano())), 0)
	after := min(before+1, len(s)-1)
	return append(breaks, evidence.Break{Instance: instance, Start: s[before].at.Time(), End: s[after].at.Time(), Restart: restart})
}

func (s scrapes) hungIn(span Span) int {
	return s.count(func(try scrape) bool {
		return try.hung && !try.at.Time().Before(span.Start) && try.at.Time().Before(span.End)
	})
}
