package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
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

func (a *applier) readPolicies(ctx context.Context) (all []evidence.Policy, unread string) {
	for _, phase := range []evidence.Phase{evidence.Mutating, evidence.Validating} {
		policies, err := survey.Policies(a.served, phase, func(request apiclient.Request) apiclient.Response { return a.read(ctx, request) })
		if err != nil {
			unread = err.Error()
		}
		all = append(all, policies...)
	}
	return all, unread
}

// verbs are those that the apply of an object takes, now or the next time.
func (a *applier) verbs(t *dryRun) []string {
	switch {
	case a.plan != nil:
		return a.helmVerbs(a.plan.Steps[t.index])
	case a.ServerSide:
		return []string{"create", "patch"}
	default:
		return []string{"get", "create", "patch"}
	}
}

// lacks asks for every verb at once, since the first refusal hides the others.
func (a *applier) lacks(ctx context.Context, t *dryRun, needed []string) []string {
	return a.reviews.Get(fmt.Sprint(t.path(""), needed), func() (verbs []string) {
		for _, verb := range needed {
			if survey.Refuses(ctx, a.Session, verb, t.resource.GroupVersionResource, t.sent.GetNamespace()) {
				verbs = append(verbs, verb)
			}
		}
		return verbs
	})
}
