package named

import (
	"cmp"
	"context"
	"slices"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Each eviction makes the apiserver list a namespace's budgets, so few are sent at once.
	evictionsAtOnce = 4
	// Evictions begin only in the first third of the time left, so that slow ones can be repeated.
	evictionsShare = 3
	// A few Pods that do not go away show why.
	terminatingPodsRead = 5
)

var pods = catalog.Resource{GroupVersionResource: session.Pods, Kind: "Pod", Namespaced: true}

func (f *follower) evict(ctx context.Context) {
	if !f.readTarget(ctx) {
		return
	}
	f.record.Evictions = []evidence.Eviction{f.describeEviction(f.target, f.budgets(ctx, f.target.namespace))}
	f.noteNodeOfPod(ctx)
	if f.found(f.tryEviction(ctx, f.target)) {
		f.noteTerminating(ctx, []object{f.target})
	}
}

// drain does as kubectl drain does: it asks to cordon, lists the Node's Pods, and evicts them.
func (f *follower) drain(ctx context.Context) {
	if !f.readTarget(ctx) {
		return
	}
	f.record.Node = f.node(ctx, f.Name)
	f.tryCordon(ctx)
	onNode := f.podsOnNode(ctx)
	if len(onNode) == 0 {
		return
	}
	f.noteNamespacesOf(ctx, onNode)
	budgets := f.budgets(ctx, metav1.NamespaceAll)
	var evictable []object
	for _, pod := range onNode {
		eviction := f.describeEviction(pod, budgets)
		f.record.Evictions = append(f.record.Evictions, eviction)
		if !eviction.DaemonSet {
			evictable = append(evictable, pod)
		}
	}
	f.Progress("trying to evict " + text.Count(len(evictable), "Pod"))
	lastStart := time.Now().Add(session.TimeLeft(ctx) / evictionsShare)
	workqueue.ParallelizeUntil(ctx, evictionsAtOnce, len(evictable), func(i int) {
		if time.Now().Before(lastStart) {
			f.tryEviction(ctx, evictable[i])
		}
	})
	f.noteTerminating(ctx, evictable)
}

// tryCordon mostly just asks for the permission, since a dry run on a Node may set off a security alert.
func (f *follower) tryCordon(ctx context.Context) {
	if f.target.live != nil && typed[corev1.Node](f.target.live).Spec.Unschedulable {
		return
	}
	cordon := f.target.patch(evidence.ProbeNamedWrite, "cordon of "+f.target.title(), types.MergePatchType, `{"spec":{"unschedulable":true}}`)
	if f.Deep || len(f.Matching(cordon)) > 0 {
		f.send(ctx, cordon)
		return
	}
	f.review(ctx, survey.Question{Verb: "patch", Resource: nodes, Name: f.Name, ClusterWide: true})
}

// review asks about a step that is never sent. Any one of the permissions would do for it.
func (f *follower) review(ctx context.Context, alternatives ...survey.Question) {
	for _, question := range alternatives {
		if question.Review(ctx, f.Session); !f.Denied(question.Access()) {
			return
		}
	}
	f.record.Refused = alternatives[0].Access()
}

// podsOnNode leaves out mirror Pods, as kubectl does. The first Pod of each controller comes first, in case time runs out.
func (f *follower) podsOnNode(ctx context.Context) []object {
	// The watch cache has an index of Nodes, where etcd would be read whole.
	request := apiclient.List(session.Pods, "").With("fieldSelector", "spec.nodeName="+f.Name).Cached()
	p := sender.NewProbe(evidence.ProbeNamedRead, "list of the Pods on "+f.target.title(), request)
	list, _ := apiclient.Decode[unstructured.UnstructuredList](f.Send(ctx, p))
	var first, others []object
	seen := map[types.UID]bool{}
	for _, item := range list.Items {
		pod := object{resource: pods, namespace: item.GetNamespace(), name: item.GetName(), live: &item}
		owner := cmp.Or(metav1.GetControllerOf(&item), &metav1.OwnerReference{UID: item.GetUID()}).UID
		_, mirror := item.GetAnnotations()[corev1.MirrorPodAnnotationKey]
		// The selector is checked again, since only the Pods of this Node may be evicted.
		node, _, _ := unstructured.NestedString(item.Object, "spec", "nodeName")
		switch {
		case mirror || node != f.Name:
		case seen[owner]:
			others = append(others, pod)
		default:
			seen[owner], first = true, append(first, pod)
		}
	}
	return append(first, others...)
}

// noteNamespacesOf reads the labels that webhooks select by.
func (f *follower) noteNamespacesOf(ctx context.Context, onNode []object) {
	if len(f.Seen().Webhooks) == 0 {
		return
	}
	var names []string
	for _, pod := range onNode {
		names = append(names, pod.namespace)
	}
	survey.NamespacesNamed(ctx, f.Session, names...)
}

func (f *follower) tryEviction(ctx context.Context, pod object) apiclient.Response {
	f.Client().AllowEviction(pod.namespace, pod.name)
	p := sender.NewProbe(evidence.ProbeNamedWrite, f.evictionSubject(pod), apiclient.DryRunEviction(pod.namespace, pod.name))
	p.Admission = pod.subresourceAdmission(registration.Create, "eviction", policyv1.SchemeGroupVersion.String(), "Eviction")
	// The Node decides how many there are.
	p.Unbudgeted, p.Before = true, pod.live
	if vendor := f.evictionCounter(p); vendor != "" && !f.Deep {
		why := vendor + " counts a dry-run eviction as a real one, and would hold up others: add --deep"
		f.unsent.Store(&why)
		return sender.Unsent(why)
	}
	return f.send(ctx, p)
}

// evictionCounter names the product that would take this dry run for a real eviction, if any.
func (f *follower) evictionCounter(eviction sender.Probe) string {
	for _, w := range f.Matching(eviction) {
		if vendor := probeset.VendorOf(w.Name); vendor.CountsEvictions {
			return vendor.Name
		}
	}
	if f.WebhooksHidden.Load() && eviction.Before != nil && labels.Set(eviction.Before.GetLabels()).Has(probeset.RolloutGroupLabel) {
		return probeset.RolloutOperator
	}
	return ""
}

func (f *follower) evictionSubject(pod object) string { return "eviction of " + f.label(pod) }

func (f *follower) noteTerminating(ctx context.Context, all []object) {
	terminating := slices.DeleteFunc(slices.Clone(all), func(pod object) bool {
		return pod.live == nil || pod.live.GetDeletionTimestamp() == nil
	})
	for _, pod := range terminating[:min(len(terminating), terminatingPodsRead)] {
		f.noteDeletions(f.describeDeletion(ctx, pod, true))
	}
}

func (f *follower) budgets(ctx context.Context, namespace string) []policyv1.PodDisruptionBudget {
	request := apiclient.List(policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), namespace).Cached()
	return session.Lookup[policyv1.PodDisruptionBudgetList](ctx, f.Session, request).Items
}

// describeEviction also records the budgets that select the Pod.
func (f *follower) describeEviction(o object, budgets []policyv1.PodDisruptionBudget) evidence.Eviction {
	eviction := evidence.Eviction{Namespace: o.namespace, Pod: o.name, Subject: f.evictionSubject(o)}
	if o.live == nil {
		return eviction
	}
	pod := typed[corev1.Pod](o.live)
	if finished(pod) {
		// Neither kubectl nor a budget protects a Pod that has finished.
		return eviction
	}
	owner := metav1.GetControllerOf(&pod)
	eviction.Unmanaged, eviction.DaemonSet = owner == nil, owner != nil && owner.Kind == "DaemonSet" && f.Verb == evidence.VerbDrain
	eviction.LocalData = slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
	eviction.Ready = pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || budget.Namespace != pod.Namespace || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		eviction.Budgets = append(eviction.Budgets, budget.Name)
		if described := describeBudget(budget); !slices.Contains(f.record.Budgets, described) {
			f.record.Budgets = append(f.record.Budgets, described)
		}
	}
	return eviction
}

func describeBudget(b policyv1.PodDisruptionBudget) evidence.Budget {
	budget := evidence.Budget{
		Namespace: b.Namespace, Name: b.Name, Rule: "no limit set", Stale: b.Status.ObservedGeneration < b.Generation,
		Expected: int(b.Status.ExpectedPods), Healthy: int(b.Status.CurrentHealthy),
		Desired: int(b.Status.DesiredHealthy), Allowed: int(b.Status.DisruptionsAllowed),
	}
	if b.Spec.MinAvailable != nil {
		budget.Rule = "minAvailable " + b.Spec.MinAvailable.String()
	} else if b.Spec.MaxUnavailable != nil {
		budget.Rule = "maxUnavailable " + b.Spec.MaxUnavailable.String()
	}
	c := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition)
	if c != nil && c.Reason == policyv1.SyncFailedReason {
		budget.SyncError = text.Shorten(c.Message, sender.MaxMessage)
	}
	return budget
}
