package episode

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// timerOf selects the histograms that time what a finding is about: the slow ones among them, if some are.
func timerOf(f finding.Finding, in series.Set) series.Set {
	timer, _ := in.OfCulprit(f.Stage, f.Culprit)
	if f.Unplaced() {
		timer = in.Of(evidence.RequestTime)
	}
	hasSlowCalls := func(s evidence.Series) bool { return series.Set{s}.Histogram().From(facts.Noticeable).Count > 0 }
	if slow := timer.Where(hasSlowCalls); len(slow) > 0 {
		return slow
	}
	return timer
}

// withLabelsOf selects the series with the labels of some others.
func withLabelsOf(pattern, in series.Set) series.Set {
	return in.Where(func(s evidence.Series) bool {
		return slices.ContainsFunc(pattern, func(p evidence.Series) bool { return p.Labels == s.Labels })
	})
}

// Timer is the histograms that time the episode's culprit.
func (e Episode) Timer() series.Set { return timerOf(e.Finding, e.Counted) }

// Errors is the counters and gauges that show its failures.
func (e Episode) Errors() series.Set {
	in, f := e.Counted, e.Finding
	switch {
	case f.Unplaced() && f.Status != finding.Fail:
		return nil
	case f.Unplaced() || f.Stage == stage.Concurrency || f.Stage == stage.FlowControl && f.Culprit == "":
		return in.Of(evidence.Requests)
	case f.Stage == stage.Etcd && f.Impact == finding.Advises:
		return in.Of(evidence.EtcdSize)
	}
	_, errors := in.OfCulprit(f.Stage, f.Culprit)
	return errors
}

// Failures are the counters of the calls or requests that failed.
func (e Episode) Failures() series.Set {
	errors := e.Errors().Where(func(s evidence.Series) bool { return !families.IsGauge(s.Family) })
	switch {
	case len(errors.Of(evidence.Requests)) == 0:
		return errors
	case e.Finding.Stage == stage.Concurrency:
		return errors.Updates().Ending("409")
	case e.Finding.Unplaced():
		return e.Counted.FailuresBeyondWebhooks()
	default:
		return errors.Ending("429")
	}
}

// Latency adds up the episode's timer in each of some equal parts of a span, over the apiservers that it touched.
func (e Episode) Latency(history *evidence.History, span Span, parts int) []series.Histogram {
	timer, timed := e.Timer(), make([]series.Set, parts)
	for _, step := range During(history.Intervals, span) {
		// A call is counted when it ends.
		at := int(float64(parts) * step.End().Sub(span.Start).Seconds() / span.Length().Seconds())
		if at < parts && slices.Contains(e.Instances, step.Instance) {
			timed[at] = append(timed[at], withLabelsOf(timer, step.Series)...)
		}
	}
	histograms := make([]series.Histogram, parts)
	for i, part := range timed {
		histograms[i] = part.Histogram()
	}
	return histograms
}

// FailureRates are the failures a second in each part that has data, by the part's index.
func (e Episode) FailureRates(history *evidence.History, span Span, parts int) map[int]float64 {
	failures, rates := e.Failures(), map[int]float64{}
	// What fails during an outage is counted only after it.
	if failures.Count() == 0 || e.OfOutage {
		return nil
	}
	for i := range parts {
		// Apiservers are scraped at different moments, so each one's rate is that of its steps around this part.
		width := span.Length() / time.Duration(parts)
		start := span.Start.Add(time.Duration(i) * width)
		part := Span{start, start.Add(width)}
		for _, step := range During(history.Intervals, part) {
			if slices.Contains(e.Instances, step.Instance) {
				share := SpanOf(step).Overlap(part).Seconds() / step.Elapsed.Seconds()
				rates[i] += share * withLabelsOf(failures, step.Series).Count() / width.Seconds()
			}
		}
	}
	return rates
}
