package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/reqpath/kubectl-reqpath/internal/feature/top"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// What is listed without -o wide.
const clientsShown, requestsShown, membersShown, resourcesShown, podsShown = 10, 3, 5, 8, 3

// Load prints who loads the apiserver. It goes into detail about the selected user, or else the first.
func Load(w io.Writer, load *top.Load, selected string, style Style) error {
	detailed := max(slices.IndexFunc(load.Clients, func(c top.Client) bool { return c.User == selected }), 0)
	d := loadView{load, style}
	blocks := []block{d.clients(0, style.atMost(clientsShown), ""), d.resources(style.atMost(resourcesShown)), d.deprecated()}
	for i, c := range load.Clients {
		if i == detailed || style.Wide && (i < clientload.MaxLeading || len(c.Members) > 0) {
			blocks = append(blocks, titled(c.Name()+" at "+strings.Join(c.PriorityLevels, ", "), append(d.members(c), d.followUp(c, c.User == selected)...)...))
		}
	}
	return d.document(append(blocks, d.limits()...)...).write(w, style)
}

// loadView words a Load as blocks.
type loadView struct {
	*top.Load
	Style
}

func (d loadView) document(blocks ...block) document {
	subtitle := cmp.Or(d.Context, d.Server)
	if d.Version != "" {
		subtitle += " (" + d.Version + ")"
	}
	if servers := max(d.APIServers, d.MeasuredAPIServers); servers > 0 {
		subtitle += ", " + text.Count(servers, "apiserver") + " reached"
	}
	return document{Headline: d.Summary, Subtitle: subtitle, Origin: utc(d.Started) + ", " + d.Server, Blocks: blocks}
}

func (d loadView) limits() []block {
	return []block{titled("Limits of this run", bullets(d.Limits)), obvious("Next", commands{"next", d.Next})}
}

// timeCell words a time that is absent when it is zero.
func timeCell(seconds float64) string {
	if seconds == 0 {
		return "-"
	}
	return duration(&seconds)
}

func usageCells(u top.Usage) []string {
	return []string{clientload.Percent(u.Share), timeCell(u.Seconds), timeCell(u.QueuedSeconds)}
}

var usageColumns = []string{"Share", "Time", "Queued"}

// clients lists count of them, starting at an index, and marks the selected user if there is one.
func (d loadView) clients(from, count int, selected string) block {
	shown := d.Clients[from:]
	shown = shown[:min(len(shown), count)]
	var rest note
	if hidden := len(d.Clients) - len(shown); hidden > 0 {
		rest.Text = "and " + text.Count(hidden, "other client")
	}
	title := fmt.Sprintf("Clients, estimated from %s in %.0fs", text.Count(d.Samples, "sample"), max(d.Seconds, 1))
	return titled(title, d.clientTable(shown, selected), rest)
}

// The three figures of a row take this many columns, and its requests need at least this many.
const usageWidth, leastRequestsWidth = 28, 26

func (d loadView) clientTable(shown []top.Client, selected string) table {
	var nameWidth, levelWidth int
	for _, c := range shown {
		nameWidth = max(nameWidth, twwidth.Width(text.Inert(c.Name())))
		levelWidth = max(levelWidth, len(strings.Join(c.PriorityLevels, ", ")))
	}
	t := table{Columns: slices.Concat(usageColumns, []string{"Client", "Level", "Requests"})}
	fits := d.Markup != "" || usageWidth+nameWidth+levelWidth+leastRequestsWidth <= d.Width
	if !fits && !d.Wide {
		return d.narrowClientTable(shown, selected)
	}
	if !fits {
		t.Columns = t.Columns[:len(usageColumns)+1]
	}
	t.Clipped = !d.Wide
	for _, c := range shown {
		figures, levels := usageCells(c.Usage), strings.Join(c.PriorityLevels, ", ")
		requests := text.List(each(c.Requests, requestShare), d.atMost(requestsShown))
		if c.User == selected {
			figures[0] = SelectionMark + figures[0]
		}
		if fits {
			t.add(append(figures, c.Name(), levels, requests)...)
		} else {
			t.add(append(figures, c.Name()+" at "+levels+": "+requests)...)
		}
	}
	return t
}

// narrowClientTable keeps each row on one line. It drops the time, which the share stands for, and shortens names.
func (d loadView) narrowClientTable(shown []top.Client, selected string) table {
	const figuresWidth = len("  > 100%  QUEUED  ") + len("  ")
	nameWidth := max(d.Width-figuresWidth-leastRequestsWidth, narrowestColumn)
	t := table{Columns: []string{"Share", "Queued", "Client", "Requests"}, Clipped: true}
	for _, c := range shown {
		share := clientload.Percent(c.Share)
		if c.User == selected {
			share = SelectionMark + share
		}
		name := strings.Replace(text.Inert(c.Name()), "system:serviceaccount:", "sa:", 1)
		t.add(share, timeCell(c.QueuedSeconds), keepEnd(name, nameWidth), strings.Join(each(c.Requests, requestShare), ", "))
	}
	return t
}

// keepEnd cuts the start of a long name, since clients differ at the end.
func keepEnd(name string, width int) string {
	const mark = "..."
	if runes := []rune(name); len(runes) > width {
		return mark + string(runes[len(runes)-width+len(mark):])
	}
	return name
}

func requestShare(r top.Request) string { return requestName(r) + " " + clientload.Percent(r.Share) }

func requestName(r top.Request) string {
	if r.Object != "" {
		return r.String() + " (" + r.Object + ")"
	}
	return r.String()
}

func (d loadView) members(c top.Client) []block {
	shown, rest := firstOf(d.Style, membersShown, c.Members, "node")
	return []block{d.clientTable(shown, ""), rest}
}

// followUp says where a client runs and how to contain it. A light client's containment is only noise, unless it was asked for.
func (d loadView) followUp(c top.Client, asked bool) []block {
	lines := each(c.Workloads, func(w top.Workload) string {
		line := "used by " + clientload.DescribeWorkload(w.Kind, w.Namespace+"/"+w.Name, len(w.Pods))
		if w.Kind == "Pod" {
			return line
		}
		return line + ": " + text.List(w.Pods, d.atMost(podsShown))
	})
	lines, rest := firstOf(d.Style, membersShown, lines, "workload")
	lines = text.Distinct(append(slices.Clip(lines), rest.Text))
	if !c.Busy() && !d.Wide && !asked {
		return []block{bullets(lines)}
	}
	blocks := []block{bullets(append(lines, c.Notes...)), commands{"next", c.Next}}
	return append(blocks, mitigationBlocks(c.Mitigations, d.Style)...)
}

// In a terminal narrower than this, only a resource's time and rate fit.
const narrowForRates = 80

func (d loadView) resources(count int) block {
	shown := slices.Clone(d.Resources[:min(len(d.Resources), count)])
	// Watches take no time, and so come last, however many events they carry.
	if at := slices.IndexFunc(d.Resources, func(r top.Resource) bool { return r.EventsPerSecond > 0 }); at >= len(shown) && count > 1 {
		shown[count-1] = d.Resources[at]
	}
	t := table{Columns: []string{"Time", "Req/s", "Errors/s", "Bytes/s", "Read:returned", "Events/s", "Request"}, Clipped: !d.Wide}
	for _, r := range shown {
		t.add(timeCell(r.Seconds), rateCell(r.RequestsPerSecond), rateCell(r.ErrorsPerSecond), bytesCell(r.BytesPerSecond), listCost(r),
			rateCell(r.EventsPerSecond), r.String())
	}
	for i := 2; i < len(t.Columns)-1; i++ {
		unused := !slices.ContainsFunc(t.Rows, func(row []cell) bool { return row[i].Text != "-" })
		if unused || d.Width < narrowForRates && !d.Wide {
			t.Hidden = append(t.Hidden, t.Columns[i])
		}
	}
	title := fmt.Sprintf("Requests of all clients, exact from the metrics over %.0fs", max(d.MeasuredSeconds, 1))
	if d.MeasuredAPIServers < d.APIServers {
		title += ", of " + text.Count(d.MeasuredAPIServers, "apiserver")
	}
	var rest note
	if hidden := len(d.Resources) - len(shown); hidden > 0 && count > 0 {
		rest.Text = "and " + text.Count(hidden, "other kind")
	}
	return titled(title, t, rest)
}

func rateCell(x float64) string {
	if x == 0 {
		return "-"
	}
	return text.Rate(x)
}

func bytesCell(x float64) string {
	if x == 0 {
		return "-"
	}
	return text.Bytes(int64(x))
}

func listCost(r top.Resource) string {
	switch {
	case r.ObjectsReadPerSecond == 0:
		return "-"
	case r.FromEtcd:
		return fmt.Sprintf("%.0f:1 etcd", r.ReadPerReturned)
	default:
		return fmt.Sprintf("%.0f:1 cache", r.ReadPerReturned)
	}
}

func (d loadView) deprecated() block {
	return titled("Deprecated APIs requested since the apiserver started", bullets(each(d.Deprecated, func(api top.Deprecated) string {
		removal, callers := "no removal planned", "caller unknown"
		if api.RemovedRelease != "" {
			removal = "removed in " + api.RemovedRelease
		}
		if len(api.Callers) > 0 {
			callers = "called by " + text.List(api.Callers, d.atMost(requestsShown))
		}
		return fmt.Sprintf("%s: %s; %s", api, removal, callers)
	})))
}
