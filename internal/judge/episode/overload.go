package episode

import (
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// IsOverload reports an episode of waits or 429s in flow control.
func (e Episode) IsOverload() bool {
	return e.Finding.Stage == stage.FlowControl && !e.Finding.Unplaced()
}

// Overloads are the spans in which a priority level was full with no other cause, the worst first.
func Overloads(history *evidence.History) (spans []Span) {
	// Judging every step again is spared where nothing waited or was rejected.
	troubled := func(step evidence.Interval) bool {
		in := series.Set(step.Series)
		return in.Of(evidence.QueueTime).Histogram().From(facts.Noticeable).Count+in.Of(evidence.Throttled).Count()+in.Ending("429").Count() > 0
	}
	if !slices.ContainsFunc(history.Intervals, troubled) {
		return nil
	}
	for _, e := range Find(history) {
		if e.IsOverload() {
			spans = append(spans, e.Span)
		}
	}
	return spans
}

// One kind of request is named when it took more than this share of the server time that was added.
const heaviestShare = 0.5

// withHeaviestRequests names the requests whose time grew most. No metric has both a request's kind and its level.
func (f finder) withHeaviestRequests(e Episode) finding.Finding {
	found := e.Finding
	at := slices.IndexFunc(f.Load, func(c evidence.LoadChange) bool { return e.Overlap(Span{c.Start, c.End}) > e.Length()/2 })
	if at < 0 {
		return found
	}
	before := map[evidence.Labels]float64{}
	for _, s := range f.Load[at].Before {
		before[s.Labels] = s.Sum
	}
	var heaviest evidence.Labels
	var most, added float64
	for _, s := range f.Load[at].During {
		// What has not even doubled is the usual load.
		if growth := s.Sum - before[s.Labels]; growth > before[s.Labels] {
			added += growth
			if growth > most {
				heaviest, most = s.Labels, growth
			}
		}
	}
	line := "no one kind of request grew more than the others"
	if most > heaviestShare*added {
		requests := clientload.Verb(heaviest.Operation) + " " + evidence.Access{Resource: heaviest.Resource, Subresource: heaviest.Name}.Target()
		found.Summary += "; the load that grew is " + requests
		line = fmt.Sprintf("%s took %s of the server time that was added; the audit log has the client", requests, clientload.Percent(most/added))
	}
	found.Evidence = append(slices.Clip(found.Evidence), line)
	return found
}
