package named

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Each eviction makes the apiserver list a namespace's budgets, so few are sent at once.
	evictionsAtOnce = 4
	// Evictions begin only in the first third of the time left, so that slow ones can be repeated.
	evictionsShare = 3
)

// drain does as kubectl drain does: it asks to cordon, lists the Pods of each Node, and evicts them.
func (f *follower) drain(ctx context.Context) {
	drained := f.nodesToDrain(ctx)
	if len(drained) == 0 {
		return
	}
	f.noteNodes(drained)
	f.tryCordons(ctx, drained)
	perNode := make([][]object, len(drained))
	workqueue.ParallelizeUntil(ctx, evictionsAtOnce, len(drained), func(i int) { perNode[i] = f.podsOn(ctx, drained[i]) })
	all := oneOfEachControllerFirst(slices.Concat(perNode...))
	if len(all) == 0 {
		return
	}
	f.noteNamespacesOf(ctx, all)
	budgets := f.budgets(ctx, metav1.NamespaceAll)
	var daemonSets session.Shared[apiclient.Response]
	var evictable []object
	var places []int
	firstInNamespace := map[string]string{}
	for i, pod := range all {
		eviction := f.describeEviction(pod, budgets)
		f.noteDaemonSet(ctx, pod, &eviction, &daemonSets)
		f.record.Evictions = append(f.record.Evictions, eviction)
		if eviction.DaemonSet {
			continue
		}
		evictable, places = append(evictable, pod), append(places, i)
		if firstInNamespace[pod.namespace] == "" && awaitsKubelet(typed[corev1.Pod](pod.live)) {
			firstInNamespace[pod.namespace] = pod.name
		}
	}

	f.Progress("trying to evict " + text.Count(len(evictable), "Pod"))
	lastStart := time.Now().Add(session.TimeLeft(ctx) / evictionsShare)
	workqueue.ParallelizeUntil(ctx, evictionsAtOnce, len(evictable), func(i int) {
		if pod := evictable[i]; time.Now().Before(lastStart) && f.tryEviction(ctx, pod).OK() {
			// One delete in each namespace finds the policies, and the webhooks that we may not list.
			f.record.Evictions[places[i]].FinalDelete = f.tryFinalDelete(ctx, pod, firstInNamespace[pod.namespace] == pod.name)
		}
	})
	f.noteTerminating(ctx, evictable)
}

// nodesToDrain is empty if the drain cannot go on, and the record then says why.
func (f *follower) nodesToDrain(ctx context.Context) (drained []object) {
	if f.Selector != "" {
		return f.selectedNodes(ctx)
	}
	for _, name := range append([]string{f.Name}, f.MoreNodes...) {
		f.target.name = name
		if !f.readTarget(ctx) {
			return nil
		}
		// The user decides how many there are.
		f.Release(1)
		drained = append(drained, f.target)
	}
	return drained
}

func (f *follower) selectedNodes(ctx context.Context) (selected []object) {
	f.record.Title = "the nodes with " + f.Selector
	request := apiclient.List(nodes, "").With("labelSelector", f.Selector).Cached()
	list, err := apiclient.Decode[unstructured.UnstructuredList](f.Send(ctx, sender.NewProbe(evidence.ProbeNamedRead, "list of Nodes", request)))
	if err != nil {
		f.record.NotSent = "the Nodes could not be listed"
	} else if len(list.Items) == 0 {
		f.record.Mistake = "no node has the labels " + f.Selector
	}
	for _, item := range list.Items {
		node := f.target
		node.name, node.live = item.GetName(), &item
		selected = append(selected, node)
	}
	slices.SortFunc(selected, func(a, b object) int { return cmp.Compare(a.name, b.name) })
	return selected
}

func (f *follower) noteNodes(drained []object) {
	var described []evidence.Node
	for _, node := range drained {
		live := corev1.Node{}
		if node.live != nil {
			live = typed[corev1.Node](node.live)
		}
		described = append(described, *describeNode(node.name, live))
	}
	if len(drained) == 1 {
		f.record.Title, f.record.Name, f.record.Node = drained[0].title(), drained[0].name, &described[0]
	} else {
		f.record.Title, f.record.Name, f.record.Nodes = text.Count(len(drained), "node"), "", described
	}
}

// tryCordons mostly just asks for the permission, since a dry run on a Node may set off a security alert.
func (f *follower) tryCordons(ctx context.Context, drained []object) {
	var cordons []sender.Probe
	unsent := ""
	for _, node := range drained {
		if node.live != nil && typed[corev1.Node](node.live).Spec.Unschedulable {
			continue
		}
		cordon := node.patch(evidence.ProbeNamedWrite, "cordon of "+node.title(), types.MergePatchType, `{"spec":{"unschedulable":true}}`)
		cordon.Unbudgeted = true
		if f.Deep || len(f.Matching(cordon)) > 0 {
			cordons = append(cordons, cordon)
		} else {
			unsent = node.name
		}
	}
	workqueue.ParallelizeUntil(ctx, evictionsAtOnce, len(cordons), func(i int) { f.send(ctx, cordons[i]) })
	if unsent != "" {
		f.review(ctx, survey.Question{Verb: "patch", Resource: nodes, Name: unsent, ClusterWide: true})
	}
}

// podsOn leaves out mirror Pods, as kubectl does.
func (f *follower) podsOn(ctx context.Context, node object) (found []object) {
	// The watch cache has an index of Nodes, where etcd would be read whole.
	request := apiclient.List(session.Pods, "").With("fieldSelector", "spec.nodeName="+node.name).Cached()
	p := sender.NewProbe(evidence.ProbeNamedRead, "list of the Pods on "+node.title(), request)
	p.Unbudgeted = true
	list, _ := apiclient.Decode[unstructured.UnstructuredList](f.Send(ctx, p))
	for _, item := range list.Items {
		_, mirror := item.GetAnnotations()[corev1.MirrorPodAnnotationKey]
		// The selector is checked again, since only the Pods of this Node may be evicted.
		if on, _, _ := unstructured.NestedString(item.Object, "spec", "nodeName"); on == node.name && !mirror {
			found = append(found, object{resource: pods, namespace: item.GetNamespace(), name: item.GetName(), live: &item})
		}
	}
	return found
}

// oneOfEachControllerFirst is the order that finds the most if time runs out.
func oneOfEachControllerFirst(all []object) []object {
	var first, others []object
	seen := sets.New[types.UID]()
	for _, pod := range all {
		if owner := cmp.Or(metav1.GetControllerOf(pod.live), &metav1.OwnerReference{UID: pod.live.GetUID()}).UID; seen.Has(owner) {
			others = append(others, pod)
		} else {
			seen.Insert(owner)
			first = append(first, pod)
		}
	}
	return append(first, others...)
}

// noteDaemonSet follows kubectl: it skips an unfinished Pod of an apps/v1 DaemonSet, which it reads as the user.
// If that is gone, the Pod needs --force and is evicted. Any other error ends the drain.
func (f *follower) noteDaemonSet(ctx context.Context, pod object, eviction *evidence.Eviction, read *session.Shared[apiclient.Response]) {
	owner := metav1.GetControllerOf(pod.live)
	if owner == nil || owner.Kind != "DaemonSet" || owner.APIVersion != appsv1.SchemeGroupVersion.String() || finished(typed[corev1.Pod](pod.live)) {
		return
	}
	request := apiclient.Object(appsv1.SchemeGroupVersion.WithResource("daemonsets"), pod.namespace, owner.Name).Accepting(apiclient.Metadata)
	response := read.Get(request.Path, func() apiclient.Response {
		p := sender.NewProbe(evidence.ProbeNamedRead, "read of daemonset/"+owner.Name+" in "+pod.namespace, request)
		p.Unbudgeted = true
		return f.Send(ctx, p)
	})
	eviction.Unmanaged = response.Answered() && response.Code == http.StatusNotFound
	eviction.DaemonSet = !eviction.Unmanaged
}

// noteNamespacesOf reads the labels that webhooks select by.
func (f *follower) noteNamespacesOf(ctx context.Context, onNodes []object) {
	if len(f.Seen().Webhooks) == 0 {
		return
	}
	var names []string
	for _, pod := range onNodes {
		names = append(names, pod.namespace)
	}
	survey.NamespacesNamed(ctx, f.Session, names...)
}
