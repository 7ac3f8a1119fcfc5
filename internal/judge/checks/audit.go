package checks

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func auditRow(in Input) Row {
	switch events := in.During.Of(evidence.AuditEvents).Count(); {
	case events > 0:
		return works(fmt.Sprintf("%s, %.0f lost", text.Count(events, "event"), in.During.Of(evidence.AuditErrors).Count()))
	case in.Measured && in.SinceStart.Of(evidence.AuditEvents).Count() == 0:
		return unseen("off: it has logged no event")
	case in.Measured:
		return unseen("no events during the run")
	case in.Metrics != nil:
		return unseen("no second scrape to subtract")
	default:
		return unseen(wording.Obstacle(in.Lookup("get", "/metrics")))
	}
}

func auditBackend(in Input) string {
	return strings.TrimSpace("audit backend " + cmp.Or(in.During.Of(evidence.AuditErrors).Names()...))
}

func auditFailing(in Input) []Finding {
	f := Finding{
		Stage: stage.Audit, Culprit: auditBackend(in), Next: next(serverLog("audit")),
		Summary: "the audit backend fails, and in blocking-strict mode that refuses requests",
	}
	refused, requests := in.During.Of(evidence.AuditRejected).Count(), in.During.Filter(stage.Authn).Count()
	return either(ifFailed(f, in.Failures(classify.AuditFailed)), othersFailing(in, f, refused, requests, "requests were refused by audit"))
}

func auditEventsLost(in Input) []Finding {
	f := Finding{
		Stage: stage.Audit, Culprit: auditBackend(in), Summary: "the " + auditBackend(in) + " loses events, while requests pass",
		Evidence: []string{"its disk is full, its receiver is down, or its buffer overflows"},
		Next:     next(serverLog("audit plugin")), Impact: finding.Degrades,
	}
	if s := ownSlowness(in, in.Shares.Of(stage.Audit)); s.status == finding.Slow {
		f.Summary = "the " + f.Culprit + " loses events, and waiting for it takes " + s.phrase(in)
		f.Impact, f.Took, f.Explains = finding.Slows, s.took, facts.Purposes(s.probe)
	}
	lost := in.During.Of(evidence.AuditErrors).Count()
	return othersFailing(in, f, lost, in.During.Of(evidence.AuditEvents).Count(), "audit events could not be stored")
}

func auditSlow(in Input) []Finding {
	s := filterSlowness(in, stage.Audit, "audit events")
	return s.report(Finding{
		Stage: stage.Audit, Culprit: auditBackend(in), Summary: "the audit backend takes " + s.phrase(in),
		Evidence: []string{"in blocking mode each request waits for its events to be stored; in batch mode none does"},
		Next:     next(command.New("kubectl -n kube-system get pods -l component=kube-apiserver -o yaml | grep -e --audit-")),
	})
}
