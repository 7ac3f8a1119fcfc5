package series

import (
	"cmp"
	"math"
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Two counters of the same failures differ by this share and this number, since a scrape does not read them at one instant.
const driftShare, driftCount = 0.1, 2

// Writes selects the requests that pass through admission.
func (s Set) Writes() Set { return s.Doing("POST", "PUT", "PATCH", "APPLY", "DELETE") }

// WritesAddingUpTo picks, among failed requests, the writes that a webhook with this many errors can have refused.
// Its counters name no resource, so whole resources are taken, the best fit first.
func (s Set) WritesAddingUpTo(errors float64) (picked Set) {
	writes := s.Writes()
	resources := writes.Resources()
	misfit := func(resource string) float64 { return math.Abs(writes.About(resource).Count() - errors) }
	slices.SortStableFunc(resources, func(a, b string) int { return cmp.Compare(misfit(a), misfit(b)) })
	for _, resource := range resources {
		of, taken := writes.About(resource), picked.Count()
		if taken < errors && taken+of.Count() <= errors*(1+driftShare)+driftCount {
			picked = append(picked, of...)
		}
	}
	return picked
}

// FailuresBeyondWebhooks are the requests that got a 5xx, without those that failed calls to webhooks account for.
func (s Set) FailuresBeyondWebhooks() Set {
	failed := s.Of(evidence.Requests).ServerErrors()
	refused := failed.WritesAddingUpTo(s.Of(evidence.WebhookRejections).NotEnding("no_error").Count())
	return failed.Where(func(c evidence.Series) bool {
		return !slices.ContainsFunc(refused, func(other evidence.Series) bool { return other.Labels == c.Labels })
	})
}
