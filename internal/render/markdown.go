package render

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/compare"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Markdown prints a whole diagnosis for a ticket or a chat, in GitHub's dialect.
func Markdown(w io.Writer, report compare.Report) error {
	blocks := []string{
		"## " + strings.ToUpper(string(report.Status)) + ": " + markdownText(report.Summary),
		markdownList([]string{report.Run.Summary, runLine(report.Run)}),
	}
	for _, s := range slices.Concat(
		filled(findingsSection(report.Report), pathSection(report.Rows()), comparisonSection(report.Comparison)),
		background(report.Report), filled(requestsSection(report.Probes)),
	) {
		blocks = append(blocks, "### "+markdownText(s.Title))
		for _, p := range s.Parts {
			blocks = append(blocks, markdownPart(p)...)
		}
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n\n")+"\n")
	return err
}

func pathSection(rows []diagnose.Row) section {
	g := newGrid("#", "Stage", "Status", "Time", "Seen")
	for _, row := range rows {
		g.add(numberOf(row.ID), row.ID.Name(), statusWord(row.Status), duration(row.Seconds), row.Summary)[2].Status = row.Status
	}
	return section{"Request path", []part{{Table: g}, {Text: stageTimesNote}}}
}

func requestsSection(probes []diagnose.ProbeResult) section {
	if len(probes) == 0 {
		return section{}
	}
	g := newGrid("Sent (UTC)", "Request", "Code", "Time", "Audit-ID")
	for _, probe := range probes {
		g.add(utcClock(probe.Started), probe.Name, codeOf(probe), duration(&probe.Seconds), probe.AuditID)
	}
	return section{"Requests", []part{{Text: auditIDNote, Table: g}}}
}

func markdownPart(p part) (blocks []string) {
	if p.Heading != "" {
		blocks = append(blocks, fmt.Sprintf("#### %s: %s", statusWord(p.Status), markdownText(p.Heading)))
	}
	if p.Warning != "" {
		blocks = append(blocks, "**Warning:** "+markdownText(p.Warning))
	}
	if p.Text != "" {
		blocks = append(blocks, markdownText(p.Text))
	}
	if len(p.Bullets) > 0 {
		blocks = append(blocks, markdownList(p.Bullets))
	}
	if p.Table != nil {
		blocks = append(blocks, markdownTable(p.Table))
	}
	if len(p.Commands) > 0 {
		blocks = append(blocks, markdownCommands(p.Commands))
	}
	for _, detail := range p.Details {
		blocks = append(blocks, markdownPart(detail)...)
	}
	return blocks
}

func markdownList(items []string) string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = "- " + markdownText(item)
	}
	return strings.Join(lines, "\n")
}

func markdownTable(g *grid) string {
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }
	lines := []string{line(g.Header), line(slices.Repeat([]string{"---"}, len(g.Header)))}
	for _, row := range g.Rows {
		cells := make([]string, len(row))
		for i, e := range row {
			cells[i] = markdownInline(e.Text)
			if e.Status == diagnose.Slow || e.Status == diagnose.Fail {
				cells[i] = "**" + cells[i] + "**"
			}
		}
		lines = append(lines, line(cells))
	}
	return strings.Join(lines, "\n")
}

func markdownCommands(commands []string) string {
	lines := make([]string, len(commands))
	for i, command := range commands {
		lines[i] = text.Inert(command)
	}
	body, fence := strings.Join(lines, "\n"), 3
	for _, run := range backticks.FindAllString(body, -1) {
		fence = max(fence, len(run)+1)
	}
	return strings.Repeat("`", fence) + "sh\n" + body + "\n" + strings.Repeat("`", fence)
}
