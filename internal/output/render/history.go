package render

import (
	"fmt"
	"io"
	"slices"
	"time"

	humanize "k8s.io/apimachinery/pkg/util/duration"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// History prints a range of time: the worst episode, each stage over time, then the episodes.
func History(w io.Writer, history *diagnose.History, style Style) error {
	return historyView{history, style}.document().write(w, style)
}

// historyView words a history as blocks.
type historyView struct {
	*diagnose.History
	Style
}

// The default view details this many episodes, lists this many events, and names this many apiservers.
const episodesDetailed, eventsListed, instancesNamed = 5, 20, 4

func (p historyView) document() document {
	var details []block
	said := printed{}
	for _, e := range p.Episodes[:min(len(p.Episodes), p.listLimit(episodesDetailed))] {
		// An episode's first piece of evidence is its own measurement, even if another's is the same.
		own := min(len(e.Finding.Evidence), 1)
		e.Finding.Evidence = slices.Concat(e.Finding.Evidence[:own], said.onlyNew(e.Finding.Evidence[own:]))
		e.Finding.Next, e.Queries = said.onlyNew(e.Finding.Next), said.onlyNew(e.Queries)
		details = append(details, p.episode(e))
	}
	if more := len(p.Episodes) - len(details); more > 0 {
		details = append(details, note{Label: "note", Text: "-o wide details " + text.Count(more, "more episode")})
	}
	blocks := []block{obvious("Stages over time", p.heatMap()), p.timeline(), obvious("Episodes", details...), notesSection("Limits", p.Range.Limits)}
	origin := fmt.Sprintf("history in steps of %s", time.Duration(p.Range.StepSeconds)*time.Second)
	return document{Status: p.Status, Headline: p.Summary, Subtitle: p.Range.Summary, Origin: origin, Blocks: blocks}
}

// Markdown and HTML list this many times what a terminal does.
const markupFactor = 10

func (p historyView) listLimit(limit int) int {
	if p.Markup != "" {
		limit *= markupFactor
	}
	return p.atMost(limit)
}

func (p historyView) heatMap() block {
	rows := slices.Concat(p.Stages, p.Gates)
	order := stage.All()
	slices.SortFunc(rows, func(a, b diagnose.HistoryRow) int { return slices.Index(order, a.ID) - slices.Index(order, b.ID) })
	drawn := heatMap{Since: p.Range.Since, Until: p.Range.Until, Rows: []heatRow{{Name: "overall", Status: p.Status, Strip: p.Strip}}}
	for _, row := range rows {
		drawn.Rows = append(drawn.Rows, heatRow{numberOr(row.Number, ""), row.ID.Name(), row.Summary, row.Status, row.Strip})
	}
	for _, mark := range p.Marks {
		if mark.End.IsZero() {
			drawn.Pins = append(drawn.Pins, pin{fractionOf(mark.Start, drawn.Since, drawn.Until), text.Moment(mark.Start) + ": " + mark.Summary})
		}
	}
	return drawn
}

// timeline has the episodes and the marks in order of time.
func (p historyView) timeline() block {
	type event struct {
		start, end time.Time
		kind, what string
		status     diagnose.Status
	}
	var events []event
	for _, e := range p.Episodes {
		events = append(events, event{e.Start, p.endOf(e), statusWord(e.Finding.Status), e.Finding.Summary, e.Finding.Status})
		if e.Finding.Ignored {
			events[len(events)-1].kind, events[len(events)-1].status = "ignored", ""
		}
	}
	var gaps []diagnose.Mark
	for _, mark := range p.Marks {
		switch {
		case p.hasEpisodeFor(mark):
		case mark.End.IsZero():
			events = append(events, event{mark.Start, mark.End, mark.Kind, mark.Summary, ""})
		default:
			gaps = append(gaps, mark)
		}
	}
	// Gaps come last, since they are the first to be left out.
	for _, gap := range joinGaps(gaps) {
		events = append(events, event{gap.Start, gap.End, gap.Kind, gap.Summary, ""})
	}
	listed := events[:min(len(events), p.listLimit(eventsListed))]
	slices.SortStableFunc(listed, func(a, b event) int { return a.start.Compare(b.start) })
	list := table{Columns: []string{"Start (" + text.Zone(p.Range.Since) + ")", "Lasted", "Status", "What"}}
	for _, e := range listed {
		length := "-"
		if !e.end.IsZero() {
			length = humanize.HumanDuration(e.end.Sub(e.start))
		}
		list.add(e.start.In(p.Range.Since.Location()).Format(text.DayAndTime), length, e.kind, e.what)[2].Status = e.status
	}
	var rest note
	if more := len(events) - len(listed); more > 0 {
		rest.Text = fmt.Sprintf("and %d more: see -o wide", more)
	}
	return obvious("Timeline", list, rest)
}

// joinGaps makes one of the gaps that several apiservers had at the same time. They come in order of their starts.
func joinGaps(gaps []diagnose.Mark) (joined []diagnose.Mark) {
	var instances []string
	for _, gap := range gaps {
		last := len(joined) - 1
		if last < 0 || gap.Instance == "" || joined[last].Instance == "" || !gap.Start.Before(joined[last].End) {
			joined, instances = append(joined, gap), []string{gap.Instance}
			continue
		}
		if gap.End.After(joined[last].End) {
			joined[last].End = gap.End
		}
		instances = text.Distinct(append(instances, gap.Instance))
		joined[last].Summary = "scrapes of " + text.Count(len(instances), "apiserver") + " are missing"
	}
	return joined
}

// outageChecks rest on failed scrapes and restarts, and state them in their evidence.
var outageChecks = []string{"etcd-unavailable", "apiserver-silent", "apiserver-restarted"}

// hasEpisodeFor is true for a restart or a gap that an episode already reports.
func (p historyView) hasEpisodeFor(mark diagnose.Mark) bool {
	// A restart shows in the scrape after it.
	scrape := time.Duration(p.Range.ScrapeSeconds * float64(time.Second))
	return slices.ContainsFunc(p.Episodes, func(e diagnose.Episode) bool {
		within := !mark.Start.Before(e.Start.Add(-scrape)) && !mark.Start.After(p.endOf(e)) && !mark.End.After(p.endOf(e))
		switch mark.Kind {
		case "restart":
			return within && e.Finding.Culprit == mark.Instance
		case "gap":
			return within && slices.Contains(outageChecks, e.Finding.ID) && slices.Contains(e.Instances, mark.Instance)
		default:
			return false
		}
	})
}

func (p historyView) endOf(e diagnose.Episode) time.Time {
	if e.End.IsZero() {
		return p.Range.Until
	}
	return e.End
}

// A start or an end that is off by no more than this many scrapes is as exact as it can be.
const exactScrapes = 3

func (p historyView) episode(e diagnose.Episode) block {
	when := text.Period(e.Start, e.End)
	if e.WithinSeconds > exactScrapes*p.Range.ScrapeSeconds {
		when += ", give or take " + text.Span(time.Duration(e.WithinSeconds)*time.Second)
	}
	if e.BeganEarlier {
		when += ", and perhaps earlier"
	}
	if e.End.IsZero() {
		when += ", still ongoing at the end of the range"
	}
	if len(e.Instances) > 2 && len(e.Instances) == len(p.Range.Instances) && !p.Wide {
		when += fmt.Sprintf(", on all %d apiservers", len(e.Instances))
	} else if named := text.List(e.Instances, p.atMost(instancesNamed)); named != "" && named != e.Finding.Culprit {
		when += ", on " + named
	}
	e.Finding.Evidence = slices.Clone(e.Finding.Evidence)
	for _, symptom := range e.Symptoms {
		line := "symptom: " + symptom.Summary
		if p.Wide && len(symptom.Evidence) > 0 {
			line += " (" + symptom.ID + ": " + symptom.Evidence[0] + ")"
		}
		e.Finding.Evidence = append(e.Finding.Evidence, line)
	}
	s := findingSection(e.Finding, p.Style)
	lead := []block{note{Label: "when", Text: when, Status: e.Finding.Status}, newChart(e, p.endOf(e))}
	if s.Blocks = append(lead, s.Blocks...); !e.Finding.Ignored {
		s.Blocks = append(s.Blocks, queries(e.Queries))
	}
	s.Blocks = nonEmpty(s.Blocks)
	return s
}
