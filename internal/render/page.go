package render

import (
	"io"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"

	"github.com/reqpath/kubectl-reqpath/internal/text"
)

// Style is what the terminal and -o ask of text output.
type Style struct {
	Width int
	Color bool
	Wide  bool
	// Terminal is false for a pipe or a file.
	Terminal bool
}

// tint is an ANSI colour. It only ever repeats what the words say.
type tint string

const (
	plain  tint = ""
	bold   tint = "1"
	dim    tint = "2"
	red    tint = "1;31"
	green  tint = "32"
	yellow tint = "33"
)

// page collects text output. Everything that enters it is made inert first.
type page struct {
	Style
	out strings.Builder
	err error
}

func (p *page) paint(color tint, s string) string {
	if !p.Color || color == plain || s == "" {
		return s
	}
	return "\x1b[" + string(color) + "m" + s + "\x1b[0m"
}

func (p *page) blank() { p.out.WriteByte('\n') }

// paragraph wraps s after lead, and indents the lines that follow by hang.
func (p *page) paragraph(color tint, lead string, hang int, s string) {
	for i, line := range wrap(text.Inert(s), p.Width-twwidth.Width(lead), p.Width-hang) {
		if i > 0 {
			lead = strings.Repeat(" ", hang)
		}
		p.line(lead, color, line)
	}
}

// verbatim prints s on one line however long, as a command to be pasted must be.
func (p *page) verbatim(color tint, lead, s string) { p.line(lead, color, text.Inert(s)) }

func (p *page) line(lead string, color tint, inert string) {
	p.out.WriteString(strings.TrimRight(lead+p.paint(color, inert), " ") + "\n")
}

// wrap breaks only between words, so that names stay whole for search and copying.
func wrap(s string, firstWidth, laterWidth int) []string {
	lines, width, used := []string{""}, firstWidth, 0
	for word := range strings.FieldsSeq(s) {
		size := twwidth.Width(word)
		switch {
		case used == 0:
			lines[0], used = word, size
		case used+1+size > width:
			lines, width, used = append(lines, word), laterWidth, size
		default:
			lines[len(lines)-1] += " " + word
			used += 1 + size
		}
	}
	return lines
}

// cell is one entry of a table.
type cell struct {
	text  string
	color tint
}

const columnGap = 2

// table prints borderless columns, and wraps the last one into the width that is left.
func (p *page) table(header []string, rows [][]cell) {
	last := len(header) - 1
	room := p.Width
	for column := range last {
		widest := len(header[column])
		for _, row := range rows {
			widest = max(widest, twwidth.Width(text.Inert(row[column].text)))
		}
		room -= widest + columnGap
	}
	room = max(room, 20)

	var out strings.Builder
	table := borderless(&out)
	table.Header(header)
	for _, row := range rows {
		entries := make([]string, len(row))
		for column, entry := range row[:last] {
			entries[column] = p.paint(entry.color, text.Inert(entry.text))
		}
		lines := wrap(text.Inert(row[last].text), room, room)
		for i, line := range lines {
			lines[i] = p.paint(row[last].color, line)
		}
		entries[last] = strings.Join(lines, "\n")
		p.fail(table.Append(entries))
	}
	p.fail(table.Render())
	for line := range strings.Lines(out.String()) {
		p.out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

func borderless(w io.Writer) *tablewriter.Table {
	gap := tw.Padding{Right: strings.Repeat(" ", columnGap), Overwrite: true}
	return tablewriter.NewTable(w,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{
			Borders:  tw.BorderNone,
			Settings: tw.Settings{Lines: tw.LinesNone, Separators: tw.SeparatorsNone},
		})),
		tablewriter.WithHeaderAutoFormat(tw.Off), tablewriter.WithHeaderAlignment(tw.AlignLeft),
		tablewriter.WithRowAutoWrap(tw.WrapNone), tablewriter.WithRowAlignment(tw.AlignLeft),
		tablewriter.WithPadding(gap),
	)
}

func (p *page) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *page) writeTo(w io.Writer) error {
	if p.err != nil {
		return p.err
	}
	_, err := io.WriteString(w, p.out.String())
	return err
}
