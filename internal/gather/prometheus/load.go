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

// The load is read for this many overloads, with two queries each, and this many kinds of request are kept.
const mostOverloads, busiestKinds = 4, 30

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

func (r *Reader) busiest(ctx context.Context, end time.Time, window time.Duration) (busiest []evidence.Series, err error) {
	term := families.LoadTerm()
	query := fmt.Sprintf("topk(%d,%s)", busiestKinds, term.Increase(r.targets.apiservers.matchers(), window))
	found, err := instantAt[model.Vector](ctx, r, query, end)
	for _, sample := range found {
		if seconds := float64(sample.Value); seconds > 0 && !math.IsInf(seconds, 0) {
			busiest = append(busiest, evidence.Series{Labels: term.Labels(sample.Metric), Sum: seconds})
		}
	}
	slices.SortFunc(busiest, func(a, b evidence.Series) int { return series.Compare(a.Labels, b.Labels) })
	return busiest, err
}
