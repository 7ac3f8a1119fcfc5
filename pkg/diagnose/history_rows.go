package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/episode"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// A strip divides the range into stripCells. With data in fewer than mostCells, a range without episodes is unknown, not OK.
const stripCells, mostCells = 120, 96

type strip []Status

func newStrip() strip { return slices.Repeat(strip{Unknown}, stripCells) }

// cells calls visit for each cell that a span touches.
func (h historyReporter) cells(span episode.Span, visit func(at int, cell episode.Span)) {
	width := max(h.whole.Length()/stripCells, 1)
	for at := max(int(span.Start.Sub(h.Since)/width), 0); at < stripCells; at++ {
		start := h.Since.Add(time.Duration(at) * width)
		if !start.Before(span.End) {
			return
		}
		visit(at, episode.Span{Start: start, End: start.Add(width)})
	}
}

func (h historyReporter) paint(s strip, span episode.Span, status Status) {
	h.cells(span, func(at int, _ episode.Span) {
		if finding.Worse(status, s[at]) {
			s[at] = status
		}
	})
}

// recorded is OK in the cells that a step with the wanted series covers, except where its apiserver was not scraped.
func (h historyReporter) recorded(shows func(series.Set) bool) strip {
	s := newStrip()
	for _, step := range h.Intervals {
		if !shows(step.Series) {
			continue
		}
		// The range begins and ends between two scrapes.
		h.cells(episode.SpanOf(step).Widened(h.ScrapeInterval), func(at int, cell episode.Span) {
			inGap := func(b evidence.Break) bool {
				return b.Instance == step.Instance && cell.Overlap(episode.Span{Start: b.Start, End: b.End}) > cell.Length()/2
			}
			if !slices.ContainsFunc(h.Breaks, inGap) {
				s[at] = OK
			}
		})
	}
	return s
}

// decisive is false for a timer without calls, and for one whose remaining buckets cannot tell slow calls from quick ones.
func (h historyReporter) decisive(timer series.Set) bool {
	calls, slowAfter := timer.Histogram(), cmp.Or(h.Settings.SlowAfter, evidence.DefaultSlowAfter)
	undecided := calls.From(slowAfter).Count - calls.Over(slowAfter).Count
	return calls.Count > 0 && len(calls.Buckets) > 0 && !tries.Enough(undecided, calls.Count)
}

// shows reports whether a step would have shown a fault in a stage.
func (h historyReporter) shows(id stage.ID, in series.Set) bool {
	timed, _ := in.OfStage(id)
	switch id {
	case stage.Aggregation:
		return len(in.Of(evidence.APIServiceDown)) > 0
	case stage.Concurrency:
		return len(in.Updates()) > 0
	case stage.FlowControl:
		return h.decisive(in.Of(evidence.QueueTime)) || h.decisive(timed) && timed.Histogram().From(facts.Noticeable).Count == 0
	case stage.Mutating, stage.Validating:
		// The checks judge webhooks and plugins, so the stage's own timer vouches only if it is quick or they are recorded.
		phase := facts.PhaseOfStage(id)
		quick := h.decisive(timed) && !tries.Enough(timed.Histogram().From(facts.Noticeable).Count, timed.Count())
		return quick || h.decisive(in.Of(evidence.WebhookTime).In(phase))
	default:
		return h.decisive(timed)
	}
}

// unrecorded says why no step shows a stage.
func (h historyReporter) unrecorded(id stage.ID) string {
	timedAtAll := slices.ContainsFunc(h.Intervals, func(step evidence.Interval) bool {
		timed, _ := series.Set(step.Series).OfStage(id)
		return len(timed) > 0
	})
	switch {
	case id.Position() <= stage.TLS.Position():
		return "has no metrics"
	case len(h.Intervals) == 0:
		return "no data"
	case timedAtAll:
		return "buckets are missing"
	case id == stage.Schema:
		return "no conversions seen"
	default:
		return "unused or not scraped"
	}
}

// everything lists the episodes, and then their symptoms.
func (h historyReporter) everything() (all []episode.Episode) {
	for _, e := range h.episodes {
		e.Finding.SymptomOf = ""
		all = append(all, e)
	}
	for _, e := range h.episodes {
		for _, symptom := range e.Symptoms {
			symptom.Finding.SymptomOf, symptom.Finding.Ignored = e.Finding.ID, e.Finding.Ignored
			all = append(all, symptom)
		}
	}
	return all
}

// countedStatus is only a warning for what --ignore accepts.
func countedStatus(f finding.Finding) Status {
	if f.Ignored {
		return Warn
	}
	return f.Status
}

func (h historyReporter) row(id stage.ID) HistoryRow {
	cells := h.recorded(func(in series.Set) bool { return h.shows(id, in) })
	row := HistoryRow{Row{Number: id.Number(), ID: id, Status: OK}, cells}
	switch seen := len(facts.Where(cells, func(s Status) bool { return s == OK })); {
	case seen == 0:
		row.Status, row.Summary = Unknown, h.unrecorded(id)
	case len(h.Warnings) > 0:
		row.Status, row.Summary = Unknown, "partial data"
	case seen < mostCells:
		row.Summary = fmt.Sprintf("data for %d%% of the time", max(100*seen/stripCells, 1))
	}
	for _, e := range h.episodes {
		if slices.Contains(e.Finding.Stages, id) {
			row.Status, row.Summary = Unknown, "may be the cause"
			h.cells(e.Span, func(at int, _ episode.Span) { cells[at] = Unknown })
		}
	}
	for _, e := range h.everything() {
		f := e.Finding
		if f.Stage != id || f.Unplaced() {
			continue
		}
		h.paint(cells, e.Span, countedStatus(f))
		if !finding.Worse(countedStatus(f), row.Status) {
			continue
		}
		row.Status, row.Summary = countedStatus(f), f.Brief
		if f.Took > 0 {
			row.Seconds, row.Basis = seconds(f.Took), f.Basis
		}
		if f.SymptomOf != "" {
			row.Summary = "a symptom"
		} else if f.Ignored {
			row.Summary = "ignored"
		}
	}
	return row
}

func (h historyReporter) wholeStrip() strip {
	cells := h.recorded(func(series.Set) bool { return true })
	for _, e := range h.episodes {
		h.paint(cells, e.Span, countedStatus(e.Finding))
	}
	return cells
}
