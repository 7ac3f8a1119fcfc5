package render

import (
	"io"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// writeMarkdown uses GitHub's dialect. The first level of heading is left to the ticket.
func (d document) writeMarkdown(w io.Writer) error {
	whole := titled(d.Headline, append([]block{bullets{d.Subtitle, d.Origin}}, d.Blocks...)...)
	if d.Status != "" {
		whole.Title = upperCase(d.Status) + ": " + d.Headline
	}
	_, err := io.WriteString(w, whole.markdown(2)+"\n")
	return err
}

func (s section) markdown(level int) string {
	title := markdownText(s.Title)
	if s.Status != "" {
		title = statusWord(s.Status) + ": " + title
	}
	parts := []string{strings.Repeat("#", level) + " " + title}
	if s.Folded {
		parts[0] = "<details><summary>" + title + "</summary>"
	}
	for _, b := range s.Blocks {
		if part := b.markdown(level + 1); part != "" {
			parts = append(parts, part)
		}
	}
	if s.Folded {
		parts = append(parts, "</details>")
	}
	return strings.Join(parts, "\n\n")
}

func (n note) markdown(int) string {
	if n.Label == "" {
		return markdownText(n.Text)
	}
	return "**" + n.Label + ":** " + markdownInline(n.Text)
}

func (b bullets) markdown(int) string { return "- " + strings.Join(each(b, markdownText), "\n- ") }

func (m marked) markdown(level int) string { return bullets(m.Items).markdown(level) }

func (c commands) markdown(int) string { return c.fenced("sh") }

func (c commands) fenced(language string) string {
	body, fence := strings.Join(each(c.Lines, pasteable), "\n"), "```"
	for _, run := range backticks.FindAllString(body, -1) {
		fence = max(fence, run+"`")
	}
	return "**" + c.Label + ":**\n\n" + fence + language + "\n" + body + "\n" + fence
}

func (diagram) markdown(int) string { return "" }

func (t table) markdown(int) string {
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }
	lines := []string{line(each(t.Columns, markdownInline)), line(slices.Repeat([]string{"---"}, len(t.Columns)))}
	for _, row := range t.Rows {
		lines = append(lines, line(each(row, cell.markdown)))
	}
	return strings.Join(lines, "\n")
}

func (c cell) markdown() string {
	if c.Status == diagnose.Slow || c.Status == diagnose.Fail {
		return "**" + markdownInline(c.Text) + "**"
	}
	return markdownInline(c.Text)
}
