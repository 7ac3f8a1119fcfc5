package checks

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// connectionsDiffer compares connections, which a balancer spreads over its apiservers. Each way in which some are bad is a finding.
func connectionsDiffer(in Input) (findings []Finding) {
	if len(in.Hung) > 0 {
		return one(someRequestsHang(in))
	}
	if len(in.Bounced) > 0 {
		findings = one(someRequestsBounce(in))
	}
	all := comparedConnections(in)
	quickest := in.SlowAfter
	for _, a := range all {
		// A refusal is quick because it went only part of the way.
		if probeset.Served(a.Probe) {
			quickest = min(quickest, a.Took)
		}
	}
	var bad []*facts.Attempts
	for _, a := range all {
		opened := a.Dial == nil || probeset.Connected(a.Probe)
		switch {
		case a.Code == http.StatusTooManyRequests || a.Pending && in.Cut != "":
		case opened && !in.Reached:
			// What it met has its own finding.
		case a.Affected > 0 || in.Controls.Gateway && opened && (a.Pending || a.FromAPIServer && !a.Failed()):
			// One connection was both good and bad, or a gateway picks an apiserver for each request.
		case a.Failed() || a.Pending:
			bad = append(bad, a)
		case in.Controls.Noisy() || in.Shares.Of(stage.FlowControl).Took >= in.WarnAfter:
		case a.Tries != nil && in.Net(a.Tries[len(a.Tries)-1]) < in.SlowAfter:
			// Its repeat was quick.
		case a.Took-quickest >= in.SlowAfter && quickest < in.SlowAfter:
			bad = append(bad, a)
		}
	}
	if len(bad) == len(all) {
		return findings
	}
	byStage := map[stage.ID][]*facts.Attempts{}
	for _, a := range bad {
		id := connectionStage(in, a)
		byStage[id] = append(byStage[id], a)
	}
	for _, id := range slices.Sorted(maps.Keys(byStage)) {
		findings = append(findings, badConnections(in, id, byStage[id], len(all)))
	}
	return findings
}

// comparedConnections has one request of each connection, or none if no other was opened.
func comparedConnections(in Input) []*facts.Attempts {
	all := in.All(evidence.ProbeConnection)
	if len(all) == 0 {
		return nil
	}
	if keptByGateway := in.First.Code != 0 && in.First.Code < http.StatusInternalServerError && in.First.Code != http.StatusUnauthorized; !keptByGateway {
		all = append(all, in.RepresentedBy(in.First, nil))
	} else if main := in.Find(evidence.ProbeUncachedRead); main != nil {
		all = append(all, main)
	}
	// The control beside a slow first request has a connection of its own too.
	for _, p := range in.Sent {
		if p.Kind == evidence.ProbeControl && p.Dial != nil && p.Dial.StoppedAt != "" && !p.Pending {
			all = append(all, in.RepresentedBy(p, nil))
		}
	}
	return all
}

func badConnections(in Input, id stage.ID, bad []*facts.Attempts, tried int) Finding {
	verb, f := "were slow", Finding{Status: finding.Slow, Impact: finding.SlowsOthers}
	if broken := facts.Where(bad, func(a *facts.Attempts) bool { return a.Failed() || a.Pending }); len(broken) > 0 {
		bad, verb, f = broken, "failed", Finding{Status: finding.Fail, Impact: finding.BlocksOthers}
	}
	// One lost connection may be chance. A bad certificate is not.
	badCertificate := id == stage.TLS && len(bad[0].Dial.Chain) > 0
	if len(bad) == 1 && !badCertificate {
		f.Status = finding.Warn
	}
	f.Stage, f.Culprit, f.Took, f.Next = id, in.Server.Host, bad[0].Took, listAPIServers
	f.Brief = fmt.Sprintf("%d of %d connections %s", len(bad), tried, verb)
	f.Summary = f.Brief + ": the apiservers behind " + in.Server.Host + " differ"
	f.Evidence = []string{wording.Outcome(bad[0].Probe), "each connection sent the same read; a balancer gives each to one of its backends"}
	if bad[0].Answered() && !bad[0].Failed() {
		f.Evidence[0] = "the read on " + bad[0].Subject + " took " + text.Duration(bad[0].Elapsed)
	}
	oddOne := f.Brief + ": one apiserver behind " + in.Server.Host
	switch {
	case badCertificate:
		f.Summary = oddOne + " has a bad certificate, and your kubeconfig fits the others"
		f.Evidence = append(f.Evidence, "it presents "+wording.DescribeCertificate(bad[0].Dial.Chain[0]))
	case id == stage.Authn:
		f.Summary = oddOne + " refuses a credential that the others accept"
	case id == stage.Etcd:
		f.Summary = oddOne + " waits for etcd, and the others do not"
	}
	waited := bad[0].Pending || !bad[0].Failed()
	f.CausedBy = func(other Finding) bool {
		// An apiserver that has lost etcd may exit. One whose etcd is only slow goes on taking connections.
		return other.Stage == stage.Etcd && (id == stage.Etcd || waited || id == stage.Network && other.Status == finding.Fail)
	}
	return f
}

// apiServersDiffer reports versions and flags by which the same request may pass on one apiserver and fail on the next.
func apiServersDiffer(in Input) []Finding {
	var differences []string
	compare := func(what string, valueOf func(evidence.APIServer) (string, bool)) {
		values := sets.New[string]()
		for _, server := range in.Servers {
			if value, known := valueOf(server); known {
				values.Insert(cmp.Or(value, "none"))
			}
		}
		if values.Len() > 1 {
			differences = append(differences, what+" ("+strings.Join(sets.List(values), " and ")+")")
		}
	}
	compare("version", func(s evidence.APIServer) (string, bool) { return s.Version, true })
	names := sets.New[string]()
	for _, server := range in.Servers {
		names = names.Union(sets.KeySet(server.Flags))
	}
	for _, name := range sets.List(names) {
		compare("--"+name, func(s evidence.APIServer) (string, bool) {
			value, known := s.Flags[name]
			return value, known
		})
	}
	if len(differences) == 0 {
		return nil
	}
	return one(Finding{
		Stage: stage.Network, Status: finding.Warn, Culprit: in.Server.Host, Basis: finding.FromConfig, Impact: finding.Degrades, Next: listAPIServers,
		Summary:  "the apiservers behind " + in.Server.Host + " differ in " + wording.Few(differences),
		Evidence: []string{"the same request may pass on one and fail on the next; during an upgrade that is to be expected"},
	})
}

var listAPIServers = next(
	command.New("kubectl get endpointslices -n default -l kubernetes.io/service-name=kubernetes"),
	command.New("kubectl get leases -n kube-system -l apiserver.kubernetes.io/identity=kube-apiserver"),
)

func someRequestsHang(in Input) Finding {
	var names []string
	for _, p := range in.Hung {
		names = append(names, probeset.Name(p))
	}
	brief := fmt.Sprintf("%d of %d requests got no answer", len(in.Hung), len(in.Sent))
	return Finding{
		Stage: stage.Network, Status: finding.Fail, Culprit: in.Server.Host, Brief: brief, Next: listAPIServers,
		Summary:  brief + ", whatever they asked: one of the apiservers behind " + in.Server.Host + " hangs",
		Evidence: []string{"these hung, while the same requests were answered at once beside them: " + wording.Few(names)},
	}
}

func someRequestsBounce(in Input) Finding {
	first := in.Bounced[0]
	brief := fmt.Sprintf("%d of %d requests got %d", len(in.Bounced), len(in.Sent), first.Code)
	return Finding{
		Stage: stage.Network, Status: finding.Fail, Failed: true, Culprit: in.Server.Host, Brief: brief, Next: listAPIServers,
		Summary:  brief + ", whatever they asked: the gateway " + in.Server.Host + " or one apiserver behind it fails",
		Evidence: []string{wording.Outcome(first), "it hit several kinds of request, and the same ones passed at other times"},
	}
}

// connectionStage is the hop at which a connection's request failed or waited.
func connectionStage(in Input, a *facts.Attempts) stage.ID {
	control := in.Beside(a, evidence.ProbeLookup)
	switch {
	case a.Dial != nil && a.Dial.TLSProblem != "":
		return stage.TLS
	case a.FromAPIServer && a.Fault.Stage != "":
		return a.Fault.Stage
	case a.Code == http.StatusUnauthorized && a.FromAPIServer:
		return stage.Authn
	case a.Kind == evidence.ProbeUncachedRead && in.Shares.OfProbe(a).Placed():
		return cmp.Or(in.Shares.OfProbe(a).Stage, stage.Network)
	case !a.Failed() && control != nil && control.OK() && control.Dial == nil && control.Took < in.WarnAfter:
		return stage.Etcd
	default:
		return stage.Network
	}
}

// readyStages places the checks of /readyz that no other finding reports, by a part of their names.
var readyStages = map[string]stage.ID{
	"informer-sync": stage.Watch, "rbac": stage.Authz, "apiservice": stage.Aggregation, "priority-and-fairness": stage.FlowControl,
}

func serverNotReady(in Input) []Finding {
	check, failing := in.FailingCheck(func(name string) bool { return !facts.IsEtcdCheck(name) && !facts.IsKMSCheck(name) })
	if !failing {
		return nil
	}
	f := Finding{
		Stage: stage.Network, Status: finding.Fail, Culprit: check.Name, Impact: finding.Degrades,
		Summary:  "the apiserver says that it is not ready: its check " + check.Name + " fails",
		Evidence: []string{readyEvidence(check), "load balancers take it out of service; it may be starting or shutting down"},
		Next:     next(showReadiness),
	}
	var others []string
	for _, other := range in.Readiness {
		switch {
		case !other.Failed || other == check:
		case other.Reason != "":
			f.Evidence = append(f.Evidence, readyEvidence(other))
		default:
			others = append(others, other.Name)
		}
	}
	if len(others) > 0 {
		f.Evidence = append(f.Evidence, "also failing: "+wording.Few(others))
	}
	for _, part := range slices.Sorted(maps.Keys(readyStages)) {
		if strings.Contains(check.Name, part) {
			f.Stage = readyStages[part]
		}
	}
	return one(f)
}

var showReadiness = command.New(command.ShowReadiness)

// readyEvidence is empty for a check that passes.
func readyEvidence(check evidence.ReadyCheck) string {
	if !check.Failed {
		return ""
	}
	return strings.TrimSuffix("/readyz/"+check.Name+" fails: "+wording.Quote(check.Reason), ": ")
}
