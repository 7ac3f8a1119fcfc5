// Package episode judges each step of a history with the checks of a live run, and joins the steps into episodes. It is pure.
package episode

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Span is a stretch of time.
type Span struct{ Start, End time.Time }

// SpanOf is an interval's.
func SpanOf(i evidence.Interval) Span { return Span{i.Start, i.End()} }

// Length is the time from Start to End.
func (s Span) Length() time.Duration { return s.End.Sub(s.Start) }

// Overlap is the time that two spans share.
func (s Span) Overlap(other Span) time.Duration {
	return max(min(s.End.Sub(other.Start), other.End.Sub(s.Start), s.Length(), other.Length()), 0)
}

// Widened adds a margin on both sides.
func (s Span) Widened(margin time.Duration) Span {
	return Span{s.Start.Add(-margin), s.End.Add(margin)}
}

func (s Span) joined(other Span) Span {
	if other.Start.Before(s.Start) {
		s.Start = other.Start
	}
	if other.End.After(s.End) {
		s.End = other.End
	}
	return s
}

// Episode is one finding over time.
type Episode struct {
	Span
	Finding finding.Finding
	// Within is how far Start and End may be off: the length of the steps there.
	Within time.Duration
	// Lasts is true when it reaches the end of the range, and BeganEarlier when it was there as the data began.
	Lasts, BeganEarlier bool
	Instances           []string
	Symptoms            []Episode
	// Counted is the sum of its steps. OfOutage is true when it rests on missing scrapes.
	Counted  series.Set
	OfOutage bool

	// follows are the stages whose faults would set off any of its steps' findings.
	follows []stage.ID
}

// finder holds what the search for episodes shares.
type finder struct{ facts.Past }

const (
	// A few scrapes may catch nothing of a fault, and what it delays is counted only when that ends.
	slackScrapes = 3
	// After a longer pause, the same fault is a new episode.
	longestPause = 15 * time.Minute
)

// Find returns the episodes of a history, the worst first.
func Find(history *evidence.History) []Episode {
	f := finder{facts.NewPast(history)}
	episodes := f.withStreaks(f.outages())
	slices.SortStableFunc(episodes, worstFirst)
	episodes = f.foldSymptoms(episodes)
	for i, e := range episodes {
		if e.Finding.Stage == stage.Etcd && e.Finding.Impact != finding.Advises {
			episodes[i].Finding.Evidence = append(slices.Clip(e.Finding.Evidence), checks.InsideEtcd(f.etcdMembers(e.Widened(f.slack(e, e))))...)
		}
		if e.IsOverload() {
			episodes[i].Finding = f.withHeaviestRequests(e)
		}
	}
	return episodes
}

func judge(f *facts.Facts) []finding.Finding { return checks.Run(checks.Input{Facts: f}, checks.All) }

// During keeps the intervals that share time with a span.
func During(intervals []evidence.Interval, span Span) []evidence.Interval {
	return facts.Where(intervals, func(i evidence.Interval) bool { return SpanOf(i).Overlap(span) > 0 })
}

// etcdMembers has one interval for each member, with all that it counted in a span.
func (f finder) etcdMembers(span Span) (members []evidence.Interval) {
	intervals := During(f.Etcd, span)
	for _, name := range InstancesOf(intervals) {
		own := facts.Where(intervals, func(i evidence.Interval) bool { return i.Instance == name })
		members = append(members, evidence.Interval{Instance: name, Series: series.Sum(own)})
	}
	return members
}

// InstancesOf names the processes that counted some intervals.
func InstancesOf(intervals []evidence.Interval) []string {
	names := []string{}
	for _, interval := range intervals {
		names = append(names, interval.Instance)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func worstFirst(a, b Episode) int {
	return cmp.Or(
		finding.WorstFirst(a.Finding, b.Finding),
		finding.TrueFirst(a.OfOutage, b.OfOutage),
		cmp.Compare(b.Length(), a.Length()),
		a.Start.Compare(b.Start),
		cmp.Compare(a.Finding.ID, b.Finding.ID),
		cmp.Compare(a.Finding.Culprit, b.Finding.Culprit),
	)
}
