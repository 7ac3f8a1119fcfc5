package sender

import (
	"context"
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const dropsDryRun = "something before the apiserver drops dryRun from URLs"

// CheckDryRun posts a review, which stores nothing, with a dryRun that is not valid. The server refuses that if it sees it.
// If it is accepted, this sender sends no more dry runs.
func (s *Sender) CheckDryRun(ctx context.Context) (obstacle string) {
	path := apiclient.Path(authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews"), "", "")
	var review authorizationv1.SelfSubjectAccessReview
	review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/version"}
	request := apiclient.Post(path, review).With("dryRun", "Check").Caller()
	switch response := s.Send(ctx, NewProbe(evidence.ProbeDryRunCheck, "check that dryRun arrives", request)); {
	case response.Answered() && response.Code == http.StatusUnprocessableEntity && strings.Contains(response.Message, "CreateOptions"):
		return ""
	case response.OK():
		s.dryRunDropped.Store(true)
		return dropsDryRun
	default:
		return "the server did not confirm that it receives dryRun"
	}
}

func (s *Sender) wouldReallyWrite(p Probe) bool {
	return s.dryRunDropped.Load() && p.Kind != evidence.ProbeDryRunCheck && p.Request.Query.Has("dryRun")
}
