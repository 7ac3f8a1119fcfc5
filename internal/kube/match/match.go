// Package match predicts which admission webhooks and policies a request
// meets, and says why the others pass it by. It is pure, and safe for concurrent use.
package match

import (
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Request is a dry-run write as admission sees it.
type Request struct {
	Operation registration.OperationType
	Resource  schema.GroupVersionResource
	Kind      schema.GroupVersionKind
	// Subresource is empty for a write of the object itself.
	Subresource string
	// Equivalents are the other served versions, for matchPolicy Equivalent.
	Equivalents []schema.GroupVersionResource
	// Namespace is empty for cluster scope.
	Namespace, Name string
	// NamespaceLabels is nil when they could not be read.
	NamespaceLabels labels.Set
	// Object and OldObject may be nil.
	Object, OldObject *unstructured.Unstructured
	User              evidence.User
}

// Verdict is whether a request meets a webhook or policy.
type Verdict string

// Maybe is for what cannot be told from here, such as a condition that asks the authorizer.
const (
	Yes   Verdict = "yes"
	No    Verdict = "no"
	Maybe Verdict = "maybe"
)

// Result is a verdict, with a short phrase that explains No and Maybe.
type Result struct {
	Verdict Verdict
	Reason  string
}

var (
	matches = Result{Verdict: Yes}
	exempt  = Result{No, "admission configuration is exempt"}
)

// Webhook predicts whether the server calls w.
func Webhook(w evidence.Webhook, r Request) Result {
	if r.exempt() {
		return exempt
	}
	named := make([]registration.NamedRuleWithOperations, len(w.Rules))
	for i, rule := range w.Rules {
		named[i].RuleWithOperations = rule
	}
	as, result := r.covered(named, w.ExactMatch)
	if result.Verdict == No {
		return result
	}
	return r.conditions(r.selected(w.NamespaceSelector, w.ObjectSelector), w.Conditions, as)
}

// Policy predicts whether the server evaluates p, a CEL policy under one of its bindings.
func Policy(p evidence.Policy, r Request) Result {
	if r.exempt() {
		return exempt
	}
	as, result := r.within(p.Constraints)
	if p.Binding == "" {
		return both(result, Result{No, "it has no binding"})
	}
	_, bound := r.within(p.BoundTo)
	if bound.Verdict != Yes {
		bound.Reason = "binding: " + bound.Reason
	}
	return r.conditions(both(result, bound), p.Conditions, as)
}

// within applies the criteria of a policy or a binding, for which no rules means every resource.
func (r Request) within(criteria *registration.MatchResources) (schema.GroupVersionResource, Result) {
	as, result := r.Resource, matches
	if criteria == nil {
		return as, result
	}
	exact := criteria.MatchPolicy != nil && *criteria.MatchPolicy == registration.Exact
	if len(criteria.ResourceRules) > 0 {
		as, result = r.covered(criteria.ResourceRules, exact)
	}
	if _, excluded := r.covered(criteria.ExcludeResourceRules, exact); excluded.Verdict == Yes {
		result = both(result, Result{No, "excludeResourceRules covers it"})
	}
	return as, both(result, r.selected(criteria.NamespaceSelector, criteria.ObjectSelector))
}

// both is the result of two tests that must both pass: the first No, else the first Maybe.
func both(first, second Result) Result {
	if first.Verdict == Yes || (first.Verdict == Maybe && second.Verdict == No) {
		return second
	}
	return first
}

func (r Request) exempt() bool {
	return rules.IsExemptAdmissionConfigurationResource(r.attributes(r.Resource))
}

func (r Request) isNamespace() bool {
	return r.Resource.GroupResource() == schema.GroupResource{Resource: "namespaces"}
}

func (r Request) attributes(as schema.GroupVersionResource) admission.Attributes {
	var options runtime.Object = &metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	switch r.Operation {
	case registration.Update:
		options = &metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
	case registration.Delete:
		options = &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	}
	return admission.NewAttributesRecord(orNil(r.Object), orNil(r.OldObject), r.Kind, r.Namespace, r.Name, as, r.Subresource,
		admission.Operation(r.Operation), options, true, &user.DefaultInfo{Name: r.User.Name, Groups: r.User.Groups})
}

// orNil keeps a nil pointer from becoming an interface that is not nil.
func orNil(object *unstructured.Unstructured) runtime.Object {
	if object == nil {
		return nil
	}
	return object
}

// Mutators settles the results of a mutating phase, in the server's order. Each
// mutator saw the object somewhere between how it was sent and how it was stored.
func Mutators(asSent, asStored []Result) []Result {
	runs := func(result Result) bool { return result.Verdict != No }
	settled := slices.Clone(asSent)
	for i, sent := range asSent {
		switch stored := asStored[i]; {
		case sent.Verdict == stored.Verdict:
		case sent.Verdict == Maybe, sent.Verdict == No && !slices.ContainsFunc(asSent[i+1:], runs):
			settled[i] = stored
		case slices.ContainsFunc(settled[:i], runs):
			settled[i] = Result{Maybe, "it depends on which mutator changed the object"}
		}
	}
	return settled
}
