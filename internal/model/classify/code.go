package classify

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Answer is what an audit event records of a failed request, besides its message.
type Answer struct {
	Code int
	// Decision is the authorizer's: "allow", "forbid", or empty if it was not reached or not recorded.
	Decision      string
	Authenticated bool
	Write         bool
	// Resource is as in "pods/eviction" or "pods.metrics.k8s.io", or a path.
	Resource string
}

var aggregated = text.Lazy(aggregatedGroup)

// Code classifies a failure whose message is missing or says nothing. The code alone seldom
// settles the stage, but how far the request got often does.
func Code(answer Answer) Fault {
	kind, at, what := answer.guess()
	refused := answer.Code < http.StatusInternalServerError && answer.Code != http.StatusTooManyRequests
	fault := Fault{
		Kind: kind, Summary: what, Pattern: what, Next: []command.Command{command.New(diagnoseWindow)},
		Meaning: "The log has no message that says more, so this rests on the status code and on how far the request got.",
		Refusal: refused && answer.Code != http.StatusUnauthorized, Routine: kind == VersionExpired, Vague: len(at) > 1,
	}
	return fault.at(at)
}

func (a Answer) guess() (Kind, stages, string) {
	allowed := a.Decision == "allow"
	bare := fmt.Sprintf("the request failed with %d %s", a.Code, http.StatusText(a.Code))
	switch {
	case a.Decision == "forbid":
		return Forbidden, stages{stage.Authz}, "the authorizer refused the request"
	case a.Code == http.StatusUnauthorized && !a.Authenticated:
		return Unauthorized, stages{stage.Authn}, "the server did not accept the credential"
	case a.Code == http.StatusInternalServerError && slices.Contains([]string{"/readyz", "/livez", "/healthz"}, a.Resource):
		return Unavailable, stages{stage.Etcd, stage.Encryption, stage.Watch}, "a health check failed, as it also does while the apiserver starts"
	case allowed && aggregated().MatchString(a.Resource):
		return APIServiceUnavailable, stages{stage.Aggregation}, bare + " at an aggregated API"
	case a.Code == http.StatusTooManyRequests && a.Decision == "":
		return Throttled, stages{stage.FlowControl}, "the apiserver is shedding load at this client's priority level"
	case a.Code == http.StatusTooManyRequests && strings.HasSuffix(a.Resource, "/eviction"):
		return DisruptionBudget, validatingPhase, "a PodDisruptionBudget refused the eviction"
	case a.Code == http.StatusForbidden && allowed:
		return Refused, validatingFirst, bare + " after authorization"
	}
	kind, at := a.byCode()
	return kind, at, strings.TrimSpace(bare)
}

func (a Answer) byCode() (Kind, stages) {
	switch a.Code {
	case http.StatusUnauthorized:
		return Unauthorized, stages{stage.Authn, stage.Aggregation}
	case http.StatusForbidden:
		return Refused, stages{stage.Authz, stage.Validating, stage.Mutating}
	case http.StatusConflict:
		return Conflict, stages{stage.Concurrency}
	case http.StatusGone:
		return VersionExpired, stages{stage.Watch}
	case http.StatusRequestEntityTooLarge:
		return BodyTooLarge, stages{stage.Schema}
	case http.StatusTooManyRequests:
		return Throttled, stages{stage.FlowControl, stage.Watch}
	case http.StatusServiceUnavailable, http.StatusBadGateway:
		return Unavailable, stages{stage.Aggregation, stage.Network}
	}
	kind := ServerError
	reads, writes := stages{stage.Etcd, stage.Encryption, stage.Aggregation}, stages{stage.Etcd, stage.Mutating, stage.Validating}
	switch {
	case a.Code == http.StatusGatewayTimeout:
		kind, reads = ServerTimeout, stages{stage.Etcd, stage.Watch, stage.Aggregation}
	case a.Code >= http.StatusBadRequest && a.Code < http.StatusInternalServerError:
		kind, reads, writes = Refused, stages{stage.Schema, stage.Client}, stages{stage.Schema, stage.Validating, stage.Mutating}
	}
	if a.Write {
		return kind, writes
	}
	return kind, reads
}
