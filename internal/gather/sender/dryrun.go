package sender

import (
	"context"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Each try waits longer, since a blocking audit backend or a stalled link delays even this answer.
var queryCheckWaits = []time.Duration{2 * time.Second, 4 * time.Second, 8 * time.Second}

// CheckDryRun tells the guard whether dryRun arrives, if the server gives a clear answer.
func (s *Sender) CheckDryRun(ctx context.Context) {
	s.Client().CheckDryRun(func(request apiclient.Request) apiclient.Response {
		return s.Send(ctx, NewProbe(evidence.ProbeDryRunCheck, "check that dryRun arrives", request))
	})
}

// ConfirmDryRun asks in another way while the guard has no clear answer. Dry runs that wait for it share its tries.
func (s *Sender) ConfirmDryRun(ctx context.Context) {
	leave := s.queryCheck.take(ctx)
	if leave == nil {
		return
	}
	defer leave()
	for ; s.queryChecks < len(queryCheckWaits) && !s.Client().DryRunSettled() && ctx.Err() == nil; s.queryChecks++ {
		s.Client().CheckQuery(func(request apiclient.Request) apiclient.Response {
			p := NewProbe(evidence.ProbeQueryCheck, "check that a query arrives", request)
			p.Urgent, p.Patience = true, queryCheckWaits[s.queryChecks]
			return s.Send(ctx, p)
		})
	}
}
