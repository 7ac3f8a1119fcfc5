package named

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// ownedKinds are those that workloads own, each before those that it owns itself. No index says what else an object may own.
var ownedKinds = []catalog.Resource{
	{GroupVersionResource: appsv1.SchemeGroupVersion.WithResource("replicasets"), Kind: "ReplicaSet", Namespaced: true},
	{GroupVersionResource: batchv1.SchemeGroupVersion.WithResource("jobs"), Kind: "Job", Namespaced: true},
	pods,
}

// dependents describes a few of the objects that a foreground deletion of the target waits for.
func (f *follower) dependents(ctx context.Context) (found []evidence.Deletion) {
	owners := sets.New(f.target.live.GetUID())
	owned := func(ref metav1.OwnerReference) bool { return owners.Has(ref.UID) }
	for _, resource := range ownedKinds {
		request := apiclient.List(resource.GroupVersionResource, f.target.namespace).Cached()
		for _, item := range session.Lookup[unstructured.UnstructuredList](ctx, f.Session, request).Items {
			if !slices.ContainsFunc(item.GetOwnerReferences(), owned) {
				continue
			}
			owners.Insert(item.GetUID())
			onlyWaitsInTurn := slices.Equal(item.GetFinalizers(), []string{metav1.FinalizerDeleteDependents}) && resource.Kind != pods.Kind
			if !onlyWaitsInTurn && len(found) < terminatingPodsRead {
				dependent := object{resource: resource, namespace: item.GetNamespace(), name: item.GetName(), live: &item}
				found = append(found, f.describeDeletion(ctx, dependent, len(found) == 0))
			}
		}
	}
	return found
}
