package coverage

import (
	"cmp"
	"context"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// target is a resource whose creates or updates a webhook's rules cover.
type target struct {
	catalog.Resource
	creates, updates bool
	// subresource is set when only updates of it are covered, and none of the object itself.
	subresource string
}

// targetsFor lists where a dry run could reach w, the cheapest first. With none, it says why.
func (c *coverage) targetsFor(ctx context.Context, w evidence.Webhook) (targets []target, why string, idle bool) {
	named := false
	for _, resource := range c.served.Resources {
		if !match.NamesGroup(w, resource.Group) {
			continue
		}
		named = true
		switch to := coveredPart(w, resource); {
		case !to.creates && !to.updates:
		case !c.HonoursDryRun(ctx, to.GroupVersion()):
			why = cmp.Or(why, "an aggregated server, which may ignore dry run, serves "+to.GroupResource().String())
		case !c.Deep && minimal.Sensitive(to.GroupResource(), ""):
			why = "dry runs on " + to.GroupResource().String() + " may set off security alerts: add --deep"
		default:
			targets = append(targets, to)
		}
	}
	slices.SortStableFunc(targets, func(a, b target) int { return cmp.Compare(a.cost(), b.cost()) })
	switch {
	case len(targets) > 0:
		return targets, "", false
	case !named:
		return nil, "the cluster serves nothing that it matches", true
	default:
		return nil, cmp.Or(why, "it matches only what is never tried, such as deletes, evictions or exec"), false
	}
}

// coveredPart is what w's rules cover of one resource.
func coveredPart(w evidence.Webhook, resource catalog.Resource) target {
	rulesOnly := evidence.Webhook{Rules: w.Rules, ExactMatch: true}
	covers := func(operation registration.OperationType, subresource string) bool {
		request := match.Request{
			Operation: operation, Resource: resource.GroupVersionResource, Subresource: subresource,
			Kind: resource.GroupVersion().WithKind(resource.Kind),
		}
		if resource.Namespaced {
			request.Namespace = metav1.NamespaceDefault
		}
		return match.Webhook(rulesOnly, request).Verdict == match.Yes
	}
	to := target{
		Resource: resource,
		creates:  slices.Contains(resource.Verbs, "create") && covers(registration.Create, ""),
		updates:  slices.Contains(resource.Verbs, "patch") && covers(registration.Update, ""),
	}
	// These two are plain writes with dry run; others open sessions, evict or issue tokens.
	for _, sub := range resource.Subresources {
		if !to.creates && !to.updates && (sub.Name == "status" || sub.Name == "scale") && covers(registration.Update, sub.Name) {
			to.updates, to.subresource = true, sub.Name
		}
	}
	return to
}

// cost ranks a sample that needs no lookup first, and one that needs a stored object last.
func (t target) cost() int {
	_, builtIn := minimal.For(t.GroupResource())
	switch {
	case t.creates && builtIn:
		return 0
	case t.creates:
		return 1
	case t.subresource == "":
		return 2
	default:
		return 3
	}
}

// lookalike is a new object of a kind without a sample: a stored one's content, or else an empty spec.
func lookalike(to target, stored *unstructured.Unstructured) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{}}}
	if stored != nil {
		object = stored.DeepCopy()
		unstructured.RemoveNestedField(object.Object, "metadata")
		unstructured.RemoveNestedField(object.Object, "status")
	}
	object.SetGroupVersionKind(to.GroupVersion().WithKind(to.Kind))
	return object
}

// labelsFor invents labels that satisfy a selector's positive terms.
func labelsFor(selector *metav1.LabelSelector) labels.Set {
	if selector == nil {
		return nil
	}
	wanted := labels.Merge(selector.MatchLabels, nil)
	for _, term := range selector.MatchExpressions {
		if term.Operator == metav1.LabelSelectorOpIn || term.Operator == metav1.LabelSelectorOpExists {
			wanted[term.Key] = cmp.Or(slices.Concat([]string{wanted[term.Key]}, term.Values, []string{"true"})...)
		}
	}
	return wanted
}

// selectorOf treats an absent selector as the server does: it selects everything.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if selector == nil || err != nil {
		return labels.Everything()
	}
	return parsed
}
