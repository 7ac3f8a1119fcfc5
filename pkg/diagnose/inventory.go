package diagnose

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func (v *view) unexercised(w evidence.Webhook) evidence.Unexercised {
	for _, left := range v.Unexercised {
		if left.WebhookRef == w.WebhookRef {
			return left
		}
	}
	return evidence.Unexercised{}
}

// exercised reports whether a webhook was called during the run, and by what or why not.
func (v *view) exercised(w evidence.Webhook) (bool, string) {
	called := v.webhookCalls(w.Phase, w.Name).count() > 0
	why := v.unexercised(w).Why
	for _, a := range v.all(append(dryRunKinds, evidence.ProbeRehearsal)...) {
		if !a.meets(w.Phase, w.Name) {
			continue
		}
		// An earlier mutating webhook's refusal keeps a request from the later ones.
		through := v.passed(a, w.Phase) && (w.Phase == evidence.Validating && (a.OK() || a.fault.Webhook) || w.Phase == evidence.Mutating && v.stageOfFault(a.fault) != stageOf(w.Phase))
		switch {
		case a.fault.Culprit == w.Name && !w.HasSideEffects || called || through && !v.counted(a.Probe):
			return true, "by " + article(probeName(a.Probe))
		case through:
			why = cmp.Or(why, "our "+a.Subject+" passed without calling it")
		case a.Code == http.StatusForbidden && strings.HasPrefix(obstacle(&a.Probe), "needs"):
			why = cmp.Or(why, obstacle(&a.Probe))
		default:
			why = cmp.Or(why, "our "+a.Subject+" was stopped before it: "+cmp.Or(a.fault.Summary, text.Shorten(a.Message, 80)))
		}
	}
	if called {
		return true, "by other clients"
	}
	return false, cmp.Or(why, "the run ended first")
}

// counted reports whether the metrics are sure to include a probe.
func (v *view) counted(p evidence.Probe) bool {
	return v.measured && v.Metrics.Probing != nil && p.Start.After(v.Metrics.Probing.Start) && v.apiServers() <= 1
}

func (v *view) webhookStatuses() []WebhookStatus {
	statuses := []WebhookStatus{}
	for _, w := range v.Webhooks {
		status := WebhookStatus{
			Name: w.Name, Configuration: w.Configuration, Stage: stageOf(w.Phase), FailurePolicy: failurePolicy(w), TimeoutSeconds: w.Timeout.Seconds(),
		}
		status.Exercised, status.Summary = v.exercised(w)
		if calls := v.webhookCalls(w.Phase, w.Name).histogram(); calls.count > 0 {
			status.Calls, status.Seconds = int(calls.count), seconds(calls.mean())
		}
		if handler, mean := v.handlerTime(w.Name); handler.Calls > 0 {
			status.HandlerSeconds = seconds(mean)
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func (v *view) probeResults() []ProbeResult {
	results := []ProbeResult{}
	for _, p := range v.Probes {
		results = append(results, ProbeResult{
			Name: probeName(p), Method: p.Method, Path: p.Path, Started: p.Start, Seconds: *seconds(p.Elapsed), Code: p.Code, AuditID: p.AuditID,
		})
	}
	return results
}
