package probe

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var (
	configMaps  = corev1.SchemeGroupVersion.WithResource("configmaps")
	secrets     = corev1.SchemeGroupVersion.WithResource("secrets")
	pods        = corev1.SchemeGroupVersion.WithResource("pods")
	services    = corev1.SchemeGroupVersion.WithResource("services")
	namespaces  = corev1.SchemeGroupVersion.WithResource("namespaces")
	deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// survey learns what the later rounds are planned from. None of it needs etcd.
func (g *gatherer) survey() []task {
	tasks := []task{
		g.readWebhooks, g.readNamespace, g.readAPIServices, g.whoAmI, g.probeAuthorizers,
		g.task(versionProbe()), g.task(g.cachedRead()), g.task(readURL(evidence.ProbeStream, "/api/v1")),
		g.readFlowSchemas,
	}
	if g.Apply != nil {
		return tasks
	}
	tasks = append(tasks, g.review("patch", configMaps))
	for _, resource := range sampled {
		tasks = append(tasks, g.review("create", resource))
	}
	return tasks
}

func (g *gatherer) readNamespace(ctx context.Context) {
	request := apiclient.Get(apiclient.Path(namespaces, "", g.Namespace)).Cached().Accepting(apiclient.Metadata)
	if namespace, ok := fetch[metav1.PartialObjectMetadata](ctx, g, lookup("get", namespaces, request)); ok {
		g.noteNamespaces(namespace)
	}
}

// listNamespaces reads the first page of the namespaces that fit a selector.
func (g *gatherer) listNamespaces(ctx context.Context, selector string) (metav1.PartialObjectMetadataList, bool) {
	request := apiclient.Get(apiclient.Path(namespaces, "", "")).Accepting(apiclient.MetadataList).
		With("labelSelector", selector).With("limit", "500")
	return fetch[metav1.PartialObjectMetadataList](ctx, g, lookup("list", namespaces, request).about("namespaces by label"))
}

func (g *gatherer) noteNamespaces(found ...metav1.PartialObjectMetadata) {
	g.locked(func() {
		for _, namespace := range found {
			if g.namespaceLabels(namespace.Name) == nil {
				g.run.Namespaces = append(g.run.Namespaces, evidence.Namespace{Name: namespace.Name, Labels: namespace.Labels})
			}
		}
	})
}

// namespaceLabels is nil for a namespace that was not read. The caller holds the lock.
func (g *gatherer) namespaceLabels(name string) labels.Set {
	for _, namespace := range g.run.Namespaces {
		if namespace.Name == name {
			return namespace.Labels
		}
	}
	return nil
}

// apiServiceList is the part of kube-aggregator's type that we read, which spares importing it.
type apiServiceList struct {
	Items []struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Group   string
			Service *evidence.ServicePort
		}
		Status struct{ Conditions []metav1.Condition }
	}
}

func (g *gatherer) readAPIServices(ctx context.Context) {
	list, _ := fetch[apiServiceList](ctx, g, listCached(apiServices))
	for _, item := range list.Items {
		g.client.NoteGroup(item.Spec.Group, item.Spec.Service == nil)
		if item.Spec.Service == nil {
			continue
		}
		service := evidence.APIService{Name: item.Metadata.Name, Service: *item.Spec.Service}
		for _, condition := range item.Status.Conditions {
			if condition.Type == "Available" && condition.Status == metav1.ConditionFalse {
				service.Unavailable, service.Since = true, condition.LastTransitionTime.UTC()
				service.Reason, service.Message = condition.Reason, condition.Message
			}
		}
		g.locked(func() { g.run.APIServices = append(g.run.APIServices, service) })
	}
}
