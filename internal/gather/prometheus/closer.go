package prometheus

import (
	"context"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// LookCloser reads the edges of some spans again in short steps, in their order and for as long as the budget lasts.
// A failure only leaves the edges less exact, and is noted in the history.
func (r *Reader) LookCloser(ctx context.Context, overview []evidence.Interval, spans []Span) {
	if r.history.Step <= r.history.ScrapeInterval || len(r.terms) == 0 {
		return
	}
	edges := r.edgesOf(spans)
	affordable := min((maxQueries-queriesPerOverload*mostOverloads-r.history.Queries)/len(r.batches(r.chosen)), closerSteps/fewestSteps)
	edges = edges[:min(len(edges), affordable)]
	stepsLeft := closerSteps
	for i, edge := range edges {
		steps := r.stepsFor(edge, min(stepsLeft/(len(edges)-i), mostSteps))
		stepsLeft -= steps
		if _, err := r.readSpan(ctx, edge, steps, r.chosen.troubledIn(countedDuring(overview, edge))); err != nil {
			r.history.Problems = append(r.history.Problems, err.Error())
			return
		}
	}
}

// countedDuring has the series of the steps that share time with a span.
func countedDuring(steps []evidence.Interval, span Span) (counted series.Set) {
	for _, step := range steps {
		if step.Start.Before(span.End) && step.End().After(span.Start) {
			counted = append(counted, step.Series...)
		}
	}
	return counted
}

// edgesOf gives the first and the last step of each span, without those that an earlier edge holds.
func (r *Reader) edgesOf(spans []Span) (edges []Span) {
	step, interval := r.history.Step, r.history.ScrapeInterval
	// A fault may reach a little way into a step without making up enough of it.
	margin := max(step/8, gapIntervals*interval)
	for _, span := range spans {
		own := []Span{{span.Start.Add(-margin), span.Start.Add(step)}, {span.End.Add(-step), span.End.Add(margin)}}
		if !own[0].End.Before(own[1].Start) {
			own = []Span{{own[0].Start, own[1].End}}
		}
		for _, edge := range own {
			edge = Span{later(edge.Start, r.recorded.Start), earlier(edge.End, r.recorded.End)}
			holds := func(other Span) bool {
				return edge.Start.Sub(other.Start) > -interval && other.End.Sub(edge.End) > -interval
			}
			if edge.End.After(edge.Start) && !slices.ContainsFunc(edges, holds) {
				edges = append(edges, edge)
			}
		}
	}
	return edges
}
