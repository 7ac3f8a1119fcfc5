package render

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, s := range texts {
		row[i].text = s
	}
	return row
}

// surroundings prints what was learnt on the way, and is no finding.
func (p *page) surroundings(report *diagnose.Report) {
	if report.Connection == nil {
		return
	}
	p.heading("Connection")
	details := report.Connection.Details
	if run := report.Run; run.User != "" {
		details = append(slices.Clone(details), "you are "+run.User+", in "+text.List(run.Groups, 12))
	}
	for _, line := range details {
		p.paragraph(plain, "  - ", 4, line)
	}
	if report.Storage != nil {
		p.heading("etcd")
		p.paragraph(plain, "  - ", 4, report.Storage.Summary)
	}
}

func (p *page) traffic(traffic *diagnose.Traffic) {
	if traffic == nil {
		return
	}
	p.heading("Other clients: " + traffic.Summary)
	var stages, rejections [][]cell
	for _, s := range traffic.Stages {
		stages = append(stages, cells(s.ID.Name(), fmt.Sprintf("%.1f/s", s.PerSecond), strconv.Itoa(s.Errors), duration(s.MeanSeconds), duration(s.P99Within)))
	}
	p.table([]string{"STAGE", "RATE", "ERRORS", "MEAN", "P99 WITHIN"}, stages)
	for _, r := range traffic.Rejections {
		rejections = append(rejections, cells(strconv.Itoa(r.Calls), strconv.Itoa(r.Denied), strconv.Itoa(r.CallErrors),
			strconv.Itoa(r.InternalErrors), strconv.Itoa(r.FailedOpen), r.Webhook))
	}
	if len(rejections) > 0 {
		p.blank()
		p.table([]string{"CALLS", "DENIED", "CALL ERRORS", "INTERNAL", "FAILED OPEN", "WEBHOOK"}, rejections)
	}
}

// unexercised lists the webhooks that nothing reached, grouped by the reason.
func (p *page) unexercised(webhooks []diagnose.WebhookStatus) {
	byReason := map[string][]string{}
	var reasons []string
	for _, w := range webhooks {
		if w.Exercised {
			continue
		}
		if byReason[w.Summary] == nil {
			reasons = append(reasons, w.Summary)
		}
		byReason[w.Summary] = append(byReason[w.Summary], w.Name)
	}
	if len(reasons) > 0 {
		p.heading("Webhooks not exercised")
	}
	for _, reason := range reasons {
		p.paragraph(plain, "  - ", 4, text.List(byReason[reason], 5)+": "+reason)
	}
}

func (p *page) webhooks(webhooks []diagnose.WebhookStatus) {
	var rows [][]cell
	for _, w := range webhooks {
		summary := "not exercised: " + w.Summary
		if w.Exercised {
			summary = w.Summary
		}
		if w.HandlerSeconds != nil {
			summary += "; handler " + duration(w.HandlerSeconds)
		}
		rows = append(rows, cells(strconv.Itoa(w.Stage.Number()), w.Name, w.FailurePolicy, duration(&w.TimeoutSeconds), duration(w.Seconds), summary))
	}
	if len(rows) > 0 {
		p.blank()
		p.table([]string{"#", "WEBHOOK", "POLICY", "TIMEOUT", "MEAN", "CALLED"}, rows)
	}
}

func (p *page) probes(probes []diagnose.ProbeResult) {
	var rows [][]cell
	for _, probe := range probes {
		rows = append(rows, cells(probe.AuditID, codeOf(probe), duration(&probe.Seconds), probe.Name))
	}
	if len(rows) > 0 {
		p.blank()
		p.table([]string{"AUDIT-ID", "CODE", "TIME", "REQUEST"}, rows)
	}
}
