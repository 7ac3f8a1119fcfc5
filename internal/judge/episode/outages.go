package episode

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// outages are the episodes that failed scrapes and restarts show.
func (f finder) outages() (episodes []Episode) {
	for _, outage := range f.overlappingBreaks() {
		span, instances := Span{outage.Start, outage.End}, text.Distinct(outage.Instances())
		slices.Sort(instances)
		touched := func(i evidence.Interval) bool { return slices.Contains(instances, i.Instance) }
		outage.Total = !slices.ContainsFunc(During(f.Intervals, span), func(i evidence.Interval) bool { return !touched(i) }) && awayTogether(outage)
		// The first good scrape may have been taken just before the waiting calls ended.
		counted := series.Sum(facts.Where(During(f.Intervals, Span{span.Start, span.End.Add(f.ScrapeInterval)}), touched))
		outageFacts := f.Facts(counted, span.Length())
		outageFacts.Scope, outageFacts.Outage = facts.PastOutage, &outage
		found := judge(outageFacts)
		if len(found) == 0 {
			continue
		}
		e := Episode{Span: span, Finding: found[0], Within: f.ScrapeInterval, Lasts: outage.Lasts, Instances: instances, OfOutage: true}
		for _, also := range found[1:] {
			e.Symptoms = append(e.Symptoms, Episode{Span: span, Finding: also, Instances: instances})
		}
		e.Counted, e.BeganEarlier = counted, len(During(f.Intervals, Span{f.Since, span.Start})) == 0
		episodes = append(episodes, e)
	}
	return episodes
}

// overlappingBreaks leaves out the gaps in which nobody scraped, which say nothing of the apiserver.
func (f finder) overlappingBreaks() (outages []facts.Outage) {
	breaks := facts.Where(f.Breaks, func(b evidence.Break) bool { return b.Failed > 0 || !b.Restart.IsZero() })
	slices.SortStableFunc(breaks, func(a, b evidence.Break) int { return a.Start.Compare(b.Start) })
	for _, b := range breaks {
		if len(outages) == 0 || b.Start.After(outages[len(outages)-1].End) {
			outages = append(outages, facts.Outage{Start: b.Start})
		}
		o := &outages[len(outages)-1]
		if b.End.After(o.End) {
			o.End = b.End
		}
		o.Breaks, o.Failed, o.Hung = append(o.Breaks, b), max(o.Failed, b.Failed), max(o.Hung, b.Hung)
		o.Lasts, o.Restarted = o.Lasts || b.Lasts, o.Restarted || !b.Restart.IsZero()
	}
	return outages
}

// awayTogether tells apiservers that were away together from those that took turns, as in a rolling restart.
func awayTogether(outage facts.Outage) bool {
	whole, away := Span{outage.Start, outage.End}.Length(), map[string]float64{}
	for _, b := range outage.Breaks {
		away[b.Instance] += Span{b.Start, b.End}.Length().Seconds()
	}
	for _, seconds := range away {
		if seconds <= whole.Seconds()/2 {
			return false
		}
	}
	return true
}
