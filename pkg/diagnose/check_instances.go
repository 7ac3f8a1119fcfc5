package diagnose

import (
	"fmt"
	"net/http"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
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
		case a.affected > 0:
			// One connection was both good and bad, so the fault is not the connection's.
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
