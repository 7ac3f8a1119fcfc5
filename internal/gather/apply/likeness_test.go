package apply

import (
	"fmt"
	"math/rand/v2"
	"testing"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestRequestsWithOneKeyGetTheSameVerdicts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	oneOf := func(words ...string) string { return words[random.IntN(len(words))] }
	someLabels := func() labels.Set { return labels.Set{oneOf("team", "tier", "app"): oneOf("a", "b", "c")} }
	selector := func() *metav1.LabelSelector {
		requirement := metav1.LabelSelectorRequirement{
			Key: oneOf("team", "tier", corev1.LabelMetadataName), Operator: metav1.LabelSelectorOperator(oneOf("In", "NotIn", "Exists")),
		}
		if requirement.Operator != metav1.LabelSelectorOpExists {
			requirement.Values = []string{oneOf("a", "b")}
		}
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{requirement}}
	}
	all := []string{"*"}
	rule := registration.RuleWithOperations{
		Operations: []registration.OperationType{"*"}, Rule: registration.Rule{APIGroups: all, APIVersions: all, Resources: all},
	}
	shared := 0
	for range 40 {
		named := []registration.NamedRuleWithOperations{{RuleWithOperations: rule, ResourceNames: []string{"c"}}}
		rules := []registration.RuleWithOperations{rule}
		admitters := admittersOf(evidence.Validating, []evidence.Policy{
			{Phase: evidence.Validating, Binding: "b", Constraints: &registration.MatchResources{ResourceRules: named}},
			{Phase: evidence.Validating, Binding: "b", BoundTo: &registration.MatchResources{NamespaceSelector: selector()}},
		}, []evidence.Webhook{
			{WebhookRef: evidence.WebhookRef{Phase: evidence.Validating}, Rules: rules, NamespaceSelector: selector()},
			{WebhookRef: evidence.WebhookRef{Phase: evidence.Validating}, Rules: rules, ObjectSelector: selector()},
		})
		alike, verdicts := newLikeness(admitters), map[string]string{}
		for range 200 {
			r := match.Request{
				Operation: registration.Create, Resource: corev1.SchemeGroupVersion.WithResource(oneOf("pods", "namespaces")),
				Namespace: oneOf("", "a", "b", "c", "d"), Name: oneOf("a", "c", "d"), Object: &unstructured.Unstructured{},
			}
			r.Object.SetLabels(someLabels())
			if random.IntN(4) > 0 {
				r.NamespaceLabels = someLabels()
			}
			var got string
			for _, result := range meetAll(admitters, r) {
				got += fmt.Sprint(result.Verdict, " ")
			}
			if want, seen := verdicts[alike.key(r)]; seen && got != want {
				t.Fatalf("%+v gets %s, and another with its key got %s", r, got, want)
			} else if seen {
				shared++
			}
			verdicts[alike.key(r)] = got
		}
	}
	if shared < 1000 {
		t.Errorf("only %d of 8000 requests shared a key", shared)
	}
}
