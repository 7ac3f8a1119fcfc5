package named

import (
	"cmp"
	"context"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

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
		f.tryFinalDelete(ctx, f.target, false)
		f.noteTerminating(ctx, []object{f.target})
	}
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

// tryFinalDelete sends the delete with which the kubelet ends an evicted Pod, if a webhook matches it or anyway is set.
// The eviction itself is not seen by those that match deletes. It returns the probe's subject, if there is one.
func (f *follower) tryFinalDelete(ctx context.Context, pod object, anyway bool) (subject string) {
	if pod.live == nil || !awaitsKubelet(typed[corev1.Pod](pod.live)) {
		return ""
	}
	request := apiclient.DryRunDelete(pod.path(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	p := sender.NewProbe(evidence.ProbeControllerWrite, "final delete of "+f.label(pod), request)
	p.Admission, p.Unbudgeted, p.Before = pod.admission(registration.Delete), true, pod.live
	if !anyway && len(f.Matching(p)) == 0 {
		return ""
	}
	f.Client().AllowDelete(pod.path())
	f.send(ctx, p)
	return p.Subject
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
	eviction.Node = pod.Spec.NodeName
	if finished(pod) {
		// Neither kubectl nor a budget protects a Pod that has finished.
		return eviction
	}
	eviction.Unmanaged, eviction.Workload = metav1.GetControllerOf(&pod) == nil, scalableOwner(pod)
	eviction.LocalData = slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
	eviction.Ready = pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	eviction.Unready = !eviction.Ready && pod.Status.Phase == corev1.PodRunning
	for _, budget := range budgets {
		if budget.Namespace != pod.Namespace {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err != nil || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		eviction.Budgets = append(eviction.Budgets, budget.Name)
		if described := describeBudget(budget); !slices.Contains(f.record.Budgets, described) {
			f.record.Budgets = append(f.record.Budgets, described)
		}
	}
	return eviction
}

// scalableOwner goes by the name of a Deployment's ReplicaSet, which spares a read.
func scalableOwner(pod corev1.Pod) string {
	owner := cmp.Or(metav1.GetControllerOf(&pod), &metav1.OwnerReference{})
	deployment, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	switch {
	case owner.APIVersion != appsv1.SchemeGroupVersion.String():
		return ""
	case owner.Kind == "StatefulSet":
		return "statefulset/" + owner.Name
	case owner.Kind == "ReplicaSet" && hashed:
		return "deployment/" + deployment
	default:
		return ""
	}
}

func describeBudget(b policyv1.PodDisruptionBudget) evidence.Budget {
	budget := evidence.Budget{
		Namespace: b.Namespace, Name: b.Name, Rule: "no limit set", Stale: b.Status.ObservedGeneration < b.Generation,
		Expected: int(b.Status.ExpectedPods), Healthy: int(b.Status.CurrentHealthy),
		Desired: int(b.Status.DesiredHealthy), Allowed: int(b.Status.DisruptionsAllowed),
	}
	if b.Spec.MinAvailable != nil {
		budget.Rule, budget.Fixed = "minAvailable "+b.Spec.MinAvailable.String(), b.Spec.MinAvailable.Type == intstr.Int
	} else if b.Spec.MaxUnavailable != nil {
		budget.Rule = "maxUnavailable " + b.Spec.MaxUnavailable.String()
	}
	c := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition)
	if c != nil && c.Reason == policyv1.SyncFailedReason {
		budget.SyncError = text.Shorten(c.Message, sender.MaxMessage)
	}
	return budget
}
