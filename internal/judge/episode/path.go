package episode

import (
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Only some requests pass through a webhook, a conversion or encryption.
var selectiveStages = []stage.ID{stage.Mutating, stage.Validating, stage.Schema, stage.Encryption}

// passesThrough reports whether the requests that e is about can have met origin.
func passesThrough(origin, e Episode) bool {
	cause, effect := origin.Finding, e.Finding
	switch {
	case origin.OfOutage || cause.Unplaced():
		return true
	case e.OfOutage && cause.Stage == stage.Etcd:
		// An apiserver that could not be scraped has no timers of its own to show it.
		return true
	case !slices.ContainsFunc(e.Instances, func(instance string) bool { return slices.Contains(origin.Instances, instance) }):
		return false
	case e.OfOutage:
		return !slices.Contains(selectiveStages, cause.Stage)
	case effect.Unplaced() && effect.Status == finding.Fail:
		return explainsFailures(origin, e)
	case effect.Unplaced():
		return explainsSlowRequests(origin, e)
	case effect.Stage == stage.FlowControl && slices.Contains(selectiveStages, cause.Stage):
		// A queue builds up behind calls that are slow, and not behind those that fail at once.
		return delayedCalls(origin, e) > 0
	default:
		return true
	}
}

// delayedCalls counts the slow calls to origin's culprit during e.
func delayedCalls(origin, e Episode) float64 {
	return withLabelsOf(origin.Timer(), e.Counted).Histogram().From(facts.Noticeable).Count
}

// explainsSlowRequests wants a slow call for at least half of the slow requests.
func explainsSlowRequests(origin, e Episode) bool {
	slowAmong := func(requests series.Set) float64 { return requests.Histogram().From(e.Finding.Took).Count }
	half := slowAmong(e.Timer()) / 2
	switch origin.Finding.Stage {
	case stage.Mutating, stage.Validating:
		return delayedCalls(origin, e) >= half && slowAmong(e.Timer().Writes()) >= half
	case stage.Schema, stage.Encryption:
		return delayedCalls(origin, e) >= half
	case stage.Authn, stage.Authz, stage.Etcd:
		return len(origin.Timer()) == 0 || delayedCalls(origin, e) >= half
	default:
		return origin.Finding.Stage != stage.Aggregation
	}
}

// Any cluster has some failed requests, so a cause need not explain this share of them.
const strayShare = 0.1

// explainsFailures wants nearly all of the failed requests to be those that origin can have failed.
func explainsFailures(origin, e Episode) bool {
	failed := e.Counted.FailuresBeyondWebhooks()
	explained := origin.canHaveFailed(failed).Count()
	unexplained := failed.Count() - explained
	return explained > unexplained && unexplained < max(tries.MinBad, strayShare*failed.Count())
}

// Leader election gives up after this long, and etcd soon after.
const shortestTimeout = 5 * time.Second

// canHaveFailed selects the failed requests that the episode can account for.
func (e Episode) canHaveFailed(failed series.Set) series.Set {
	switch id := e.Finding.Stage; {
	case slices.Contains(selectiveStages, id):
		resources := e.failedResources()
		return failed.Where(func(s evidence.Series) bool { return slices.Contains(resources, s.Resource) })
	case id == stage.Aggregation:
		// An APIService is named version.group, and a resource name.group.
		var groups []string
		for _, apiService := range e.Counted.Of(evidence.APIServiceDown).Names() {
			groups = append(groups, afterFirstDot(apiService))
		}
		return failed.Where(func(s evidence.Series) bool { return slices.Contains(groups, afterFirstDot(s.Resource)) })
	case id != stage.FlowControl && (e.Finding.Status == finding.Fail || e.Errors().Count() > 0):
		return failed
	case e.Timer().Histogram().Over(shortestTimeout).Count > 0:
		return failed
	default:
		// A short delay fails only requests that run out of time.
		return failed.Ending("504")
	}
}

func afterFirstDot(name string) string {
	_, rest, _ := strings.Cut(name, ".")
	return rest
}

// failedResources are those whose requests an episode in a selective stage can have failed.
func (e Episode) failedResources() []string {
	errors, failed := e.Errors(), e.Counted.Of(evidence.Requests).ServerErrors()
	switch e.Finding.Stage {
	case stage.Schema:
		// A CRD has the name of its resource.
		return e.Timer().Names()
	case stage.Encryption:
		if resources := errors.Resources(); len(resources) > 0 && resources[0] != "" {
			return resources
		}
		// Older releases do not say which resource they encrypt.
		return failed.Resources()
	default:
		// A call that fails open fails its request only by using up its time.
		hung := min(errors.Of(evidence.WebhookFailOpen).Count(), e.Timer().Histogram().From(facts.Noticeable).Count)
		return failed.WritesAddingUpTo(errors.Of(evidence.WebhookRejections).Count() + hung).Resources()
	}
}
