package diagnose

import (
	"fmt"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// readyStages places the checks of /readyz that no other finding reports.
var readyStages = []struct {
	part  string
	stage stage.ID
}{{"informer-sync", stage.Watch}, {"rbac", stage.Authz}, {"apiservice", stage.Aggregation}, {"priority-and-fairness", stage.FlowControl}}

func serverNotReady(v *view) []Finding {
	check, failing := v.failingCheck(func(name string) bool { return !isEtcdCheck(name) && !isKMSCheck(name) })
	if !failing {
		return nil
	}
	f := Finding{
		Stage: stage.Network, Status: Fail, Culprit: check.Name, Basis: FromProbe, impact: degrades,
		Summary:  "the apiserver says that it is not ready: its check " + check.Name + " fails",
		Evidence: []string{readyEvidence(check), "load balancers take it out of service; it may be starting or shutting down"},
		Next:     []string{"kubectl get --raw '/readyz?verbose'"},
	}
	var others []string
	for _, other := range v.Readiness {
		switch {
		case !other.Failed || other == check:
		case other.Reason != "":
			f.Evidence = append(f.Evidence, readyEvidence(other))
		default:
			others = append(others, other.Name)
		}
	}
	if len(others) > 0 {
		f.Evidence = append(f.Evidence, "also failing: "+text.List(others, 6))
	}
	for _, known := range readyStages {
		if strings.Contains(check.Name, known.part) {
			f.Stage = known.stage
		}
	}
	return one(f)
}

func readyEvidence(check evidence.ReadyCheck) string {
	return strings.TrimSuffix(fmt.Sprintf("/readyz/%s fails: %s", check.Name, text.Shorten(check.Reason, 400)), ": ")
}
