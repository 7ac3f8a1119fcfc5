package advice

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// WithinReach is false for a command that needs more of the cluster than a confined user has.
func WithinReach(f *facts.Facts, c command.Command) bool {
	return !f.Confined() || !c.Needs.ClusterAccess
}

// ownFaults are the checks whose findings lie in the user's own objects, request or namespace.
var ownFaults = []string{
	"object-refused", "object-conflict", "object-too-large", "pods-refused", "apply-order", "replicas-autoscaled", "request-refused",
	"failed-create", "workload-held", "pod-failing", "object-not-working", "field-fight", "namespace-unusable",
	"budget-blocks", "budgets-overlap", "budget-too-small",
}

// OwnFault reports a fault that a user can mend with no access beyond their namespace.
func OwnFault(f finding.Finding) bool {
	ofCredential := f.Stage == stage.Client || f.ID == "anonymous"
	return ofCredential || slices.Contains(ownFaults, f.ID) && f.Stage != stage.Authz
}

// Owner tells a confined user who can mend a fault, and what to send them.
func Owner(f finding.Finding) string {
	const send = " save reqpath-run.json (below) for your admins"
	switch {
	case OwnFault(f):
		return "yours to fix, in your own objects, namespace or kubeconfig"
	case slices.Contains(ownFaults, f.ID) || f.ID == "impersonation-denied":
		return "ask for the permission:" + send
	case f.ID == "network-slow" || slices.Contains(f.Stages, stage.Network):
		return "unless it is your network," + send
	default:
		return "not yours to fix:" + send
	}
}
