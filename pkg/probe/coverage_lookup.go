package probe

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/sample"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const noNamespaceMatches = "no namespace matches its selector"

// namespaceFor prefers the examined namespace, and otherwise finds one that w selects.
func (c *coverage) namespaceFor(ctx context.Context, w evidence.Webhook) (name, obstacle string) {
	selector := selectorOf(w.NamespaceSelector)
	var own labels.Set
	c.locked(func() { own = c.namespaceLabels(c.Namespace) })
	if selector.Empty() || own != nil && selector.Matches(own) {
		return c.Namespace, ""
	}
	// One page serves every webhook. Only in a cluster with more is the server asked for each selector.
	page := c.namespacePage(ctx, "")
	names := page.selected(selector)
	if len(names) == 0 && page.Continue != "" {
		page = c.namespacePage(ctx, selector.String())
		names = page.selected(selector)
	}
	for _, name := range names {
		if c.Deep || !sample.Sensitive(pods.GroupResource(), name) {
			c.noteNamespaces(page.Items[slices.IndexFunc(page.Items, func(n metav1.PartialObjectMetadata) bool { return n.Name == name })])
			return name, ""
		}
	}
	switch {
	case len(names) > 0:
		return "", "it selects only kube-* namespaces: add --deep"
	case page.read:
		return "", noNamespaceMatches
	case c.budget.Load() < 0:
		return "", budgetSpent
	default:
		return "", "needs list namespaces"
	}
}

type namespacePage struct {
	metav1.PartialObjectMetadataList
	read bool
}

func (c *coverage) namespacePage(ctx context.Context, selector string) namespacePage {
	return c.namespaceLists.get(selector, func() (page namespacePage) {
		if c.afford() {
			page.PartialObjectMetadataList, page.read = c.listNamespaces(ctx, selector)
		}
		return page
	})
}

func (page namespacePage) selected(selector labels.Selector) (names []string) {
	for _, namespace := range page.Items {
		if namespace.DeletionTimestamp == nil && selector.Matches(labels.Set(namespace.Labels)) {
			names = append(names, namespace.Name)
		}
	}
	return names
}

// storedObject finds one object that w selects. Secrets are never read.
func (c *coverage) storedObject(ctx context.Context, w evidence.Webhook, to target, namespace string) *unstructured.Unstructured {
	if to.GroupResource() == secrets.GroupResource() {
		return nil
	}
	request := apiclient.Get(apiclient.Path(to.GroupVersionResource, namespace, "")).With("limit", "1")
	selector := selectorOf(w.ObjectSelector).String()
	if to.Namespaced && selectorOf(w.NamespaceSelector).Empty() {
		request.Path = apiclient.Path(to.GroupVersionResource, "", "")
		if !c.Deep {
			request = request.With("fieldSelector", "metadata.namespace!=kube-system,metadata.namespace!=kube-node-lease,metadata.namespace!=kube-public")
		}
	}
	if selector != "" {
		request = request.With("labelSelector", selector)
	}
	return c.objectLists.get(request.Path+"?"+selector, func() *unstructured.Unstructured {
		if !c.afford() {
			return nil
		}
		p := lookup("list", to.GroupVersionResource, request).about("one of " + to.GroupResource().String())
		list, _ := fetch[unstructured.UnstructuredList](ctx, c.gatherer, p)
		if len(list.Items) == 0 {
			return nil
		}
		found := &list.Items[0]
		if !c.Deep && found.GetNamespace() != c.Namespace && sample.Sensitive(to.GroupResource(), found.GetNamespace()) {
			return nil
		}
		return found
	})
}
