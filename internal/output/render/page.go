package render

import (
	"bytes"
	"cmp"
	"io"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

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

var statusTints = map[diagnose.Status]tint{
	diagnose.OK: green, diagnose.Warn: yellow, diagnose.Slow: red, diagnose.Fail: red, diagnose.Unknown: dim,
}

// page collects text output. Everything that enters it is made inert first.
type page struct {
	Style
	// margin begins every line.
	margin string
	out    bytes.Buffer
	err    error
}

func (p *page) paint(color tint, s string) string {
	if !p.Color || color == plain || s == "" {
		return s
	}
	return "\x1b[" + string(color) + "m" + s + "\x1b[0m"
}

// blank leaves an empty line, unless there is one or the page is new.
func (p *page) blank() {
	if p.out.Len() > 0 && !bytes.HasSuffix(p.out.Bytes(), []byte("\n\n")) {
		p.out.WriteByte('\n')
	}
}

func (p *page) room() int { return p.Width - len(p.margin) }

// paragraph wraps s after lead, and indents the lines that follow by hang.
func (p *page) paragraph(color tint, lead string, hang int, s string) {
	if lead == "" && s == "" {
		return
	}
	for i, line := range wrap(text.Inert(s), p.room()-twwidth.Width(lead), p.room()-hang) {
		if i > 0 {
			lead = strings.Repeat(" ", hang)
		}
		p.line(lead, color, line)
	}
}

// verbatim prints s on one line however long, as a command to be pasted must be.
func (p *page) verbatim(color tint, lead, s string) { p.line(lead, color, text.Verbatim(s)) }

func (p *page) line(lead string, color tint, inert string) {
	p.out.WriteString(strings.TrimRight(p.margin+lead+p.paint(color, inert), " ") + "\n")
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

func (d document) writeText(w io.Writer, style Style) error {
	p := &page{Style: style}
	var lead string
	if d.Status != "" {
		lead = p.paint(statusTints[d.Status], cmp.Or(d.Verdict, upperCase(d.Status))) + "  "
	}
	if style.Terminal {
		p.paragraph(bold, lead, twwidth.Width(lead), d.Headline)
	} else if d.Headline != "" {
		// Unwrapped, so that "head -1" gets the whole answer.
		p.verbatim(bold, lead, d.Headline)
	}
	p.paragraph(dim, "", 0, d.Subtitle)
	p.draw(d.Blocks...)
	return p.writeTo(w)
}

func (p *page) writeTo(w io.Writer) error {
	if p.err != nil {
		return p.err
	}
	_, err := p.out.WriteTo(w)
	return err
}

func (p *page) draw(blocks ...block) {
	for _, b := range nonEmpty(blocks) {
		b.drawText(p)
	}
}

const indent = "  "

func (s section) drawText(p *page) {
	outer := p.margin
	switch {
	case s.Status != "":
		p.blank()
		p.paragraph(bold, p.paint(statusTints[s.Status], statusWord(s.Status))+"  ", len("WARN  "), s.Title)
	case s.Obvious:
		p.blank()
	default:
		p.blank()
		p.paragraph(bold, "", len(indent), s.Title)
	}
	if !s.Obvious {
		p.margin += indent
	}
	for i, b := range s.Blocks {
		if t, ok := b.(table); ok && !t.Obvious && i > 0 {
			p.blank()
		}
		b.drawText(p)
	}
	p.margin = outer
}

func (n note) drawText(p *page) {
	if n.Label == "" {
		p.paragraph(dim, "", 0, n.Text)
		return
	}
	p.paragraph(plain, p.paint(statusTints[n.Status], n.Label+":")+" ", len("note: "), n.Text)
}

func (b bullets) drawText(p *page) { marked{Marker: "- ", Items: b}.drawText(p) }

func (m marked) drawText(p *page) {
	for _, item := range m.Items {
		p.paragraph(statusTints[m.Status], m.Marker, len(m.Marker), item)
	}
}

func (c commands) drawText(p *page) {
	lead := strings.TrimPrefix(c.Label+": ", ": ")
	for _, command := range c.Lines {
		first, rest, continues := strings.Cut(command, "\n")
		p.verbatim(plain, lead, first)
		if continues {
			// An indent would become part of a quoted value, and hide the end of a here-document.
			p.out.WriteString(pasteable(rest) + "\n")
		}
		lead = strings.Repeat(" ", len(lead))
	}
}

func (diagram) drawText(*page) {}
