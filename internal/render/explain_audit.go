package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/explain"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func (p *page) auditLog(audit *explain.Audit) {
	p.blank()
	p.paragraph(plain, "", 2, fmt.Sprintf("Audit log: %s%s; %d failed, %d not found, %d slow; watches skipped: %d",
		text.Count(audit.Requests, "request"), timeSpan(audit.First, audit.Last), audit.Failed, audit.NotFound, audit.Slow, audit.SkippedWatches))

	auditTable(p, "Failures", audit.Failures, 10, []string{"COUNT", "CODE", "STAGE", "USER AND RESOURCE"}, func(f explain.Failure) []string {
		return []string{strconv.Itoa(f.Count), strconv.Itoa(f.Code), failedAt(f), f.User + " on " + f.Resource}
	})
	auditTable(p, "Time in requests of over 500ms", audit.Time, len(audit.Time), []string{"STAGE", "TIME", "SHARE", "LONGEST", "REQUESTS"},
		func(t explain.TimeSpent) []string {
			share := fmt.Sprintf("%.0f%%", 100*t.Seconds/audit.SlowSeconds)
			return []string{partName(t.Part), duration(&t.Seconds), share, duration(&t.MaxSeconds), strconv.Itoa(t.Requests)}
		})
	auditTable(p, "Webhooks that failed open", audit.FailedOpen, 10, []string{"COUNT", "STAGE", "WEBHOOK"}, func(f explain.FailedOpen) []string {
		return []string{strconv.Itoa(f.Count), f.Stage.Name(), f.Webhook}
	})
	auditTable(p, "Slowest requests", audit.Slowest, 5, []string{"TIME", "MOSTLY", "AUDIT-ID AND REQUEST"}, func(r explain.SlowRequest) []string {
		object := strings.Trim(r.Namespace+"/"+r.Name, "/")
		request := fmt.Sprintf("%s %s %s %s by %s (%d)", r.AuditID, r.Verb, r.Resource, object, r.User, r.Code)
		return []string{duration(&r.Seconds), partName(r.Part), request}
	})
	auditTable(p, "Heaviest clients", audit.Clients, 5, []string{"REQUESTS", "LISTS", "FAILED", "TIME", "USER AND AGENT"}, func(c explain.Client) []string {
		who := c.User
		if c.Agent != "" {
			who += " (" + c.Agent + ")"
		}
		return []string{strconv.Itoa(c.Requests), strconv.Itoa(c.Lists), strconv.Itoa(c.Failed), duration(&c.Seconds), who}
	})
}

func auditTable[T any](p *page, title string, items []T, limit int, header []string, describe func(T) []string) {
	if len(items) == 0 {
		return
	}
	list := table{Columns: header}
	for _, item := range items[:min(len(items), p.atMost(limit))] {
		list.add(describe(item)...)
	}
	if len(list.Rows) < len(items) {
		title += " (more with -o wide)"
	}
	titled(title, list).drawText(p)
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
