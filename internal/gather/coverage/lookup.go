package coverage

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A page is searched here, since with a selector the apiserver would read all of the resource from etcd, whatever the limit.
	objectPage    = "20"
	outsideSystem = "metadata.namespace!=kube-system,metadata.namespace!=kube-node-lease,metadata.namespace!=kube-public"
)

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
		allowed := c.Deep || object.GetNamespace() == c.Namespace || !minimal.Sensitive(to.GroupResource(), object.GetNamespace())
		if allowed && selector.Matches(labels.Set(object.GetLabels())) {
			return &object
		}
	}
	return nil
}
