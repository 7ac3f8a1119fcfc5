package render

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// heatMap is each row's state over time: a table with a strip of characters, or in HTML with one of colours.
type heatMap struct {
	Since, Until time.Time
	Rows         []heatRow
	// Pins are drawn across the rows, in HTML only.
	Pins []pin
}

type heatRow struct {
	Number, Name, Summary string
	Status                diagnose.Status
	Strip                 []diagnose.Status
}

// pin is a label at a fraction of an axis.
type pin struct {
	At    float64
	Label string
}

func fractionOf(t, start, end time.Time) float64 {
	return min(max(t.Sub(start).Seconds()/max(end.Sub(start), time.Second).Seconds(), 0), 1)
}

// timeMarks rise with the trouble, so that a strip needs no colour.
var timeMarks = map[diagnose.Status]string{diagnose.Unknown: "·", diagnose.OK: "▁", diagnose.Warn: "▃", diagnose.Slow: "▆", diagnose.Fail: "█"}

const stripLegend = "▁ ok, ▃ warn, ▆ slow, █ fail, · no data, which is not the same as ok"

// A strip gets what the other columns do not need, within these bounds.
const heatTextWidth, shortestStrip, longestStrip, markdownStrip = 60, 20, 60, 40

// downsample draws a strip in fewer cells. Each has the worst of its parts, and is ok only if most of them were seen.
func downsample(strip []diagnose.Status, width int) string {
	var out strings.Builder
	for i := range min(width, len(strip)) {
		parts := strip[i*len(strip)/width : (i+1)*len(strip)/width]
		status := diagnose.Unknown
		if seen := slices.DeleteFunc(slices.Clone(parts), func(s diagnose.Status) bool { return s == diagnose.Unknown }); 2*len(seen) > len(parts) {
			status = diagnose.OK
		}
		for _, trouble := range []diagnose.Status{diagnose.Warn, diagnose.Slow, diagnose.Fail} {
			if slices.Contains(parts, trouble) {
				status = trouble
			}
		}
		out.WriteString(timeMarks[status])
	}
	return out.String()
}

// clock is the shortest layout that tells the ends of a span apart.
func clock(start, end time.Time) string {
	switch length := end.Sub(start); {
	case length < 30*time.Minute:
		return time.TimeOnly
	case length < 24*time.Hour:
		return "15:04"
	case length < 5*24*time.Hour:
		return "Mon 15:04"
	default:
		return "Jan 2"
	}
}

func (h heatMap) table(width int) table {
	layout := clock(h.Since, h.Until)
	from, to := h.Since.Format(layout), h.Until.Format(layout)
	t := table{Columns: []string{"#", "Stage", "Status", from + strings.Repeat("─", max(width-len(from+to), 1)) + to, "Seen"}}
	for _, row := range h.Rows {
		t.add(row.Number, row.Name, statusWord(row.Status), downsample(row.Strip, width), row.Summary)[2].Status = row.Status
	}
	return t
}

func (h heatMap) empty() bool { return len(h.Rows) == 0 }

func (h heatMap) drawText(p *page) {
	p.draw(h.table(min(max(p.Width-heatTextWidth, shortestStrip), longestStrip)), note{Text: stripLegend})
}

func (h heatMap) markdown(level int) string {
	return h.table(markdownStrip).markdown(level) + "\n\n" + stripLegend
}

const axisParts = 4

func axis(start, end time.Time) (ticks []pin) {
	for i := range axisParts + 1 {
		ticks = append(ticks, pin{float64(i) / axisParts, start.Add(end.Sub(start) / axisParts * time.Duration(i)).Format(clock(start, end))})
	}
	return ticks
}

// Axis labels the time under the strips.
func (h heatMap) Axis() []pin { return axis(h.Since, h.Until) }

// stretch is adjacent cells in one state.
type stretch struct {
	Status diagnose.Status
	Cells  int
	Hint   string
}

// Stretches are what HTML draws of a strip.
func (h heatMap) Stretches(row heatRow) (stretches []stretch) {
	at := func(cell int) time.Time {
		return h.Since.Add(h.Until.Sub(h.Since) / time.Duration(len(row.Strip)) * time.Duration(cell))
	}
	first := 0
	for i, status := range row.Strip {
		if i+1 == len(row.Strip) || row.Strip[i+1] != status {
			stretches = append(stretches, stretch{status, i + 1 - first, string(status) + ", " + text.Period(at(first), at(i+1))})
			first = i + 1
		}
	}
	return stretches
}

// chart draws an episode's failures, or else its latency, in HTML only. Places are fractions of its width and height.
type chart struct {
	Points []chartPoint
	// From and To are the episode's own.
	From, To float64
	Caption  string
	Axis     []pin
}

type chartPoint struct {
	X, Y float64
	Hint string
}

func newChart(e diagnose.Episode, end time.Time) (c chart) {
	type reading struct {
		at    time.Time
		value float64
	}
	var readings []reading
	for _, p := range e.Latency {
		readings = append(readings, reading{p.Time, p.Seconds})
	}
	what, top, words := "Mean time of a call", shortestScale, func(seconds float64) string { return duration(&seconds) }
	if len(e.Failures) > 0 {
		readings = nil
		for _, p := range e.Failures {
			readings = append(readings, reading{p.Time, p.PerSecond})
		}
		what, top, words = "Failures", math.SmallestNonzeroFloat64, func(rate float64) string { return fmt.Sprintf("%.2f a second", rate) }
	}
	if len(readings) < 2 {
		return c
	}
	first := slices.MinFunc([]time.Time{readings[0].at, e.Start}, time.Time.Compare)
	last := slices.MaxFunc([]time.Time{readings[len(readings)-1].at, end}, time.Time.Compare)
	for _, r := range readings {
		top = max(top, r.value)
	}
	for _, r := range readings {
		c.Points = append(c.Points, chartPoint{fractionOf(r.at, first, last), r.value / top, words(r.value) + " at " + text.Moment(r.at)})
	}
	c.From, c.To, c.Axis = fractionOf(e.Start, first, last), fractionOf(end, first, last), axis(first, last)
	c.Caption = what + ", from 0 to " + words(top)
	return c
}

// Line is the points of an SVG polyline in a square of 100.
func (c chart) Line() string {
	return strings.Join(each(c.Points, func(p chartPoint) string { return fmt.Sprintf("%.2f,%.2f", 100*p.X, 100*(1-p.Y)) }), " ")
}

// Length is the episode's share of the width.
func (c chart) Length() float64 { return c.To - c.From }

func (c chart) empty() bool       { return len(c.Points) == 0 }
func (chart) drawText(*page)      {}
func (chart) markdown(int) string { return "" }

// queries are PromQL to be pasted.
type queries []string

// Commands is how every format draws them.
func (q queries) Commands() commands { return commands{"PromQL", q} }

func (q queries) empty() bool         { return len(q) == 0 }
func (q queries) drawText(p *page)    { q.Commands().drawText(p) }
func (q queries) markdown(int) string { return q.Commands().fenced("promql") }

// No chart's scale is shorter than this many seconds, so that a healthy line stays flat.
const shortestScale = 0.05
