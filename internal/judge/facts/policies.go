package facts

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
)

// AboutPolicies adds the policies that an engine's denial lists, and the command that shows each.
func AboutPolicies(found finding.Finding, denial classify.Fault) finding.Finding {
	for _, policy := range denial.Policies {
		found.Policies = append(found.Policies, finding.Policy{Name: policy.Name, Rule: policy.Rule, Message: Quote(policy.Message)})
		found.Next = append(slices.Clip(found.Next), policy.Next)
	}
	return found
}

// ReasonOfDenial continues a fault's summary with the denier's own words. Several policies have too many for a sentence.
func ReasonOfDenial(denial classify.Fault, message string) string {
	_, reason, _ := strings.Cut(message, "request: ")
	if len(denial.Policies) > 0 {
		reason = denial.Policies[0].Message
	}
	if reason == "" || len(denial.Policies) > 1 {
		return ""
	}
	return ": " + Excerpt(reason)
}
