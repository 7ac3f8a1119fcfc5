package render

import (
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/reqpath/kubectl-reqpath/internal/feature/top"
)

// SelectionMark begins the row of the selected client.
const SelectionMark = "> "

// LoadScreen lays out the overview for a screen of some lines. It lists as much as fits, and always the selected client.
func LoadScreen(load *top.Load, selected string, width, height int) []string {
	d := loadView{load, Style{Width: width, Terminal: true}}
	at := max(slices.IndexFunc(load.Clients, func(c top.Client) bool { return c.User == selected }), 0)
	// No row takes less than a line.
	clients, resources := min(len(load.Clients), height), min(len(load.Resources), height)
	footnotes := []block{d.deprecated(), d.limits()[0]}
	for {
		blocks := []block{d.clients(max(at+1-max(clients, 1), 0), clients, selected), d.resources(resources)}
		lines := d.lines(append(blocks, footnotes...))
		switch {
		case len(lines) <= height:
			return lines
		case resources > requestsShown && resources >= clients:
			resources--
		case clients > requestsShown:
			clients--
		case len(footnotes) > 0:
			footnotes = footnotes[1:]
		case resources > 0:
			resources--
		case clients > 1:
			clients--
		default:
			return lines
		}
	}
}

// ClientScreen lays out all that is known of one client, however long.
func ClientScreen(load *top.Load, user string, width int) []string {
	d := loadView{load, Style{Width: width, Terminal: true, Wide: true}}
	at := slices.IndexFunc(load.Clients, func(c top.Client) bool { return c.User == user })
	if at < 0 {
		return d.lines([]block{titled(user, note{Text: "this client has had no request running lately"})})
	}
	c := load.Clients[at]
	requests := table{Columns: append(slices.Clone(usageColumns), "Request")}
	for _, r := range c.Requests {
		requests.add(append(usageCells(r.Usage), requestName(r))...)
	}
	var hint note
	if len(c.Mitigations) > 0 {
		hint.Text = "on quitting, the commands that contain it are printed"
	}
	// A command that a screen has cut or wrapped cannot be pasted.
	c.Next, c.Mitigations = nil, nil
	blocks := slices.Concat([]block{requests}, d.followUp(c, true), []block{hint}, d.members(c))
	return d.lines([]block{titled(c.Name()+" at "+strings.Join(c.PriorityLevels, ", "), blocks...)})
}

func (d loadView) lines(blocks []block) (lines []string) {
	var out strings.Builder
	// Nothing here can fail: the text goes to memory.
	_ = d.document(blocks...).write(&out, d.Style)
	for line := range strings.Lines(out.String()) {
		lines = append(lines, fold(strings.TrimSuffix(line, "\n"), d.Width)...)
	}
	return lines
}

// fold breaks a name that is wider than the screen, which would cut it off. What follows keeps the line's indent, if there is room.
func fold(line string, width int) (lines []string) {
	if twwidth.Width(line) <= width {
		return []string{line}
	}
	margin := strings.Repeat(" ", min(max(len(line)-len(strings.TrimLeft(line, " ")), 2*len(indent)), width/2))
	current, used := "", 0
	for _, r := range line {
		size := twwidth.Width(string(r))
		if used+size > width && used > len(margin) {
			lines, current, used = append(lines, current), margin, len(margin)
		}
		current += string(r)
		used += size
	}
	return append(lines, current)
}
