package diagnose

import (
	"fmt"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Traffic is what other clients did during --window, on one apiserver.
type Traffic struct {
	Seconds float64 `json:"seconds"`
	// Requests leaves out watches, lists and dry runs. Errors are those answered with 429 or 5xx.
	Requests int `json:"requests"`
	Errors   int `json:"errors"`
	// OverBudget counts the requests that took longer than BudgetSeconds.
	BudgetSeconds float64 `json:"budgetSeconds"`
	OverBudget    int     `json:"overBudget"`
	// WithinBudget is whether p99 is. It is absent when there were no requests.
	WithinBudget *bool               `json:"withinBudget,omitempty"`
	Summary      string              `json:"summary"`
	Stages       []StageTraffic      `json:"stages"`
	Rejections   []WebhookRejections `json:"rejections"`
}

// StageTraffic is the calls through one stage.
type StageTraffic struct {
	ID        StageID `json:"id"`
	Calls     int     `json:"calls"`
	PerSecond float64 `json:"perSecond"`
	Errors    int     `json:"errors"`
	// MeanSeconds is absent for a stage that only counts errors.
	MeanSeconds *float64 `json:"meanSeconds,omitempty"`
	// P99Within is the bound of the bucket that holds p99. It is absent beyond the last bucket.
	P99Within *float64 `json:"p99WithinSeconds,omitempty"`
}

// WebhookRejections counts how one webhook's calls ended other than in a yes.
type WebhookRejections struct {
	Webhook        string  `json:"webhook"`
	Stage          StageID `json:"stage"`
	Calls          int     `json:"calls"`
	Denied         int     `json:"denied"`
	CallErrors     int     `json:"callErrors"`
	InternalErrors int     `json:"internalErrors"`
	FailedOpen     int     `json:"failedOpen"`
}

// The budget is a bucket bound of the request histogram, so the count beyond it is exact.
const latencyBudget = 200 * time.Millisecond

func (v *view) traffic() *Traffic {
	if v.Metrics == nil || v.Metrics.Window == nil {
		return nil
	}
	in, elapsed := series(v.Metrics.Window.Series), max(v.Metrics.Window.Elapsed, time.Millisecond)
	requests := in.of(evidence.RequestTime).histogram()
	t := &Traffic{
		Seconds: *seconds(elapsed), Requests: max(int(requests.count), in.of(evidence.Requests).count()), BudgetSeconds: latencyBudget.Seconds(), OverBudget: requests.from(latencyBudget).count,
		Errors: in.of(evidence.Requests).where(func(s evidence.Series) bool { return s.Outcome == "429" || strings.HasPrefix(s.Outcome, "5") }).count(),
		Stages: stageTraffic(in, elapsed), Rejections: rejections(in),
	}
	t.Summary = fmt.Sprintf("no requests but watches and lists in %s", text.Duration(elapsed))
	if t.Requests > 0 {
		within, verdict := t.OverBudget*100 <= t.Requests, "over"
		if t.WithinBudget = &within; within {
			verdict = "within"
		}
		t.Summary = fmt.Sprintf("%s in %s, %s; p99 is %s the %s budget: %.1f%% took longer", text.Count(t.Requests, "request"), text.Duration(elapsed),
			text.Count(t.Errors, "error"), verdict, text.Duration(latencyBudget), 100*float64(t.OverBudget)/float64(t.Requests))
	}
	return t
}

func stageTraffic(in series, elapsed time.Duration) []StageTraffic {
	filter := in.of(evidence.FilterTime).named
	webhookErrors := append(in.of(evidence.WebhookRejections).notEnding("no_error"), in.of(evidence.WebhookFailOpen)...)
	stages := []StageTraffic{}
	for _, s := range []struct {
		id            stage.ID
		timed, errors series
	}{
		{stage.Authn, filter("authentication"), in.of(evidence.AuthnAttempts).notEnding("success")},
		{stage.FlowControl, filter("priorityandfairness"), in.of(evidence.Throttled)},
		{stage.Authz, filter("authorization"), in.of(evidence.AuthzAttempts).ending("error")},
		{stage.Mutating, in.of(evidence.AdmissionTime).in(evidence.Mutating), webhookErrors.in(evidence.Mutating)},
		{stage.Schema, in.of(evidence.ConversionTime), in.of(evidence.ConversionTime).ending("false")},
		{stage.Validating, in.of(evidence.AdmissionTime).in(evidence.Validating), webhookErrors.in(evidence.Validating)},
		{stage.Encryption, in.of(evidence.TransformTime), in.of(evidence.Transforms).notEnding("OK")},
		{stage.Etcd, in.of(evidence.EtcdTime).doing("get", "create", "update", "delete"), in.of(evidence.EtcdErrors)},
		{stage.Audit, filter("audit"), in.of(evidence.AuditErrors)},
		{stage.Watch, in.of(evidence.WatchDispatchTime), in.of(evidence.WatchersDropped)},
	} {
		h := s.timed.histogram()
		// Requests pass the audit filter even when auditing is off.
		if h.count == 0 && s.errors.count() == 0 || s.id == stage.Audit && in.of(evidence.AuditEvents).count() == 0 {
			continue
		}
		row := StageTraffic{ID: s.id, Calls: int(h.count), PerSecond: h.count / elapsed.Seconds(), Errors: s.errors.count()}
		if h.count > 0 {
			row.MeanSeconds = seconds(h.mean())
		}
		if bound := h.bound(0.99); bound > 0 && h.count > 0 {
			row.P99Within = seconds(bound)
		}
		stages = append(stages, row)
	}
	return stages
}

func rejections(in series) []WebhookRejections {
	all := []WebhookRejections{}
	for _, phase := range phases {
		rejected, open := in.of(evidence.WebhookRejections).in(phase), in.of(evidence.WebhookFailOpen).in(phase)
		for _, name := range distinct(append(rejected.names(), open.names()...)) {
			of := rejected.named(name)
			all = append(all, WebhookRejections{
				Webhook: name, Stage: stageOf(phase), Calls: in.of(evidence.WebhookTime).in(phase).named(name).count(), FailedOpen: open.named(name).count(),
				Denied: of.ending("no_error").count(), CallErrors: of.ending("calling_webhook_error").count(), InternalErrors: of.ending("apiserver_internal_error").count(),
			})
		}
	}
	return all
}
