// Package render prints results: for a terminal, as JSON or YAML, and as Markdown or HTML.
package render

import (
	"io"
	"math"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Style is what the terminal and -o ask of a document.
type Style struct {
	Markup Markup
	Width  int
	Color  bool
	// Wide leaves nothing out.
	Wide bool
	// Brief is for a chat or a pager.
	Brief bool
	// Terminal is false for a pipe or a file.
	Terminal bool
}

// Markup is the language of a document that is to be shared. It is empty for plain text.
type Markup string

// The markups, named as -o takes them.
const (
	Markdown Markup = "markdown"
	HTML     Markup = "html"
)

// atMost is a limit that -o wide lifts.
func (s Style) atMost(limit int) int {
	if s.Wide {
		return math.MaxInt
	}
	return limit
}

// firstOf cuts a list to a limit that -o wide lifts. The note counts what was left out.
func firstOf[T any](s Style, limit int, items []T, noun string) ([]T, note) {
	if len(items) <= s.atMost(limit) {
		return items, note{}
	}
	return items[:limit], note{Text: "and " + text.Count(len(items)-limit, "other "+noun) + "; -o wide lists all"}
}

// document is a result worded once, for every format. Its strings are raw: each format escapes them.
type document struct {
	// Status may be empty. Verdict, if set, is the word that a terminal shows for it.
	Status             diagnose.Status
	Verdict            string
	Headline, Subtitle string
	// Origin says when and where the result was made, which only a shared document needs.
	Origin string
	Blocks []block
}

func (d document) write(w io.Writer, style Style) error {
	d.Blocks = nonEmpty(d.Blocks)
	switch {
	case style.Markup == Markdown:
		return d.writeMarkdown(w)
	case style.Markup == HTML:
		return d.writeHTML(w)
	case style.Brief:
		return d.writeBrief(w, style)
	default:
		return d.writeText(w, style)
	}
}

// block is a piece of a document. A new kind needs these methods, and a template of its type's name in html.tmpl.
type block interface {
	// empty blocks are left out, so that whoever builds a document need not check.
	empty() bool
	drawText(p *page)
	// markdown takes the level of a heading at this place.
	markdown(level int) string
}

func nonEmpty(blocks []block) []block {
	return slices.DeleteFunc(blocks, func(b block) bool { return b == nil || b.empty() })
}

// section puts a title over blocks. With a Status it is a verdict, and is drawn even without blocks.
type section struct {
	Status diagnose.Status
	Title  string
	// A terminal leaves out the title of an Obvious section.
	Obvious bool
	// Markdown shows a Folded section only on a click.
	Folded bool
	Blocks []block
}

func titled(title string, blocks ...block) section {
	return section{Title: title, Blocks: nonEmpty(blocks)}
}

func obvious(title string, blocks ...block) section {
	return section{Title: title, Obvious: true, Blocks: nonEmpty(blocks)}
}

// note is a paragraph. Status tints its label; without a label, it is drawn faint.
type note struct {
	Label, Text string
	Status      diagnose.Status
}

type bullets []string

// marked is a list with a marker of its own, which may be empty or indented. Status tints its items.
type marked struct {
	Marker string
	Items  []string
	Status diagnose.Status
}

func paragraphs(texts ...string) marked { return marked{Items: text.Distinct(texts)} }

// commands are to be pasted, so no format wraps or indents their lines. The label may be empty.
type commands struct {
	Label string
	Lines []string
}

// pasteable makes a command inert, and keeps its own line breaks.
func pasteable(command string) string {
	return strings.Join(each(strings.Split(command, "\n"), text.Verbatim), "\n")
}

// diagram draws the request path, in HTML only.
type diagram struct {
	Rows  []diagnose.Row
	Cause diagnose.StageID
}

// table keeps its longest text in the last column, which a terminal wraps.
type table struct {
	Columns []string
	Rows    [][]cell
	// Hidden names the columns that a terminal leaves out.
	Hidden []string
	// A terminal leaves out the header of an Obvious table.
	Obvious bool
	// OneLineEach keeps a terminal from wrapping rows, so that grep finds each whole.
	OneLineEach bool
	// Clipped has a terminal cut the last column short, where it would wrap it.
	Clipped bool
}

// cell is one entry of a table. Status only tints what Text says.
type cell struct {
	Text   string
	Status diagnose.Status
	Bar    *bar
	// Anchor is a target for links, and Hint a tooltip.
	Anchor, Hint string
}

// bar is placed in fractions of its track. A terminal draws only its length.
type bar struct {
	Start, Length float64
	Status        diagnose.Status
}

// add appends a row, and returns it to be tinted.
func (t *table) add(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, s := range texts {
		row[i].Text = s
	}
	t.Rows = append(t.Rows, row)
	return row
}

func (s section) empty() bool  { return len(s.Blocks) == 0 && s.Status == "" }
func (n note) empty() bool     { return n.Text == "" }
func (b bullets) empty() bool  { return len(b) == 0 }
func (m marked) empty() bool   { return len(m.Items) == 0 }
func (c commands) empty() bool { return len(c.Lines) == 0 }
func (d diagram) empty() bool  { return len(d.Rows) == 0 }
func (t table) empty() bool    { return len(t.Rows) == 0 }
