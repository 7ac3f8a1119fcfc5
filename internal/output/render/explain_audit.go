package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/feature/explain"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func (s Style) auditLog(audit *explain.Audit) []block {
	totals := paragraphs(fmt.Sprintf("Audit log: %s%s; %d failed, %d not found, %d slow; watches skipped: %d",
		text.Count(audit.Requests, "request"), timeSpan(audit.First, audit.Last), audit.Failed, audit.NotFound, audit.Slow, audit.SkippedWatches))

	failures := table{Columns: []string{"Count", "Code", "Stage", "User and resource"}}
	for _, f := range audit.Failures {
		failures.add(strconv.Itoa(f.Count), strconv.Itoa(f.Code), failedAt(f), f.User+" on "+f.Resource)
	}
	spent := table{Columns: []string{"Stage", "Time", "Share", "Longest", "Requests"}}
	for _, t := range audit.Time {
		share := fmt.Sprintf("%.0f%%", 100*t.Seconds/audit.SlowSeconds)
		spent.add(partName(t.Part), duration(&t.Seconds), share, duration(&t.MaxSeconds), strconv.Itoa(t.Requests))
	}
	failedOpen := table{Columns: []string{"Count", "Stage", "Webhook"}}
	for _, f := range audit.FailedOpen {
		failedOpen.add(strconv.Itoa(f.Count), f.Stage.Name(), f.Webhook)
	}
	slowest := table{Columns: []string{"Time", "Mostly", "Audit-ID and request"}}
	for _, r := range audit.Slowest {
		object := strings.Trim(r.Namespace+"/"+r.Name, "/")
		request := fmt.Sprintf("%s %s %s %s by %s (%d)", r.AuditID, r.Verb, r.Resource, object, r.User, r.Code)
		slowest.add(duration(&r.Seconds), partName(r.Part), request)
	}
	clients := table{Columns: []string{"Time", "Requests", "Lists", "Failed", "User and agent"}}
	for _, c := range audit.Clients {
		clients.add(duration(&c.Seconds), strconv.Itoa(c.Requests), strconv.Itoa(c.Lists), strconv.Itoa(c.Failed), withAgent(c.User, c.Agent))
	}
	deprecated := table{Columns: []string{"Count", "Removed in", "API", "User and agent"}}
	for _, d := range audit.Deprecated {
		deprecated.add(strconv.Itoa(d.Count), cmp.Or(d.RemovedRelease, "-"), d.APIVersion+" "+d.Resource, withAgent(d.User, d.Agent))
	}
	return []block{
		obvious("Totals", totals),
		s.firstRows("Failures", failures, entriesShown),
		titled("Time in requests of over 500ms", spent),
		s.firstRows("Webhooks that failed open", failedOpen, entriesShown),
		s.firstRows("Slowest requests", slowest, entriesAmongOthers),
		s.firstRows("Heaviest clients, by the server's time", clients, entriesAmongOthers),
		s.firstRows("Callers of deprecated APIs", deprecated, entriesShown),
	}
}

func withAgent(user, agent string) string {
	if agent == "" {
		return user
	}
	return user + " (" + agent + ")"
}

// firstRows puts a title over a table, which the default view cuts short.
func (s Style) firstRows(title string, t table, limit int) section {
	if len(t.Rows) > s.atMost(limit) {
		t.Rows, title = t.Rows[:limit], title+" (more with -o wide)"
	}
	return titled(title, t)
}

func partName(part string) string {
	if part == "likely-commit" {
		return "likely etcd commit"
	}
	return stage.ID(part).Name()
}

// failedAt fits a stage or its candidates into a column.
func failedAt(f explain.Failure) string {
	switch {
	case f.Stage != "":
		return f.Stage.Name()
	case len(f.Candidates) == 2 && slices.Contains(f.Candidates, stage.Mutating) && slices.Contains(f.Candidates, stage.Validating):
		return "either admission"
	}
	return "maybe " + f.Candidates[0].Name()
}
