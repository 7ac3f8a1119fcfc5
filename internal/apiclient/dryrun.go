package apiclient

import (
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
)

const dropsDryRun = "something before the apiserver drops dryRun from URLs"

// CheckDryRun posts a review, which stores nothing, with a dryRun that is not valid. The server refuses that if it sees it.
// If it is accepted, the guard passes no more dry runs. The obstacle is empty only if dryRun is known to arrive.
func (g *Guard) CheckDryRun(send func(Request) Response) (obstacle string) {
	path := Path(authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews"), "", "")
	var review authorizationv1.SelfSubjectAccessReview
	review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/version"}
	response := send(Post(path, review).With("dryRun", "Check").Caller())
	switch {
	case response.Answered() && response.Code == http.StatusUnprocessableEntity && strings.Contains(response.Message, "CreateOptions"):
		return ""
	case response.OK():
		g.dryRunDropped.Store(true)
		return dropsDryRun
	default:
		return "the server did not confirm that it receives dryRun"
	}
}
