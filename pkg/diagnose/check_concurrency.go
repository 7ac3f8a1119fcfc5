package diagnose

import (
	"cmp"
	"fmt"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Controllers conflict all the time. A storm is when that is a large part of what they do.
const (
	stormConflicts = 10
	stormShare     = 0.25
)

func conflictStorm(v *view) (findings []Finding) {
	// A 409 on a create is AlreadyExists.
	updates := v.during.of(evidence.Requests).doing("PUT", "PATCH", "APPLY")
	for _, resource := range updates.ending("409").resources() {
		conflicts, all := updates.about(resource).ending("409").count(), updates.about(resource).count()
		if conflicts < stormConflicts || float64(conflicts) < stormShare*float64(all) {
			continue
		}
		findings = append(findings, Finding{
			Stage: stage.Concurrency, Status: Warn, Culprit: cmp.Or(resource, "unknown"), Basis: FromMetrics, impact: degrades,
			Summary:  fmt.Sprintf("%d of %d updates of %s ended in a 409 conflict during the run", conflicts, all, resource),
			Evidence: []string{"two controllers are fighting over an object, or one retries from a stale cache"},
			Next:     []string{text.Kubectl("get", resource, "-A", "--watch-only")},
		})
	}
	return findings
}
