package render

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// How many of the user's groups are named, and how many of the webhooks that share a reason.
const groupsNamed, webhooksNamed = 12, 5

// history is one line but in -o wide: an incident that is over stays in the counters until the apiserver restarts.
func (d diagnosis) history() block {
	if len(d.History) > 0 && !d.Wide {
		stages := text.Distinct(each(d.History, func(t diagnose.PastTrouble) string { return t.Stage.Name() }))
		return obvious("History", note{Label: "history", Text: "earlier trouble in " + text.List(stages, 1) + "; see -o wide"})
	}
	var blocks []block
	for _, trouble := range d.History {
		blocks = append(blocks, note{Label: "history", Text: trouble.Summary}, commands{"next", d.printed.onlyNew(trouble.Next)})
	}
	return obvious("History", blocks...)
}

func notesSection(title string, notes []string) block {
	var blocks []block
	for _, line := range notes {
		blocks = append(blocks, note{Label: "note", Text: line})
	}
	return obvious(title, blocks...)
}

func (d diagnosis) connection() block {
	if d.Connection == nil {
		return nil
	}
	details := d.printed.onlyNew(d.Connection.Details)
	if d.Run.User != "" {
		details = append(details, "you are "+d.Run.User+", in "+text.List(d.Run.Groups, groupsNamed))
	}
	return titled("Connection", bullets(details))
}

func (d diagnosis) storage() block {
	if d.Storage == nil {
		return nil
	}
	return titled("Stored in etcd", bullets(d.printed.onlyNew([]string{d.Storage.Summary})))
}

func (d diagnosis) traffic() block {
	if d.Traffic == nil {
		return nil
	}
	stages := table{Columns: []string{"Stage", "Rate", "Errors", "Mean", "p99 within"}}
	for _, s := range d.Traffic.Stages {
		stages.add(s.ID.Name(), fmt.Sprintf("%.1f/s", s.PerSecond), strconv.Itoa(s.Errors), duration(s.MeanSeconds), duration(s.P99Within))
	}
	rejections := table{Columns: []string{"Calls", "Denied", "Call errors", "Internal", "Failed open", "Webhook"}}
	for _, r := range d.Traffic.Rejections {
		counts := each([]int{r.Calls, r.Denied, r.CallErrors, r.InternalErrors, r.FailedOpen}, strconv.Itoa)
		rejections.add(append(counts, r.Webhook)...)
	}
	return titled("Other clients", bullets{d.Traffic.Summary}, stages, rejections)
}

// unexercised stands in for the table of webhooks. With a manifest, only the webhooks that it meets matter.
func (d diagnosis) unexercised() block {
	if d.Wide || d.Objects != nil {
		return nil
	}
	missed := slices.DeleteFunc(slices.Clone(d.Webhooks), func(w diagnose.WebhookStatus) bool {
		return w.Exercised || w.Summary == evidence.NotMatched
	})
	lines := groupByReason(missed, webhooksNamed, func(w diagnose.WebhookStatus) (string, string) { return w.Name, w.Summary })
	return titled("Webhooks not tested", bullets(lines))
}

func (d diagnosis) webhooks() block {
	list := table{
		Columns: []string{"#", "Webhook", "Configuration", "Policy", "Timeout", "Mean", "Called"},
		Hidden:  []string{"Configuration"},
	}
	for _, w := range d.Webhooks {
		called := w.Summary
		if !w.Exercised {
			called = "not tested: " + called
		}
		if w.HandlerSeconds != nil {
			called += "; handler " + duration(w.HandlerSeconds)
		}
		number := strconv.Itoa(w.Stage.Number())
		list.add(number, w.Name, w.Configuration, w.FailurePolicy, duration(&w.TimeoutSeconds), duration(w.Seconds), called)
	}
	return obvious("Webhooks", list)
}

func (d diagnosis) requests() block {
	list := table{Columns: []string{"Sent", "Audit-ID", "Code", "Time", "Request"}, Hidden: []string{"Sent"}}
	for _, probe := range d.Probes {
		sent := probe.Started.UTC().Format("15:04:05.000")
		cells := list.add(sent, probe.AuditID, numberOr(probe.Code, "none"), duration(&probe.Seconds), probe.Name)
		if probe.Code == 0 || probe.Code == http.StatusTooManyRequests || probe.Code >= http.StatusInternalServerError {
			cells[2].Status = diagnose.Fail
		}
		cells[0].Bar = newBar(probe.Started.Sub(d.Run.Started).Seconds(), probe.Seconds, d.Run.Seconds, cells[2].Status)
		cells[4].Hint = probe.Method + " " + probe.Path
	}
	requests := obvious("Requests", list, d.legend("The audit log has each request under its Audit-ID. Times are UTC, by the client's clock."))
	requests.Folded = true
	return requests
}
