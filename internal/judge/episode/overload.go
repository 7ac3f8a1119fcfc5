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

// The number of requests must have grown by this factor as well.
const moreRequestsFactor = 1.5

// withHeaviestRequests names the requests whose time grew most. No metric has both a request's kind and its level.
func (f finder) withHeaviestRequests(e Episode) finding.Finding {
	found := e.Finding
	at := slices.IndexFunc(f.Load, func(c evidence.LoadChange) bool { return e.Overlap(Span{c.Start, c.End}) > e.Length()/2 })
	if at < 0 {
		return found
	}
	before := map[evidence.Labels]evidence.Series{}
	for _, s := range f.Load[at].Before {
		before[s.Labels] = s
	}
	var heaviest evidence.Labels
	var most, added float64
	for _, s := range f.Load[at].During {
		// What has not even doubled is the usual load.
		usual := before[s.Labels]
		growth := s.Sum - usual.Sum
		// A request's time includes its wait in the queue, so those that only waited took longer too.
		moreRequests := s.Value >= moreRequestsFactor*usual.Value
		if growth > usual.Sum && moreRequests {
			added += growth
			if growth > most {
				heaviest, most = s.Labels, growth
			}
		}
	}
	line := "no single verb and resource accounts for the extra load"
	if most > heaviestShare*added {
		requests := clientload.Verb(heaviest.Operation) + " " + evidence.Access{Resource: heaviest.Resource, Subresource: heaviest.Name}.Target()
		found.Summary += "; most of the extra load is " + requests
		line = fmt.Sprintf("%s took %s of the extra request time; the audit log names the client", requests, clientload.Percent(most/added))
	}
	found.Evidence = append(slices.Clip(found.Evidence), line)
	return found
}
