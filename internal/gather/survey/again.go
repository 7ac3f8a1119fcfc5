package survey

import (
	"context"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Again are the reads that a light run repeats, without those that an earlier run was refused.
func Again(earlier *evidence.Run) (tasks []session.Task) {
	refused := func(resources ...string) bool {
		return slices.ContainsFunc(earlier.Probes, func(p evidence.Probe) bool {
			return (p.Code == http.StatusForbidden || p.Withheld) && p.Access.Verb == "list" && slices.Contains(resources, p.Access.Resource)
		})
	}
	if !refused("mutatingwebhookconfigurations", "validatingwebhookconfigurations") {
		withBackends := !refused("endpointslices")
		tasks = append(tasks, func(ctx context.Context, s *session.Session) {
			Webhooks(ctx, s)
			// For a webhook that no dry run of ours may reach, its endpoints are the only sign.
			if withBackends {
				Backends(ctx, s)
			}
		})
	}
	if !refused("apiservices") {
		tasks = append(tasks, readAPIServices)
	}
	return tasks
}
