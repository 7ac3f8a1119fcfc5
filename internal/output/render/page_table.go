package render

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Widths, in a terminal's columns.
const (
	// With less room than this, the last column goes below the others.
	narrowestColumn = 20
	// Below this width, the request path fits only without bars and with single spaces.
	crampedWidth = 50
	// A bar gets what the request path's text does not need, within these bounds.
	pathTextWidth, shortestBar, longestBar = 74, 6, 20
)

func (t table) drawText(p *page) {
	if !t.Obvious {
		var header []cell
		for _, name := range t.Columns {
			header = append(header, cell{Text: strings.ToUpper(name)})
		}
		t.Rows = append([][]cell{header}, t.Rows...)
	}
	leads := t.leadingColumns(p)
	width := twwidth.Width(leads[0])
	for i, row := range t.Rows {
		last := row[len(row)-1]
		switch {
		case t.OneLineEach:
			p.verbatim(statusTints[last.Status], leads[i], last.Text)
		case t.Clipped && width+narrowestColumn <= p.room():
			p.line(leads[i], statusTints[last.Status], text.Shorten(text.Inert(last.Text), p.room()-width))
		case width+narrowestColumn <= p.room():
			p.paragraph(statusTints[last.Status], leads[i], width, last.Text)
		case width <= p.room()+1 || t.Obvious: // The gap after the columns needs no room.
			p.line(leads[i], plain, "")
			if last.Text != "" {
				p.paragraph(statusTints[last.Status], indent+indent, 2*len(indent), last.Text)
			}
		case i > 0:
			t.record(row).drawText(p)
		}
	}
}

// record words a row that cannot be aligned in the room that there is.
func (t table) record(row []cell) bullets {
	var fields []string
	for i, c := range row {
		if c.Text != "" && !slices.Contains(t.Hidden, t.Columns[i]) {
			fields = append(fields, strings.ToLower(t.Columns[i])+" "+c.Text)
		}
	}
	return bullets{strings.Join(fields, ", ")}
}

// leadingColumns aligns all but the last cell of each row, in lines of one width.
func (t table) leadingColumns(p *page) []string {
	gap, track := "  ", min(max(p.Width-pathTextWidth, shortestBar), longestBar)
	if p.Width < crampedWidth {
		gap, track = " ", 0
	}
	var out strings.Builder
	writer := tablewriter.NewTable(&out,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{
			Borders:  tw.BorderNone,
			Settings: tw.Settings{Lines: tw.LinesNone, Separators: tw.SeparatorsNone},
		})),
		tablewriter.WithRowAutoWrap(tw.WrapNone), tablewriter.WithRowAlignment(tw.AlignLeft),
		tablewriter.WithPadding(tw.Padding{Right: gap, Overwrite: true}), tablewriter.WithTrimLine(tw.Off),
	)
	for _, row := range t.Rows {
		var entries []string
		for i, c := range row[:len(row)-1] {
			entry := p.paint(statusTints[c.Status], text.Inert(c.Text))
			if c.Bar != nil {
				entry += " " + strings.Repeat("█", int(math.Round(c.Bar.Length*float64(track))))
			}
			if !slices.Contains(t.Hidden, t.Columns[i]) {
				entries = append(entries, entry)
			}
		}
		p.err = cmp.Or(p.err, writer.Append(entries))
	}
	p.err = cmp.Or(p.err, writer.Render())
	return strings.Split(out.String(), "\n")
}
