package prometheus

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The load is read for this many overloads, with this many queries each, and this many kinds of request are kept.
const mostOverloads, queriesPerOverload, busiestKinds = 4, 4, 30

// ReadLoad reads which requests took the server's time during some spans, and before each. A failure is noted in the history.
func (r *Reader) ReadLoad(ctx context.Context, spans []Span) {
	for _, span := range spans[:min(len(spans), mostOverloads)] {
		// increase() needs a scrape on either side.
		margin := r.history.ScrapeInterval
		window := (span.End.Sub(span.Start) + 2*margin).Truncate(time.Millisecond)
		change := evidence.LoadChange{Start: span.Start, End: span.End}
		var err error
		if change.During, err = r.busiest(ctx, span.End.Add(margin), window); err == nil && len(change.During) > 0 {
			change.Before, err = r.busiest(ctx, span.Start, window)
		}
		if err != nil {
			r.history.Problems = append(r.history.Problems, err.Error())
			return
		}
		if len(change.During) > 0 {
			r.history.Load = append(r.history.Load, change)
		}
	}
}

// busiest gives the time and the number of the kinds of request that took the most time in a window.
func (r *Reader) busiest(ctx context.Context, end time.Time, window time.Duration) (busiest []evidence.Series, err error) {
	matchers := r.targets.apiservers.matchers()
	count, sum := families.LoadTerms()
	times, err := instantAt[model.Vector](ctx, r, fmt.Sprintf("topk(%d,%s)", busiestKinds, sum.Increase(matchers, window)), end)
	if err != nil {
		return nil, err
	}
	counts, err := instantAt[model.Vector](ctx, r, count.Increase(matchers, window)+">0", end)
	requests := map[evidence.Labels]float64{}
	for _, sample := range counts {
		if n := float64(sample.Value); !math.IsInf(n, 0) {
			requests[count.Labels(sample.Metric)] = n
		}
	}
	for _, sample := range times {
		if seconds := float64(sample.Value); seconds > 0 && !math.IsInf(seconds, 0) {
			labels := sum.Labels(sample.Metric)
			busiest = append(busiest, evidence.Series{Labels: labels, Value: requests[labels], Sum: seconds})
		}
	}
	slices.SortFunc(busiest, func(a, b evidence.Series) int { return series.Compare(a.Labels, b.Labels) })
	return busiest, err
}
