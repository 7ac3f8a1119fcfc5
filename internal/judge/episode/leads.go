package episode

import (
	"cmp"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// A step is a lead when it has this many times the bad observations of the median step. The largest few are followed.
const standsOut, mostLeads = 4, 6

// Leads are the steps that may hide an episode, the likeliest first: a bad minute is too small a share of two good hours.
func Leads(history *evidence.History) (leads []Span) {
	type step struct {
		Span
		bad float64
	}
	var steps []step
	for _, interval := range history.Intervals {
		steps = append(steps, step{SpanOf(interval), badObservations(interval.Series, history.Settings)})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(b.bad, a.bad) })
	for _, s := range steps {
		if s.bad < facts.MinBad || s.bad < standsOut*steps[len(steps)/2].bad || len(leads) == mostLeads {
			break
		}
		// Each apiserver has a step at about this time.
		if !slices.ContainsFunc(leads, func(lead Span) bool { return lead.Overlap(s.Span) > s.Length()/2 }) {
			leads = append(leads, s.Span)
		}
	}
	return leads
}

// badObservations counts what was slow or failed, by whole requests or, where those are not kept, by stages.
func badObservations(in series.Set, settings evidence.Settings) (most float64) {
	slowAfter := cmp.Or(settings.SlowAfter, evidence.DefaultSlowAfter)
	refused := in.Of(evidence.Requests).Unserved()
	most = max(refused.Count(), in.WebhookErrors().Count(), in.Of(evidence.AuditErrors).Count())
	for _, family := range []evidence.Family{evidence.RequestTime, evidence.WebhookTime, evidence.FilterTime} {
		most = max(most, in.Of(family).Histogram().Over(slowAfter).Count)
	}
	return max(most, in.Commits().Histogram().Over(slowAfter).Count)
}
