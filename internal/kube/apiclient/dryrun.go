package apiclient

import (
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
)

const (
	dropsDryRun       = "something before the apiserver drops dryRun from URLs"
	dryRunUnconfirmed = "the server did not confirm that it receives dryRun"
)

// dryRuns is what the checks have shown. A dry run whose query is lost on the way is a real write.
type dryRuns struct{ arrive, dropped atomic.Bool }

// DryRunObstacle says why the guard passes no dry run, or is empty.
func (g *Guard) DryRunObstacle() string {
	switch {
	case g.dryRuns.dropped.Load():
		return dropsDryRun
	case !g.dryRuns.arrive.Load():
		return dryRunUnconfirmed
	default:
		return ""
	}
}

// DryRunSettled reports whether a check has had a clear answer, be it good or bad.
func (g *Guard) DryRunSettled() bool { return g.DryRunObstacle() != dryRunUnconfirmed }

// CheckDryRun posts a review, which stores nothing, with a dryRun that is not valid. The server refuses that if it sees it.
func (g *Guard) CheckDryRun(send func(Request) Response) {
	path := Path(authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews"), "", "")
	var review authorizationv1.SelfSubjectAccessReview
	review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/version"}
	switch response := send(Post(path, review).With("dryRun", "Check").Caller()); {
	case probeset.QueryArrived(response.Exchange):
		g.dryRuns.arrive.Store(true)
	case response.OK():
		g.dryRuns.dropped.Store(true)
	}
}

// CheckQuery is for when CheckDryRun gets no clear answer. The apiserver refuses a timeout that is not valid before it
// authenticates, queues or authorizes, so no fault of those hides the answer. Success shows nothing: a gateway may cache discovery.
func (g *Guard) CheckQuery(send func(Request) Response) {
	if probeset.QueryArrived(send(Get("/api").With("timeout", "check").Caller()).Exchange) {
		g.dryRuns.arrive.Store(true)
	}
}
