package diagnose

import (
	"fmt"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Traffic is what other clients did during --window, on the apiservers that were measured.
type Traffic struct {
	Seconds float64 `json:"seconds"`
	// Requests leaves out watches, dry runs and the lists that succeeded. Errors are those answered with 429 or 5xx.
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

// The budget is a bucket bound of the request histogram, so the count beyond it is exact. p99 must keep to it.
const (
	latencyBudget = 200 * time.Millisecond
	p99           = 0.99
)

func (r reporter) traffic() *Traffic {
	if r.Metrics == nil || len(r.Metrics.Window) == 0 {
		return nil
	}
	in, elapsed := series.Join(r.Metrics.Window), max(r.Metrics.Window[0].Elapsed, time.Millisecond)
	timed, requests := in.Of(evidence.RequestTime).Histogram(), in.Of(evidence.Requests)
	errors := requests.Unserved()
	failedLists := in.Of(evidence.Unsuccessful).Doing("LIST")
	errors = append(errors, failedLists...)
	t := &Traffic{
		Seconds: *seconds(elapsed), Requests: whole(max(timed.Count, requests.Count()) + failedLists.Count()), Errors: whole(errors.Count()),
		BudgetSeconds: latencyBudget.Seconds(), OverBudget: whole(timed.From(latencyBudget).Count),
		Stages: stageTraffic(in, elapsed), Rejections: rejections(in), Summary: "no requests but watches and lists in " + text.Duration(elapsed),
	}
	if t.Requests == 0 {
		return t
	}
	over, verdict := float64(t.OverBudget)/float64(t.Requests), "over"
	t.WithinBudget = new(over <= 1-p99)
	if *t.WithinBudget {
		verdict = "within"
	}
	t.Summary = fmt.Sprintf("%s in %s, %s; p99 is %s %s: %.1f%% took longer", text.Count(t.Requests, "request"),
		text.Duration(elapsed), text.Count(t.Errors, "error"), verdict, text.Duration(latencyBudget), 100*over)
	return t
}

func stageTraffic(in series.Set, elapsed time.Duration) []StageTraffic {
	stages := []StageTraffic{}
	for _, id := range stage.All() {
		timed, errors := in.OfStage(id)
		h := timed.Histogram()
		row := StageTraffic{ID: id, Calls: whole(h.Count), PerSecond: h.Count / elapsed.Seconds(), Errors: whole(errors.Count())}
		if h.Count > 0 {
			row.MeanSeconds = seconds(h.Mean())
		}
		if bound := h.Bound(p99); bound > 0 {
			row.P99Within = seconds(bound)
		}
		if row.Calls+row.Errors > 0 {
			stages = append(stages, row)
		}
	}
	return stages
}

func rejections(in series.Set) []WebhookRejections {
	all := []WebhookRejections{}
	for _, phase := range facts.Phases {
		rejected, open := in.Of(evidence.WebhookRejections).In(phase), in.Of(evidence.WebhookFailOpen).In(phase)
		for _, name := range text.Distinct(append(rejected.Names(), open.Names()...)) {
			count := func(of series.Set) int { return whole(of.In(phase).Named(name).Count()) }
			all = append(all, WebhookRejections{
				Webhook: name, Stage: facts.StageOf(phase), Calls: count(in.Of(evidence.WebhookTime)), FailedOpen: count(open),
				Denied: count(rejected.Ending("no_error")), CallErrors: count(rejected.Ending("calling_webhook_error")),
				InternalErrors: count(rejected.Ending("apiserver_internal_error")),
			})
		}
	}
	return all
}
