package monitor

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// keyOf identifies a finding from cycle to cycle. It stays the same when a slow webhook begins to time out.
func keyOf(f diagnose.Finding) finding.Subject { return compare.SubjectOf(f).InEitherPhase() }

// strayCheck reports a try or two that went wrong, which is too few for a finding of ours.
const strayCheck = "intermittent"

// reportable findings may be announced. Symptoms and strays only keep an announced finding open.
func reportable(f diagnose.Finding) bool { return f.ID != strayCheck && f.SymptomOf == "" }

func isFault(f diagnose.Finding) bool { return reportable(f) && worse(f.Status, diagnose.Warn) }

func worse(a, b diagnose.Status) bool { return a.Urgency() > b.Urgency() }

// result is one run and its report.
type result struct {
	run    *evidence.Run
	report *diagnose.Report
	full   bool
	// findings has the first for each key, without those that --ignore accepts.
	findings map[finding.Subject]diagnose.Finding
}

func newResult(run *evidence.Run, report *diagnose.Report, full bool) result {
	r := result{run, report, full, map[finding.Subject]diagnose.Finding{}}
	for _, f := range report.Findings {
		// A light run reads too little to tell whether a hazard is there.
		if f.Ignored || f.Hazard && !full {
			continue
		}
		if first, seen := r.findings[keyOf(f)]; !seen || reportable(f) && !reportable(first) {
			r.findings[keyOf(f)] = f
		}
	}
	return r
}

// supersedes reports whether a full run blames something that the light one before it did not, and so explains it better.
func (r result) supersedes(light result) bool {
	for key, f := range r.findings {
		if _, shared := light.findings[key]; isFault(f) && !shared {
			return true
		}
	}
	return false
}

// webhook is nil for a name that the run does not list.
func (r result) webhook(name string) *evidence.Webhook {
	for _, w := range r.run.Webhooks {
		if w.Name == name {
			return &w
		}
	}
	return nil
}

// lacksWebhook is false unless the webhooks of both phases could be read.
func (r result) lacksWebhook(name string) bool {
	read := func(resource string) bool {
		return slices.ContainsFunc(r.run.Probes, func(p evidence.Probe) bool { return p.Access.Resource == resource && p.Access.Verb == "list" && p.OK() })
	}
	return r.webhook(name) == nil && read("mutatingwebhookconfigurations") && read("validatingwebhookconfigurations")
}

// scattered reports whether a request was quick and good in between bad tries of the same. Tries that overlap have no order.
func scattered(run *evidence.Run) bool {
	slowAfter := cmp.Or(run.Settings.SlowAfter, evidence.DefaultSlowAfter)
	bad := func(p evidence.Probe) bool { return isTimed(p) && (probeset.Failed(p) || p.Elapsed >= slowAfter) }
	failures := slices.DeleteFunc(slices.Clone(run.Probes), func(p evidence.Probe) bool { return !bad(p) })
	precedes := func(a, b evidence.Probe) bool {
		return probeset.PurposeOf(a) == probeset.PurposeOf(b) && a.Start.Add(a.Elapsed).Before(b.Start)
	}
	return slices.ContainsFunc(run.Probes, func(good evidence.Probe) bool {
		return !bad(good) &&
			slices.ContainsFunc(failures, func(earlier evidence.Probe) bool { return precedes(earlier, good) }) &&
			slices.ContainsFunc(failures, func(later evidence.Probe) bool { return precedes(good, later) })
	})
}

func (r result) throttled() bool {
	return slices.ContainsFunc(r.run.Probes, func(p evidence.Probe) bool { return p.Code == http.StatusTooManyRequests })
}

// serverErrors reports a 5xx from the apiserver, its storage or a gateway. A webhook that fails gives a 500 to writes alone.
func (r result) serverErrors() bool {
	return slices.ContainsFunc(r.run.Probes, func(p evidence.Probe) bool {
		return p.Code > http.StatusInternalServerError || p.Code == http.StatusInternalServerError && p.Method == http.MethodGet
	})
}

// loadSensitive reports a finding that our own load could cause: a delay, or throttling.
func loadSensitive(f diagnose.Finding) bool {
	return !f.Hazard && f.Basis != diagnose.FromConfig && (f.Status != diagnose.Fail || f.Stage == stage.FlowControl)
}
