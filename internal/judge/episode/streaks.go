package episode

import (
	"maps"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// hit is a step in which the checks found something.
type hit struct {
	evidence.Interval
	found finding.Finding
}

func (h hit) isFault() bool { return finding.Worse(h.found.Status, finding.Warn) }

// withStreaks adds the episodes that the counters show. A short step may hold too few requests to show a fault by itself.
// So steps are first screened, where one bad observation makes a hit. The usual thresholds then apply to the sum of a streak of hits.
func (f finder) withStreaks(episodes []Episode) []Episode {
	hits := map[finding.Subject][]hit{}
	var subjects []finding.Subject
	for _, step := range slices.SortedStableFunc(slices.Values(f.Intervals), func(a, b evidence.Interval) int { return a.Start.Compare(b.Start) }) {
		stepFacts := f.Facts(step.Series, step.Elapsed)
		stepFacts.Screening = true
		for _, found := range judge(stepFacts) {
			about := found.Subject()
			if hits[about] == nil {
				subjects = append(subjects, about)
			}
			hits[about] = append(hits[about], hit{step, found})
		}
	}
	unplaced := func(about finding.Subject) bool { return hits[about][0].found.Unplaced() }
	for _, about := range facts.Where(subjects, func(about finding.Subject) bool { return !unplaced(about) }) {
		episodes = append(episodes, f.episodesOf(about, hits[about])...)
	}
	// Whole requests may suffer from one fault after another, and each has its own part of them.
	origins := slices.SortedStableFunc(slices.Values(episodes), worstFirst)
	for _, about := range facts.Where(subjects, unplaced) {
		byOrigin := map[int][]hit{}
		for _, h := range hits[about] {
			at := f.originOf(h, origins)
			byOrigin[at] = append(byOrigin[at], h)
		}
		for _, at := range slices.Sorted(maps.Keys(byOrigin)) {
			episodes = append(episodes, f.episodesOf(about, byOrigin[at])...)
		}
	}
	return episodes
}

func (f finder) episodesOf(about finding.Subject, hits []hit) (episodes []Episode) {
	// Apart, so that ten slow minutes stand out in a day of warnings.
	faults, warnings := facts.Where(hits, hit.isFault), facts.Where(hits, func(h hit) bool { return !h.isFault() })
	for _, streak := range append(f.split(faults, warnings), f.split(warnings, nil)...) {
		if e, confirmed := f.confirm(about, streak); confirmed {
			episodes = append(episodes, e)
		}
	}
	return episodes
}

// split cuts hits into streaks wherever the subject recovered. Milder hits show that it had not.
func (f finder) split(hits, milder []hit) (streaks [][]hit) {
	var end time.Time
	for i, h := range hits {
		if i == 0 || f.recovered(Span{end, h.Start}, h, milder) {
			streaks = append(streaks, nil)
		}
		streaks[len(streaks)-1] = append(streaks[len(streaks)-1], h)
		if h.End().After(end) {
			end = h.End()
		}
	}
	return streaks
}

// recovered reports whether the culprit was well during a pause between hits. It needs enough calls to show that.
func (f finder) recovered(pause Span, next hit, milder []hit) bool {
	bridged := max(slackScrapes*f.ScrapeInterval, min(next.Elapsed, longestPause))
	if pause.Length() <= bridged || pause.Length() > longestPause {
		return pause.Length() > bridged
	}
	var calls float64
	timer := timerOf(next.found, next.Series)
	for _, step := range During(f.Intervals, pause) {
		sameStep := func(h hit) bool { return h.Instance == step.Instance && h.Start.Equal(step.Start) }
		if step.Instance == next.Instance && !slices.ContainsFunc(milder, sameStep) {
			calls += withLabelsOf(timer, step.Series).Count()
		}
	}
	return calls >= tries.MinBad
}

// confirm judges the sum of a streak.
func (f finder) confirm(about finding.Subject, streak []hit) (e Episode, confirmed bool) {
	e.Span = SpanOf(streak[0].Interval)
	var steps []evidence.Interval
	for _, h := range streak {
		steps, e.Span, e.follows = append(steps, h.Interval), e.joined(SpanOf(h.Interval)), append(e.follows, h.found.Follows...)
	}
	e.Counted, e.Instances = series.Sum(steps), InstancesOf(steps)
	findingsIn := func(counted series.Set, length time.Duration) []finding.Finding {
		return facts.Where(judge(f.Facts(counted, length)), func(found finding.Finding) bool { return found.Subject() == about })
	}
	found := findingsIn(e.Counted, covered(steps))
	// A few minutes of failures may be too small a share of hours of slowness.
	for _, h := range streak {
		if len(found) > 0 && !finding.Worse(h.found.Status, found[0].Status) {
			continue
		}
		if alone := findingsIn(h.Series, h.Elapsed); len(alone) > 0 && (len(found) == 0 || finding.Worse(alone[0].Status, found[0].Status)) {
			found = append(alone[:1], found...)
		}
	}
	if len(found) == 0 {
		return e, false
	}
	e.Finding, e.Within = found[0], max(streak[0].Elapsed, streak[len(streak)-1].Elapsed)
	// A live run warns of even one dropped watcher, but any range of hours has one.
	if e.Finding.Status == finding.Warn && e.Finding.Impact == finding.Degrades && len(e.Errors()) > 0 && e.Errors().Count() < tries.MinBad {
		return e, false
	}
	e.Span = e.joined(Span{f.onset(streak[0]), e.End})
	for _, also := range found[1:] {
		if also.ID != e.Finding.ID {
			e.Symptoms = append(e.Symptoms, Episode{Span: e.Span, Finding: also, Instances: e.Instances})
		}
	}
	e.BeganEarlier = !slices.ContainsFunc(f.Intervals, func(i evidence.Interval) bool { return !i.End().After(e.Start) })
	e.Lasts = f.lasts(e)
	return e, true
}

// covered is the time within some steps, which are in order of their starts. Those of several apiservers overlap.
func covered(steps []evidence.Interval) (length time.Duration) {
	var end time.Time
	for _, step := range steps {
		if step.End().After(end) {
			length += min(step.Elapsed, step.End().Sub(end))
			end = step.End()
		}
	}
	return length
}

// onset is the latest time at which the longest call of a step can have begun. A call is counted only when it ends.
func (f finder) onset(first hit) time.Time {
	calls := timerOf(first.found, first.Series).Histogram()
	longest := calls.Mean()
	for _, bucket := range calls.Buckets {
		longest = max(longest, calls.From(time.Duration(bucket.UpTo*float64(time.Second))).Low)
	}
	if began := first.End().Add(-longest); began.After(f.Since) {
		return began
	}
	return f.Since
}

// lasts is true when an episode reaches the end of the range, but for a few scrapes that counted no call of its culprit.
func (f finder) lasts(e Episode) bool {
	rest := Span{e.End, f.Until}
	if rest.Length() > slackScrapes*f.ScrapeInterval {
		return false
	}
	after := facts.Where(During(f.Intervals, rest), func(i evidence.Interval) bool { return slices.Contains(e.Instances, i.Instance) })
	timer := timerOf(e.Finding, e.Counted)
	return len(after) == 0 || len(timer) > 0 && withLabelsOf(timer, series.Sum(after)).Count() < tries.MinBad
}
