package match

import (
	"fmt"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// covered finds the version of the resource under which one of the rules covers the request.
func (r Request) covered(named []registration.NamedRuleWithOperations, exact bool) (schema.GroupVersionResource, Result) {
	coveredAs := func(as schema.GroupVersionResource) bool {
		attributes := r.attributes(as)
		return slices.ContainsFunc(named, func(rule registration.NamedRuleWithOperations) bool {
			matcher := rules.Matcher{Rule: rule.RuleWithOperations, Attr: attributes}
			return matcher.Matches() && (len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, r.Name))
		})
	}
	if coveredAs(r.Resource) {
		return r.Resource, matches
	}
	switch i := slices.IndexFunc(r.Equivalents, coveredAs); {
	case i < 0:
		return r.Resource, Result{No, fmt.Sprintf("no rule covers %s of %s", r.Operation, r.Resource.GroupResource())}
	case exact:
		return r.Resource, Result{No, fmt.Sprintf("matchPolicy is Exact, and its rule is for %s", r.Equivalents[i].GroupVersion())}
	default:
		return r.Equivalents[i], matches
	}
}

func (r Request) selected(namespaces, objects *metav1.LabelSelector) Result {
	return both(bySelector("namespaceSelector", namespaces, r.namespaceSelected), bySelector("objectSelector", objects, r.objectSelected))
}

// bySelector treats an absent selector as the API's default does: it selects everything.
func bySelector(field string, given *metav1.LabelSelector, test func(labels.Selector) Result) Result {
	if given == nil || len(given.MatchLabels)+len(given.MatchExpressions) == 0 {
		return matches
	}
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		return Result{Maybe, field + " is not valid"}
	}
	result := test(selector)
	if result.Verdict != Yes {
		result.Reason = fmt.Sprintf("%s %s %s", field, selector, result.Reason)
	}
	return result
}

func (r Request) namespaceSelected(selector labels.Selector) Result {
	name, known := r.Namespace, r.NamespaceLabels
	switch {
	case r.isNamespace() && r.Object != nil:
		name, known = r.Name, labels.Merge(nil, r.Object.GetLabels())
	case r.isNamespace():
		name = r.Name
	case name == "":
		return matches
	}
	all, result := labels.Merge(known, labels.Set{corev1.LabelMetadataName: name}), matches
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if known == nil && requirement.Key() != corev1.LabelMetadataName {
			result = Result{Maybe, "needs the labels of namespace " + name}
		} else if !requirement.Matches(all) {
			return Result{No, "does not select namespace " + name}
		}
	}
	return result
}

func (r Request) objectSelected(selector labels.Selector) Result {
	for _, object := range []*unstructured.Unstructured{r.Object, r.OldObject} {
		if object != nil && selector.Matches(labels.Set(object.GetLabels())) {
			return matches
		}
	}
	if r.Object == nil && r.OldObject == nil {
		return Result{Maybe, "needs the object's labels"}
	}
	return Result{No, "does not select the object"}
}

// NamesGroup reports whether any of a webhook's rules is about an API group. It is much quicker than Webhook.
func NamesGroup(w evidence.Webhook, group string) bool {
	return slices.ContainsFunc(w.Rules, func(rule registration.RuleWithOperations) bool {
		return slices.Contains(rule.APIGroups, group) || slices.Contains(rule.APIGroups, "*")
	})
}
