package explain

import (
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// faultCache spares classifying the same message again: a failing client repeats itself.
type faultCache struct{ faults map[string]classify.Fault }

func (c *faultCache) message(message string) (classify.Fault, bool) {
	const mostCached, longestCached = 2048, 2048
	fault, cached := c.faults[message]
	if cached {
		return fault, fault.Kind != ""
	}
	fault, known := classify.Message(message)
	if c.faults == nil || len(c.faults) == mostCached {
		c.faults = map[string]classify.Fault{}
	}
	if len(message) <= longestCached {
		c.faults[message] = fault
	}
	return fault, known
}

// of classifies a failed request. It reports false for an object that merely does not exist.
func (c *faultCache) of(e *event) (classify.Fault, bool) {
	if e.Status.Code == http.StatusNotFound && (e.Verb != "create" && e.Verb != "patch" || e.ObjectRef.Resource == "namespaces") &&
		!strings.HasPrefix(e.Status.Message, "admission webhook") {
		return classify.Fault{}, false
	}
	fault, known := c.message(e.Status.Message)
	if e.ObjectRef.Resource == "secrets" {
		// A webhook may quote the data without saying what it is.
		fault.Detail, fault.Policies = "", slices.Clone(fault.Policies)
		for i := range fault.Policies {
			fault.Policies[i].Message = ""
		}
	}
	switch {
	case known && fault.Webhook && fault.Stage == "":
		return withPhase(fault, e.mutators()), true
	case known && !fault.Vague:
		return fault, true
	case e.Status.Code == http.StatusNotFound:
		return classify.Fault{}, false
	case known && (fault.Kind == classify.ClientTimeout || fault.Kind == classify.CorruptObject):
		return fault, true
	}
	return classify.Code(classify.Answer{
		Code: e.Status.Code, Decision: e.Annotations["authorization.k8s.io/decision"], Authenticated: e.User.Username != "",
		Resource: e.resource(), Write: e.isWrite(),
	}), true
}

// withPhase uses the record of every mutating call. A name that is in it may belong to a validating webhook as well.
func withPhase(fault classify.Fault, mutators []string) classify.Fault {
	switch {
	case slices.Contains(mutators, fault.Culprit):
		fault.Candidates = []stage.ID{stage.Mutating, stage.Validating}
	case len(mutators) > 0:
		fault.Stage, fault.Candidates = stage.Validating, nil
	default:
		fault.Candidates = []stage.ID{stage.Validating, stage.Mutating}
	}
	return fault
}
