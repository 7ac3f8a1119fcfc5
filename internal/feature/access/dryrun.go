package access

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Outcome is how the dry run of an allowed write ended.
type Outcome string

// The outcomes of a dry run.
const (
	Passed       Outcome = "passed"
	Refused      Outcome = "refused"
	Inconclusive Outcome = "inconclusive"
	NotTried     Outcome = "not-tried"
)

// DryRun says whether an allowed write would really work.
type DryRun struct {
	Outcome Outcome `json:"outcome"`
	// Sent words what was tried: "a sample Pod".
	Sent    string `json:"sent,omitempty"`
	Summary string `json:"summary"`
	// Stage is set where the server's message settles it.
	Stage   stage.ID `json:"stage,omitempty"`
	Culprit string   `json:"culprit,omitempty"`
	// Message and Warnings are the server's own words.
	Message  string   `json:"message,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// JudgeDryRun tells a refusal that the user would meet too from one that says only something about our request.
func JudgeDryRun(sent string, answer evidence.Exchange) *DryRun {
	const longestMessage = 600
	result := &DryRun{Outcome: Passed, Sent: sent, Summary: "admission accepts it", Warnings: answer.Warnings}
	if answer.OK() {
		return result
	}
	result.Outcome = Inconclusive
	if !answer.Answered() {
		result.Summary = cmp.Or(answer.Message, "no answer from the apiserver") + "; `kubectl reqpath diagnose` finds what holds writes up"
		return result
	}

	fault, _ := classify.Message(answer.Message)
	result.Summary = cmp.Or(fault.Summary, "the server refused it")
	switch {
	case fault.Kind == classify.AlreadyExists:
		// The name is looked up last, after all of admission.
		result.Outcome, result.Summary = Passed, "admission accepts it, but an object of that name exists"
		return result
	case fault.Kind == classify.ImpersonationForbidden:
		result.Summary = "you may not send this request as that user, which says nothing about their own"
		return result
	case fault.Kind != classify.WebhookNoDryRun && (answer.Code == http.StatusForbidden || byAdmission(fault)):
		result.Outcome = Refused
	case answer.Code == http.StatusNotFound:
		result.Summary = "there is no such object"
	}
	result.Stage, result.Culprit = fault.Stage, fault.Culprit
	// A schema error can quote the whole object.
	if fault.Stage != stage.Schema {
		result.Message = text.Shorten(answer.Message, longestMessage)
	}
	return result
}

// byAdmission reports a fault that can have come from nowhere but admission.
func byAdmission(fault classify.Fault) bool {
	stages := fault.Stages()
	return len(stages) > 0 && !fault.Vague && fault.Kind != classify.ServerTimeout &&
		!slices.ContainsFunc(stages, func(s stage.ID) bool { return s != stage.Mutating && s != stage.Validating })
}
