package checks

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/reqpath/kubectl-reqpath/internal/command"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func concurrencyRow(in Input) Row {
	conflicted := func(kind evidence.ProbeKind) bool {
		a := in.Find(kind)
		return a != nil && a.Code == http.StatusConflict
	}
	stale, contested := conflicted(evidence.ProbeStale), conflicted(evidence.ProbeConflict)
	switch list := in.Find(evidence.ProbeList); {
	case stale && contested:
		return works("refuses both kinds of conflict")
	case stale:
		return works("refuses a stale update")
	case contested:
		return works("refuses a contested field")
	case in.Find(evidence.ProbeStale) != nil || in.Denied(evidence.Access{Verb: "patch", Resource: "configmaps"}):
		return missing(in, evidence.ProbeStale, "patch", "configmaps")
	case list != nil && list.OK():
		return unseen("no ConfigMap here to try it on")
	default:
		return missing(in, evidence.ProbeList, "list")
	}
}

// Controllers conflict all the time. A storm is when that is a large part of what they do.
const (
	stormConflicts = 10
	stormShare     = 0.25
)

func conflictStorm(in Input) (findings []Finding) {
	// A 409 on a create is AlreadyExists.
	updates := in.During.Of(evidence.Requests).Doing("PUT", "PATCH", "APPLY")
	for _, resource := range updates.Ending("409").Resources() {
		conflicts, all := updates.About(resource).Ending("409").Count(), updates.About(resource).Count()
		if conflicts >= stormConflicts && conflicts >= stormShare*all {
			findings = append(findings, Finding{
				Stage: stage.Concurrency, Status: finding.Warn, Culprit: cmp.Or(resource, "unknown"), Basis: finding.FromMetrics,
				Summary:  fmt.Sprintf("%.0f of %.0f updates of %s ended in a 409 conflict during the run", conflicts, all, resource),
				Evidence: []string{"two controllers are fighting over an object, or one retries from a stale cache"},
				Next:     next(command.New("kubectl get %s -A --watch-only", resource)), Impact: finding.Degrades,
			})
		}
	}
	return findings
}
