package diagnose

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/stage"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// connectionsDiffer compares connections, which a balancer spreads over its apiservers.
func connectionsDiffer(v *view) []Finding {
	others := v.all(evidence.ProbeConnection)
	if !v.reached || len(others) == 0 {
		return nil
	}
	main := v.find(evidence.ProbeUncachedRead, "")
	if !v.first.Answered() {
		main = &attempts{Probe: v.first, fault: faultOf(v.first), took: v.net(v.first)}
	}
	all := others
	if main != nil {
		all = append(all, main)
	}
	var broken, slow []*attempts
	quickest := v.slowAfter
	for _, a := range all {
		if a.Answered() {
			quickest = min(quickest, a.took)
		}
	}
	for _, a := range all {
		switch {
		case a.Code == http.StatusTooManyRequests || a.Pending && v.Cut != "":
		case broke(a.Probe) || a.Pending:
			broken = append(broken, a)
		case a.took-quickest >= v.slowAfter && quickest < v.slowAfter && !v.queueing():
			slow = append(slow, a)
		}
	}
	bad, status, verb, weight := broken, Fail, "failed", blocksOthers
	if len(broken) == 0 {
		bad, status, verb, weight = slow, Slow, "were slow", slowsOthers
	}
	if len(bad) == 0 || len(bad) == len(all) {
		return nil
	}
	if len(bad) == 1 {
		status = Warn
	}
	tally := fmt.Sprintf("%d of %d connections %s", len(bad), len(all), verb)
	return one(Finding{
		Stage: connectionStage(bad[0]), Status: status, Culprit: v.server().Host, Basis: FromProbe, impact: weight, took: bad[0].took, brief: tally,
		Summary:  tally + ": the apiservers behind " + v.server().Host + " differ",
		Evidence: []string{outcome(bad[0].Probe), "each connection sent the same read; a balancer gives each to one of its backends"},
		Next:     []string{"kubectl get endpointslices -n default -l kubernetes.io/service-name=kubernetes", "kubectl get leases -n kube-system -l apiserver.kubernetes.io/identity=kube-apiserver"},
	})
}

func connectionStage(a *attempts) stage.ID {
	switch {
	case a.Dial != nil && a.Dial.TLSProblem != "":
		return stage.TLS
	case a.FromAPIServer && a.fault.Stage != "":
		return a.fault.Stage
	case a.Code == http.StatusUnauthorized && a.FromAPIServer:
		return stage.Authn
	default:
		return stage.Network
	}
}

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
