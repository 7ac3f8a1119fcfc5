package coverage

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/sample"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/sender"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/session"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/survey"
)

const (
	noNamespaceMatches = "no namespace matches its selector"
	// A page is searched here, since with a selector the apiserver would read all of the resource from etcd, whatever the limit.
	objectPage    = "20"
	outsideSystem = "metadata.namespace!=kube-system,metadata.namespace!=kube-node-lease,metadata.namespace!=kube-public"
)

// namespaceIndex spares matching each webhook's selector against thousands of namespaces.
type namespaceIndex struct {
	all     []*metav1.PartialObjectMetadata
	byLabel map[label][]*metav1.PartialObjectMetadata
}

type label struct{ key, value string }

func indexNamespaces(ctx context.Context, s *session.Session) (namespaceIndex, error) {
	list, err := survey.Namespaces(ctx, s, "")
	index := namespaceIndex{byLabel: map[label][]*metav1.PartialObjectMetadata{}}
	for i := range list.Items {
		namespace := &list.Items[i]
		index.all = append(index.all, namespace)
		for key, value := range namespace.Labels {
			index.byLabel[label{key, value}] = append(index.byLabel[label{key, value}], namespace)
		}
	}
	return index, err
}

// candidates include all that a selector selects.
func (index namespaceIndex) candidates(selector labels.Selector) []*metav1.PartialObjectMetadata {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if value, exact := selector.RequiresExactMatch(requirement.Key()); exact {
			return index.byLabel[label{requirement.Key(), value}]
		}
	}
	return index.all
}

// namespaceFor prefers the examined namespace, and otherwise finds one that w selects.
func (c *coverage) namespaceFor(w evidence.Webhook) (name, obstacle string) {
	selector := selectorOf(w.NamespaceSelector)
	if own := c.NamespaceLabels(c.Namespace); selector.Empty() || own != nil && selector.Matches(own) {
		return c.Namespace, ""
	}
	index, err := c.namespaces()
	if err != nil {
		return "", "needs list namespaces"
	}
	obstacle = noNamespaceMatches
	for _, namespace := range index.candidates(selector) {
		if namespace.DeletionTimestamp != nil || !selector.Matches(labels.Set(namespace.Labels)) {
			continue
		}
		if c.Deep || !sample.Sensitive(session.Pods.GroupResource(), namespace.Name) {
			survey.NoteNamespaces(c.Session, *namespace)
			return namespace.Name, ""
		}
		obstacle = "it selects only kube-* namespaces: add --deep"
	}
	return "", obstacle
}

// storedObject finds one object that w selects. Secrets are never read.
func (c *coverage) storedObject(ctx context.Context, w evidence.Webhook, to target, namespace string) *unstructured.Unstructured {
	if to.GroupResource() == session.Secrets.GroupResource() {
		return nil
	}
	if selectorOf(w.NamespaceSelector).Empty() {
		namespace = metav1.NamespaceAll
	}
	request, selector := apiclient.List(to.GroupVersionResource, namespace), selectorOf(w.ObjectSelector)
	page := c.list(ctx, request.With("limit", objectPage))
	found := c.firstUsable(page, to, selector)
	// The watch cache can apply selectors without etcd, but Events have none.
	if found != nil || page.GetContinue() == "" || to.Resource.Resource == "events" {
		return found
	}
	request = request.Cached().With("limit", "1").With("labelSelector", selector.String())
	if to.Namespaced && namespace == metav1.NamespaceAll && !c.Deep {
		request = request.With("fieldSelector", outsideSystem)
	}
	return c.firstUsable(c.list(ctx, request), to, selector)
}

func (c *coverage) list(ctx context.Context, request apiclient.Request) unstructured.UnstructuredList {
	return c.objectLists.Get(request.Path+"?"+request.Query.Encode(), func() (list unstructured.UnstructuredList) {
		if c.afford() {
			resource := request.Access().Target()
			list, _ = apiclient.Decode[unstructured.UnstructuredList](c.Send(ctx, sender.Lookup(request).About("one of "+resource)))
		}
		return list
	})
}

func (c *coverage) firstUsable(list unstructured.UnstructuredList, to target, selector labels.Selector) *unstructured.Unstructured {
	for _, object := range list.Items {
		allowed := c.Deep || object.GetNamespace() == c.Namespace || !sample.Sensitive(to.GroupResource(), object.GetNamespace())
		if allowed && selector.Matches(labels.Set(object.GetLabels())) {
			return &object
		}
	}
	return nil
}
