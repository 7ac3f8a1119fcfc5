package diagnose

import (
	"cmp"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func (v *view) auditBackend() string {
	if names := v.during.of(evidence.AuditErrors).names(); len(names) > 0 {
		return "audit backend " + names[0]
	}
	return "audit backend"
}

func auditFailing(v *view) []Finding {
	f := Finding{
		Stage: stage.Audit, Culprit: v.auditBackend(), Summary: "the audit backend fails, and in blocking-strict mode that refuses requests",
		Next: []string{serverLog("audit")},
	}
	if broken := v.failures(classify.AuditFailed); len(broken) > 0 {
		return one(failed(f.Stage, f.Culprit, f.Summary, broken, f.Next...))
	}
	requests := v.during.of(evidence.FilterTime).named("authentication").count()
	return othersFailing(f, v.during.of(evidence.AuditRejected).count(), requests, "requests were refused by audit")
}

func auditEventsLost(v *view) []Finding {
	lost := v.during.of(evidence.AuditErrors).count()
	f := Finding{
		Stage: stage.Audit, Culprit: v.auditBackend(), impact: degrades, Summary: "the " + v.auditBackend() + " loses events, while requests pass",
		Evidence: []string{"its disk is full, its receiver is down, or its buffer overflows"}, Next: []string{serverLog("audit plugin")},
	}
	if s := v.ownSlowness(v.longest(stage.Audit)); s.status == Slow {
		f.impact, f.took, f.Summary = slows, s.took, "the "+v.auditBackend()+" loses events, and waiting for it takes "+s.phrase()
	}
	return othersFailing(f, lost, cmp.Or(v.during.of(evidence.AuditEvents).count(), lost), "audit events could not be stored")
}

func auditSlow(v *view) []Finding {
	s := v.filterSlowness(stage.Audit, "audit", "audit events")
	return s.finding(Finding{
		Stage: stage.Audit, Culprit: v.auditBackend(), Summary: "the audit backend takes " + s.phrase(),
		Evidence: []string{"in blocking mode each request waits for its events to be stored; in batch mode none does"},
		Next:     []string{"kubectl -n kube-system get pods -l component=kube-apiserver -o yaml | grep -e --audit-"},
	})
}
