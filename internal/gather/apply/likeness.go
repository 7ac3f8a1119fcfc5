package apply

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
)

// likeness tells which requests no webhook or policy can tell apart, so that one prediction serves them all.
type likeness struct {
	// selected has the label keys that selectors mention, and the values that they mention for each.
	selected map[string]sets.Set[string]
	// particular admitters read more of a request than its kind and labels, so each request must ask them.
	particular []admitter
}

func newLikeness(admitters []admitter) likeness {
	l := likeness{selected: map[string]sets.Set[string]{}}
	for _, admitter := range admitters {
		particular := admitter.hasConditions
		for _, criteria := range admitter.criteria {
			if criteria == nil {
				continue
			}
			l.add(criteria.NamespaceSelector)
			l.add(criteria.ObjectSelector)
			rules := slices.Concat(criteria.ResourceRules, criteria.ExcludeResourceRules)
			byName := func(rule registration.NamedRuleWithOperations) bool { return len(rule.ResourceNames) > 0 }
			particular = particular || slices.ContainsFunc(rules, byName)
		}
		if particular {
			l.particular = append(l.particular, admitter)
		}
	}
	return l
}

func (l likeness) add(selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	for key, value := range selector.MatchLabels {
		l.selected[key] = l.selected[key].Union(sets.New(value))
	}
	for _, expression := range selector.MatchExpressions {
		l.selected[expression.Key] = l.selected[expression.Key].Union(sets.New(expression.Values...))
	}
}

// key is equal for requests that get the same verdict from every admitter.
func (l likeness) key(r match.Request) string {
	var key strings.Builder
	fmt.Fprintln(&key, r.Operation, r.Resource, r.Namespace == "", r.NamespaceLabels == nil)
	l.writeLabels(&key, labels.Merge(r.NamespaceLabels, labels.Set{corev1.LabelMetadataName: r.Namespace}))
	// A Namespace is selected by its own name.
	l.writeLabels(&key, labels.Set{corev1.LabelMetadataName: r.Name})
	for _, object := range []*unstructured.Unstructured{r.Object, r.OldObject} {
		if object != nil {
			l.writeLabels(&key, object.GetLabels())
		}
	}
	for _, admitter := range l.particular {
		key.WriteString(string(admitter.meets(r).Verdict))
	}
	return key.String()
}

// writeLabels leaves out the keys and values that no selector mentions, since those are all the same to it.
func (l likeness) writeLabels(key *strings.Builder, set labels.Set) {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if values, selected := l.selected[name]; values.Has(set[name]) {
			key.WriteString(name + "=" + set[name] + ",")
		} else if selected {
			key.WriteString(name + ",")
		}
	}
	key.WriteByte('\n')
}
