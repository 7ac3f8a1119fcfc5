package apply

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/sender"
)

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// read is a lookup outside the budget, since the input decides how many there are.
func (a *applier) read(ctx context.Context, request apiclient.Request) apiclient.Response {
	p := sender.Lookup(request.Cached()).About(request.Path)
	p.Unbudgeted = true
	return a.Send(ctx, p)
}

// lookup reads a cluster-scoped object that explains others, and is nil if it cannot.
func (a *applier) lookup(ctx context.Context, resource schema.GroupVersionResource, name string) *unstructured.Unstructured {
	request := apiclient.Object(resource, "", name)
	return a.lookups.Get(request.Path, func() *unstructured.Unstructured { return objectIn(a.read(ctx, request)) })
}

func listItems[T any](ctx context.Context, a *applier, resource schema.GroupVersionResource, namespace string) ([]T, error) {
	list, err := apiclient.Decode[struct{ Items []T }](a.read(ctx, apiclient.List(resource, namespace)))
	return list.Items, err
}

func (a *applier) autoscaler(ctx context.Context, of *evidence.Object, from, to int64) *evidence.Autoscaler {
	scalers := a.scalers.Get(of.Namespace, func() []autoscalingv1.HorizontalPodAutoscaler {
		resource := autoscalingv1.SchemeGroupVersion.WithResource("horizontalpodautoscalers")
		scalers, _ := listItems[autoscalingv1.HorizontalPodAutoscaler](ctx, a, resource, of.Namespace)
		return scalers
	})
	for _, scaler := range scalers {
		if target := scaler.Spec.ScaleTargetRef; target.Kind == of.Kind && target.Name == of.Name {
			last := cmp.Or(scaler.Status.LastScaleTime, &metav1.Time{})
			return &evidence.Autoscaler{Name: scaler.Name, LastScale: last.UTC(), Live: from, Sent: to}
		}
	}
	return nil
}

// readQuotas covers the namespaces in which something would be created. A dry run checks one object at a time and charges nothing.
func (a *applier) readQuotas(ctx context.Context, objects []evidence.Object) []evidence.Quota {
	creating := map[string]int{}
	for _, object := range objects {
		if object.Write != nil && object.Write.Usage != nil && object.Namespace != "" {
			creating[object.Namespace]++
		}
		if object.Pods != nil && object.Pods.Usage != nil {
			creating[object.Namespace] += max(object.Pods.Added, 0)
		}
	}
	maps.DeleteFunc(creating, func(_ string, count int) bool { return count < 2 })
	namespaces := slices.Sorted(maps.Keys(creating))
	found := make([][]evidence.Quota, len(namespaces))
	workqueue.ParallelizeUntil(ctx, objectsAtOnce, len(namespaces), func(i int) {
		quotas, _ := listItems[corev1.ResourceQuota](ctx, a, corev1.SchemeGroupVersion.WithResource("resourcequotas"), namespaces[i])
		for _, q := range quotas {
			if len(q.Spec.Scopes) == 0 && q.Spec.ScopeSelector == nil {
				found[i] = append(found[i], evidence.Quota{Namespace: q.Namespace, Name: q.Name, Hard: q.Status.Hard, Used: q.Status.Used})
			}
		}
	})
	return slices.Concat(found...)
}

// policyOrBinding holds what is needed of any version of either kind of policy, or of a binding.
type policyOrBinding struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		MatchConstraints, MatchResources *registration.MatchResources
		MatchConditions                  []registration.MatchCondition
		FailurePolicy                    registration.FailurePolicyType
		Variables, Validations           []struct{ Expression string }
		PolicyName                       string
		ValidationActions                []registration.ValidationAction
	}
}

var asksWho = regexp.MustCompile(`\b(userInfo|authorizer)\b`)

func (a *applier) readPolicies(ctx context.Context) (all []evidence.Policy, unread string) {
	for _, phase := range []evidence.Phase{evidence.Mutating, evidence.Validating} {
		policies, err := a.listPolicyResource(ctx, string(phase)+"admissionpolicies")
		var bindings []policyOrBinding
		if len(policies) > 0 {
			bindings, err = a.listPolicyResource(ctx, string(phase)+"admissionpolicybindings")
		}
		if err != nil {
			unread = err.Error()
			continue
		}
		for _, policy := range policies {
			all = append(all, bind(phase, policy, bindings)...)
		}
	}
	return all, unread
}

// listPolicyResource reads whichever version is served, and nothing where the feature is off.
func (a *applier) listPolicyResource(ctx context.Context, resource string) ([]policyOrBinding, error) {
	versions := a.served.Versions(schema.GroupResource{Group: registration.GroupName, Resource: resource})
	if len(versions) == 0 {
		return nil, nil
	}
	items, err := listItems[policyOrBinding](ctx, a, versions[0].GroupVersionResource, "")
	slices.SortFunc(items, func(x, y policyOrBinding) int { return cmp.Compare(x.Metadata.Name, y.Metadata.Name) })
	return items, err
}

func bind(phase evidence.Phase, p policyOrBinding, bindings []policyOrBinding) (bound []evidence.Policy) {
	policy := evidence.Policy{
		Phase: phase, Name: p.Metadata.Name, Constraints: p.Spec.MatchConstraints, Conditions: p.Spec.MatchConditions,
		FailOpen: p.Spec.FailurePolicy == registration.Ignore,
		ReadsUser: slices.ContainsFunc(slices.Concat(p.Spec.Variables, p.Spec.Validations), func(e struct{ Expression string }) bool {
			return asksWho.MatchString(e.Expression)
		}),
	}
	for _, b := range bindings {
		if b.Spec.PolicyName == policy.Name {
			policy.Binding, policy.BoundTo, policy.Actions = b.Metadata.Name, b.Spec.MatchResources, b.Spec.ValidationActions
			bound = append(bound, policy)
		}
	}
	if bound == nil {
		return []evidence.Policy{policy}
	}
	return bound
}
