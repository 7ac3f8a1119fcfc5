package coverage

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	noNamespaceMatches = "no namespace matches its selector"
	// Each label costs a list, and gateways refuse a URL of 8 KiB. Past either limit, one list has every namespace.
	maxLabelsAsked, maxSelector = 3, 3000
)

// namespaceIndex spares matching each webhook's selector against thousands of namespaces.
type namespaceIndex struct {
	all     []*metav1.PartialObjectMetadata
	byLabel map[label][]*metav1.PartialObjectMetadata
	err     error
}

type label struct{ key, value string }

// requiredLabel is one that every namespace that a selector selects must have.
func requiredLabel(selector labels.Selector) (required label, found bool) {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if value, exact := selector.RequiresExactMatch(requirement.Key()); exact {
			return label{requirement.Key(), value}, true
		}
	}
	return required, false
}

// sharedSelectors gives each label that webhooks require the selector of a list that has its namespaces.
// It is empty if one list of all namespaces is needed anyway, or is cheaper.
func sharedSelectors(wanted []labels.Selector) map[label]string {
	values := map[string]sets.Set[string]{}
	for _, selector := range wanted {
		required, found := requiredLabel(selector)
		if !found {
			return nil
		}
		if values[required.key] == nil {
			values[required.key] = sets.New[string]()
		}
		values[required.key].Insert(required.value)
	}
	selectors := map[label]string{}
	for key, alike := range values {
		selector := survey.OneOf(key, alike)
		if len(values) > maxLabelsAsked || len(selector) > maxSelector {
			return nil
		}
		for value := range alike {
			selectors[label{key, value}] = selector
		}
	}
	return selectors
}

// selectingOthers lists the selectors that the examined namespace does not meet.
func (c *coverage) selectingOthers(webhooks []evidence.Webhook) (selectors []labels.Selector) {
	for _, w := range webhooks {
		if selector := selectorOf(w.NamespaceSelector); !c.selectsOwn(selector) {
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

func (c *coverage) selectsOwn(selector labels.Selector) bool {
	own := c.NamespaceLabels(c.Namespace)
	return selector.Empty() || own != nil && selector.Matches(own)
}

func indexNamespaces(ctx context.Context, s *session.Session, selector string) namespaceIndex {
	list, err := survey.Namespaces(ctx, s, selector)
	index := namespaceIndex{byLabel: map[label][]*metav1.PartialObjectMetadata{}, err: err}
	for i := range list.Items {
		namespace := &list.Items[i]
		index.all = append(index.all, namespace)
		for key, value := range namespace.Labels {
			index.byLabel[label{key, value}] = append(index.byLabel[label{key, value}], namespace)
		}
	}
	return index
}

// candidates include all the namespaces that a selector selects.
func (c *coverage) candidates(ctx context.Context, selector labels.Selector) ([]*metav1.PartialObjectMetadata, error) {
	required, found := requiredLabel(selector)
	shared := c.namespaceSelectors[required]
	index := c.namespaceLists.Get(shared, func() namespaceIndex { return indexNamespaces(ctx, c.Session, shared) })
	if found {
		return index.byLabel[required], index.err
	}
	return index.all, index.err
}

// namespaceFor prefers the examined namespace, and otherwise finds one that w selects.
func (c *coverage) namespaceFor(ctx context.Context, w evidence.Webhook) (name, obstacle string) {
	selector := selectorOf(w.NamespaceSelector)
	if c.selectsOwn(selector) {
		return c.Namespace, ""
	}
	candidates, err := c.candidates(ctx, selector)
	if err != nil {
		return "", "needs list namespaces"
	}
	obstacle = noNamespaceMatches
	for _, namespace := range candidates {
		if namespace.DeletionTimestamp != nil || !selector.Matches(labels.Set(namespace.Labels)) {
			continue
		}
		if c.Deep || !minimal.Sensitive(session.Pods.GroupResource(), namespace.Name) {
			survey.NoteNamespaces(c.Session, *namespace)
			return namespace.Name, ""
		}
		obstacle = "it selects only kube-* namespaces: add --deep"
	}
	return "", obstacle
}
