package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// A working controller has begun well within this time. Before it, a hold may yet end by itself.
const controllerPatience = 30 * time.Second

// allDeletions includes what remains in a namespace, unless that is visibly going.
func allDeletions(in Input) (all []evidence.Deletion) {
	for _, d := range in.Deletions {
		if !emptying(d) {
			all = append(append(all, d), d.Contents...)
		}
	}
	return all
}

// waited is how long an object had been due to go when it was read. It is negative within a grace period.
func waited(in Input, d evidence.Deletion) time.Duration { return in.Now.Add(d.ReadAfter).Sub(d.Due) }

// overdue reports an object that was deleted, is past any grace period, and is still there.
func overdue(in Input, d evidence.Deletion) bool {
	return !d.Gone && !d.Due.IsZero() && waited(in, d) >= 0
}

// holding completes a finding about what keeps an object from going, which also keeps a terminating namespace.
func holding(in Input, f Finding, d evidence.Deletion, why string) Finding {
	f.Status, f.Summary = finding.Fail, d.Title+" stays Terminating: "+why
	same := func(content evidence.Deletion) bool {
		return content.Title == d.Title && content.Namespace == d.Namespace
	}
	for _, whole := range in.Deletions {
		if slices.ContainsFunc(whole.Contents, same) {
			f.Summary = whole.Title + " stays Terminating because of " + d.Title + ": " + why
		}
	}
	if overdue(in, d) {
		f.Evidence = append([]string{d.Title + " has waited " + text.Span(waited(in, d))}, f.Evidence...)
	}
	f.Causes = func(other Finding) bool { return other.ID == namespaceUnusableID }
	return f
}

// hold is one finalizer on one object.
type hold struct {
	evidence.Finalizer
	on    evidence.Deletion
	index int
}

const crdCleanup = "customresourcecleanup.apiextensions.k8s.io"

// builtIn says what Kubernetes's own finalizers wait for, and what forcing them risks.
var builtIn = map[string]struct{ waitsFor, risk string }{
	"kubernetes.io/pvc-protection": {"no Pod to use the claim", "the volume may be deleted under a running Pod"},
	"kubernetes.io/pv-protection":  {"the volume's claim to be deleted", "the claim loses its volume"},
	"foregroundDeletion":           {"its dependents to go", "its dependents outlive it for a while"},
	"orphan":                       {"the garbage collector to release its dependents", "its dependents are deleted with it"},
	"kubernetes":                   {"the namespace controller, in kube-controller-manager, to empty it", ""},

	"batch.kubernetes.io/job-tracking":            {"the Job controller to count the Pod", "the Job may miscount"},
	crdCleanup:                                    {"all objects of the CRD to go", "its objects stay in etcd, out of reach"},
	"service.kubernetes.io/load-balancer-cleanup": {"the cloud to delete its load balancer", "the load balancer is left, and billed"},
}

// atWork reports one of Kubernetes's own finalizers whose controller waits for something else, which has its own finding.
func atWork(in Input, d evidence.Deletion, finalizer evidence.Finalizer) bool {
	held := func(content evidence.Deletion) bool {
		return overdue(in, content) && len(content.Finalizers) > 0 || content.Node != nil
	}
	switch finalizer.Name {
	case string(corev1.FinalizerKubernetes):
		return finalizer.InSpec && (len(d.Conditions) > 0 || waited(in, d) < controllerPatience)
	case crdCleanup, metav1.FinalizerDeleteDependents:
		return slices.ContainsFunc(d.Contents, held)
	default:
		return false
	}
}

func finalizerStuck(in Input) (findings []Finding) {
	var holds []hold
	for _, d := range allDeletions(in) {
		for i, finalizer := range d.Finalizers {
			if overdue(in, d) && !atWork(in, d, finalizer) {
				holds = append(holds, hold{finalizer, d, i})
			}
		}
	}
	for _, same := range groupBy(holds, func(h hold) string { return h.Name }) {
		findings = append(findings, aboutFinalizer(in, same))
	}
	return append(findings, unreadFinalizers(in)...)
}

func aboutFinalizer(in Input, same []hold) Finding {
	h := same[0]
	f := Finding{Stage: stage.Watch, Culprit: h.Name, Basis: finding.FromConfig}
	f.Next = next(command.Kubectl(h.on.Namespace, "describe %s %s", h.on.Resource, h.on.Name))
	if len(h.on.Conditions) > 0 {
		// What is in a namespace goes first.
		f.Place = 1
	}
	why := "nothing has removed its finalizer " + h.Name
	switch known, isBuiltIn := builtIn[h.Name]; {
	case len(h.WaitsFor) > 0:
		why = "its finalizer " + h.Name + " waits for " + wording.Few(h.WaitsFor) + " to go"
		// If that is stuck too, it is the origin.
		f.Place = 2
	case isBuiltIn:
		why = "its finalizer " + h.Name + " waits for " + known.waitsFor
	default:
		f.Evidence = []string{unknownController}
	}
	if h.Manager != "" {
		f.Evidence = append([]string{"field manager " + h.Manager + " set it"}, f.Evidence...)
	}
	var others []string
	for _, other := range same[1:] {
		others = append(others, other.on.Title)
	}
	if len(others) > 0 {
		f.Evidence = append(f.Evidence, "also affected: "+wording.Few(others))
	}
	if age := waited(in, h.on); age < controllerPatience {
		why += mayYetEnd + text.Span(age) + ", that may yet end by itself"
	}
	f = holding(in, f, h.on, why)
	switch removal := probeAbout(in, h.Removal); {
	case removal == nil:
	case removal.OK():
		f.Evidence = append(f.Evidence, "a dry run of its removal passes, so admission is not in the way")
	case stopped(removal):
		return behind(f, h.on.Title+" waits for finalizer "+h.Name+", whose removal does not pass")
	default:
		f.Evidence = append(f.Evidence, "its removal could not be tried: "+wording.Excerpt(removal.Message))
	}
	if !h.InSpec {
		f.Mitigations = []finding.Mitigation{{
			Command: advice.RemoveFinalizer(h.on, h.index),
			Risk: "a last resort that cannot be undone: " +
				cmp.Or(builtIn[h.Name].risk, "what its controller would clean up, such as volumes, cloud resources or DNS records, is orphaned"),
		}}
	}
	return f
}

// stopped reports a controller's write that fails or is refused, which has a finding of its own.
func stopped(a *facts.Attempts) bool { return probeset.Malfunctioned(a.Probe) || refusedByRule(a) }

// behind makes a warning of a hold whose release is stopped: what stops that is the cause.
func behind(f Finding, summary string) Finding {
	f.Status, f.Summary, f.Causes = finding.Warn, summary, nil
	return f
}

// kubeletOverdue reports a Pod whose kubelet is gone, or has had time enough to kill it.
func kubeletOverdue(in Input, d evidence.Deletion) bool {
	switch {
	case d.Node == nil:
		return false
	case d.Node.Ready:
		return waited(in, d) >= controllerPatience
	default:
		return d.Node.NotReady != nil || overdue(in, d)
	}
}

func podStuck(in Input) (findings []Finding) {
	waiting := facts.Where(allDeletions(in), func(d evidence.Deletion) bool { return kubeletOverdue(in, d) })
	for _, same := range groupBy(waiting, func(d evidence.Deletion) string { return d.Node.Name }) {
		pod, node := same[0], same[0].Node
		f := holding(in, Finding{
			Stage: stage.Watch, Culprit: node.Name, Basis: finding.FromConfig, Evidence: []string{nodeState(in, node)},
			Next: next(command.New(command.DescribeNode, node.Name), command.Kubectl(pod.Namespace, "describe pod %s", pod.Name)),
		}, pod, "the kubelet of node "+node.Name+" has not confirmed that it stopped")
		if node.NotReady == nil {
			// With no sign of a dead kubelet, a finalizer is the surer hold.
			f.Place = 1
		} else {
			f.Basis = finding.FromProbe
		}
		deletes := facts.Where(in.All(evidence.ProbeControllerWrite), func(a *facts.Attempts) bool { return a.Access.Verb == "delete" })
		if slices.ContainsFunc(deletes, stopped) {
			findings = append(findings, behind(f, pod.Title+" waits for its kubelet's final delete, which does not pass"))
			continue
		}
		f.Mitigations = []finding.Mitigation{{
			Command: advice.ForceDelete(pod),
			Risk:    "its containers may still be running, and a StatefulSet would then start a second copy",
		}}
		findings = append(findings, f)
	}
	return findings
}

func nodeState(in Input, node *evidence.Node) string {
	switch c := node.NotReady; {
	case node.Missing:
		return "node " + node.Name + " does not exist"
	case c == nil:
		return ""
	case c.Since.IsZero():
		return strings.TrimSuffix("node "+node.Name+" is not Ready: "+wording.Quote(c.Message), ": ")
	default:
		return strings.TrimSuffix("node "+node.Name+" has not been Ready for "+text.Span(in.Now.Sub(c.Since))+": "+wording.Quote(c.Message), ": ")
	}
}
