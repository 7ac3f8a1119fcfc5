package controllers

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

var withoutIt = map[string]string{
	workload.ControllerManager: "writes are stored, but nothing rolls out, scales or is cleaned up",
	workload.Scheduler:         "new Pods stay Pending",
}

// The controller manager removes these finalizers itself.
var managersFinalizers = []string{
	"kubernetes", "foregroundDeletion", "orphan", "batch.kubernetes.io/job-tracking", "kubernetes.io/pvc-protection", "kubernetes.io/pv-protection",
}

func (v *Verdict) lapsed(component string) bool {
	return slices.ContainsFunc(v.Leases, func(l evidence.Lease) bool { return l.Name == component && workload.Lapsed(l) })
}

func (v *Verdict) lapsedLeases() (findings []finding.Finding) {
	for _, lease := range facts.Where(v.Leases, workload.Lapsed) {
		findings = append(findings, v.aboutLease(lease))
	}
	return findings
}

// A holder gives up its Lease after 10 seconds, in tries of 5, and exits.
const leaseStall = 4 * time.Second

// stopsRenewals reports a fault that could have cost a holder its Lease. A shorter delay of storage could not.
func (v *Verdict) stopsRenewals(other finding.Finding) bool {
	inStorage := !other.Unplaced() && (other.Stage == stage.Etcd || other.Stage == stage.Encryption)
	return inStorage && (other.Status == finding.Fail || other.Took >= leaseStall) || v.stopsWritesTo("leases", "")(other)
}

func (v *Verdict) aboutLease(lease evidence.Lease) finding.Finding {
	f := finding.Finding{
		ID: LeaseLapsed, Stage: stage.Watch, Status: finding.Fail, Culprit: lease.Name, Basis: finding.FromConfig, Impact: finding.BlocksOthers,
		Summary:  lease.Name + " has not renewed its Lease for " + text.Span(lease.ReadAt.Sub(lease.Renewed)) + ": " + withoutIt[lease.Name],
		Evidence: []string{strings.TrimSuffix("last renewed at "+text.Moment(lease.Renewed)+", by "+lease.Holder, ", by ")},
		Next:     commands(componentLog(lease.Name), command.New("kubectl -n kube-system get lease %s -o yaml", lease.Name)),
		CausedBy: v.stopsRenewals,
	}
	f.Evidence = append(f.Evidence, v.whyLapsed(lease)...)
	if lease.Name == workload.ControllerManager {
		f.Causes = func(other finding.Finding) bool {
			return other.ID == "service-account-missing" || other.ID == "namespace-terminating" ||
				other.ID == "finalizer-stuck" && slices.Contains(managersFinalizers, other.Culprit)
		}
	}
	switch {
	case v.holdsUp(lease.Name):
		f.Impact = finding.Blocks
	case v.Request == nil:
		// It stops more than any other fault off the path does.
		f.Place = -1
	case v.needs(lease.Name):
		// Whatever the object suffers from now comes first.
		f.Impact, f.Place = finding.Blocks, 2
	default:
		f.Status, f.Impact = finding.Warn, finding.Degrades
	}
	return f
}

// holdsUp reports whether the named object, or a deletion, waits for a component now.
func (v *Verdict) holdsUp(component string) bool {
	for _, d := range v.Deletions {
		ours := func(f evidence.Finalizer) bool { return slices.Contains(managersFinalizers, f.Name) }
		if component == workload.ControllerManager && slices.ContainsFunc(d.Finalizers, ours) {
			return true
		}
	}
	return v.named() && slices.ContainsFunc(v.stops, func(stop workload.Stop) bool {
		return stop.WaitsForController() && componentOf(stop.At()) == component
	})
}

// needs reports whether the next change of the named object would wait for a component.
func (v *Verdict) needs(component string) bool {
	kind := workload.KindOf(v.read.Named)
	return kind != nil && kind != workload.Pod && (kind.Component == component || kind.Child != nil)
}

// componentOf is empty for an object whose controller is not Kubernetes's own.
func componentOf(o *evidence.LiveObject) string {
	if kind := workload.KindOf(o.ObjectRef); kind != nil && workload.Delegate(o) == nil {
		return kind.Component
	}
	return ""
}

// whyLapsed lists what may have stopped a component. The counters are leads, since they do not say whose requests they count.
func (v *Verdict) whyLapsed(lease evidence.Lease) (lines []string) {
	pods := workload.NewGraph(lease.Pods, lease.ReadAt)
	for _, pod := range pods.Roots() {
		if stop := pods.Walk(pod); stop != nil {
			lines = append(lines, workload.Title(pod.ObjectRef)+" is not running well"+saying(stop.Says))
		} else {
			lines = append(lines, workload.Title(pod.ObjectRef)+" is shown as ready: it hangs, is refused, or its Node is gone")
		}
	}
	for _, a := range v.With(probeset.DryRun) {
		if denier := probeset.Denier(a.Probe); a.Access.Resource == "leases" && denier != "" {
			lines = append(lines, denier+" denies our dry run of a Lease, and may deny its renewals too")
		}
	}
	_, refused := v.SinceStart.OfStage(stage.Authn)
	if n := refused.Count(); n >= tries.MinBad {
		lines = append(lines, fmt.Sprintf("the apiserver has refused %.0f credentials with 401 since it started: check the expiry of its certificate", n))
	}
	if n := v.SinceStart.Of(evidence.EtcdTime).Histogram().Over(leaseStall).Count; n > 0 {
		lines = append(lines, "etcd has stalled "+text.Count(n, "request")+" for over 4 s since the apiserver started, and it exits on such a stall")
	}
	return lines
}

// stopsWritesTo picks the faults that one of our probes of a resource met.
func (v *Verdict) stopsWritesTo(resource, subresource string) func(finding.Finding) bool {
	return func(origin finding.Finding) bool {
		return slices.ContainsFunc(v.With(probeset.DryRun), func(a *facts.Attempts) bool {
			ofResource := a.Access.Resource == resource && a.Access.Subresource == subresource
			return ofResource && !a.OK() && slices.Contains(origin.Explains, probeset.PurposeOf(a.Probe))
		})
	}
}
