package match

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func rule(version, resource string) registration.RuleWithOperations {
	return registration.RuleWithOperations{
		Operations: []registration.OperationType{registration.Create},
		Rule:       registration.Rule{APIGroups: []string{"*"}, APIVersions: []string{version}, Resources: []string{resource}},
	}
}

func selector(t *testing.T, s string) *metav1.LabelSelector {
	parsed, err := metav1.ParseToLabelSelector(s)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func widget() Request {
	version := schema.GroupVersion{Group: "example.com", Version: "v2"}
	object := &unstructured.Unstructured{}
	object.SetName("w")
	object.SetLabels(labels.Set{"app": "web"})
	return Request{
		Operation: registration.Create, Resource: version.WithResource("widgets"), Kind: version.WithKind("Widget"),
		Equivalents: []schema.GroupVersionResource{{Group: "example.com", Version: "v1", Resource: "widgets"}},
		Namespace:   "shop", Name: "w", NamespaceLabels: labels.Set{"mesh": "on"}, Object: object, User: evidence.User{Name: "ana"},
	}
}

func expect(t *testing.T, got Result, verdict Verdict, reason string) {
	t.Helper()
	if got.Verdict != verdict || !strings.Contains(got.Reason, reason) || (verdict == Yes) != (got.Reason == "") {
		t.Errorf("got %+v, want %s with %q", got, verdict, reason)
	}
}

func TestWebhook(t *testing.T) {
	unread := func(r *Request) { r.NamespaceLabels = nil }
	for name, c := range map[string]struct {
		version, resource, namespaces, objects string
		exact                                  bool
		conditions                             []string
		change                                 func(*Request)
		want                                   Verdict
		reason                                 string
	}{
		"wildcard":         {want: Yes},
		"other resource":   {resource: "pods", want: No, reason: "no rule covers CREATE of widgets.example.com"},
		"only subresource": {resource: "widgets/status", want: No, reason: "no rule"},
		"other operation":  {change: func(r *Request) { r.Operation = registration.Update }, want: No, reason: "UPDATE"},
		"equivalent":       {version: "v1", want: Yes},
		"exact":            {version: "v1", exact: true, want: No, reason: "matchPolicy is Exact"},
		"exempt": {change: func(r *Request) {
			r.Kind = registration.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration")
		}, want: No, reason: "exempt"},
		"namespace selected":     {namespaces: "mesh=on", want: Yes},
		"namespace not selected": {namespaces: "mesh=off", want: No, reason: "namespaceSelector mesh=off"},
		"cluster scope":          {namespaces: "mesh=off", change: func(r *Request) { r.Namespace = "" }, want: Yes},
		"a Namespace's own labels": {namespaces: "app=web", change: func(r *Request) {
			r.Namespace, r.Resource = "", schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
		}, want: Yes},
		"labels unread":           {namespaces: "mesh=on", change: unread, want: Maybe, reason: "labels of namespace shop"},
		"name known though":       {namespaces: "a=b,kubernetes.io/metadata.name notin (shop)", change: unread, want: No},
		"no beats maybe":          {namespaces: "mesh=on", objects: "app=db", change: unread, want: No, reason: "objectSelector"},
		"old object selected":     {objects: "app=web", change: func(r *Request) { r.Object, r.OldObject = &unstructured.Unstructured{}, r.Object }, want: Yes},
		"conditions hold":         {conditions: []string{`object.metadata.name == "w" && oldObject == null`, `request.dryRun`}, want: Yes},
		"false beats an error":    {conditions: []string{`object.spec.x == 1`, `request.userInfo.username != "ana"`}, want: No, reason: "is false"},
		"missing field":           {conditions: []string{`object.spec.x == 1`}, want: Maybe},
		"authorizer":              {conditions: []string{`authorizer.group("").resource("pods").check("get").allowed()`}, want: Maybe, reason: "authorizer"},
		"authorizer never needed": {conditions: []string{`true || authorizer.requestResource.check("get").allowed()`}, want: Yes},
		"unknown user":            {conditions: []string{`request.userInfo.username == "ana"`}, change: func(r *Request) { r.User.Name = "" }, want: Maybe},
		"converted object":        {version: "v1", conditions: []string{`has(object.spec)`}, want: Maybe, reason: "example.com/v1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := evidence.Webhook{
				Rules:      []registration.RuleWithOperations{rule(cmp.Or(c.version, "*"), cmp.Or(c.resource, "*"))},
				ExactMatch: c.exact, NamespaceSelector: selector(t, c.namespaces), ObjectSelector: selector(t, c.objects),
			}
			for _, expression := range c.conditions {
				w.Conditions = append(w.Conditions, registration.MatchCondition{Name: "c", Expression: expression})
			}
			r := widget()
			if c.change != nil {
				c.change(&r)
			}
			expect(t, Webhook(w, r), c.want, c.reason)
		})
	}
}

func TestPolicy(t *testing.T) {
	named := func(names ...string) []registration.NamedRuleWithOperations {
		return []registration.NamedRuleWithOperations{{RuleWithOperations: rule("*", "widgets"), ResourceNames: names}}
	}
	widgets := &registration.MatchResources{ResourceRules: named()}
	for name, c := range map[string]struct {
		policy evidence.Policy
		want   Verdict
		reason string
	}{
		"bound":      {evidence.Policy{Binding: "b", Constraints: widgets}, Yes, ""},
		"unbound":    {evidence.Policy{Constraints: widgets}, No, "no binding"},
		"other name": {evidence.Policy{Binding: "b", Constraints: &registration.MatchResources{ResourceRules: named("x")}}, No, "no rule"},
		"excluded":   {evidence.Policy{Binding: "b", Constraints: &registration.MatchResources{ResourceRules: named(), ExcludeResourceRules: named("w")}}, No, "excludeResourceRules"},
		"bound elsewhere": {evidence.Policy{Binding: "b", Constraints: widgets,
			BoundTo: &registration.MatchResources{NamespaceSelector: selector(t, "env=prod")}}, No, "binding: namespaceSelector env=prod"},
		"params": {evidence.Policy{Binding: "b", Constraints: widgets,
			Conditions: []registration.MatchCondition{{Name: "c", Expression: "params != null"}}}, Maybe, "matchCondition c"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, Policy(c.policy, widget()), c.want, c.reason) })
	}
}

func TestMutators(t *testing.T) {
	results := func(verdicts string) (all []Result) {
		for verdict := range strings.FieldsSeq(verdicts) {
			all = append(all, Result{Verdict: Verdict(verdict)})
		}
		return all
	}
	for name, c := range map[string]struct{ sent, stored, want string }{
		"an injector marks what it has injected": {"yes", "no", "yes"},
		"an earlier mutator adds the label":      {"yes no", "yes yes", "yes yes"},
		"a later mutator adds the label":         {"no yes", "yes yes", "no yes"},
		"either may have added it":               {"yes no yes", "yes yes yes", "yes maybe yes"},
		"a default settles a condition":          {"maybe", "yes", "yes"},
	} {
		if got := Mutators(results(c.sent), results(c.stored)); !slices.EqualFunc(got, results(c.want), func(a, b Result) bool { return a.Verdict == b.Verdict }) {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestOnlyACertainRefusalIsADenial(t *testing.T) {
	secret := &unstructured.Unstructured{}
	secret.SetName("canary")
	request := Request{Operation: registration.Delete, Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, OldObject: secret}
	for _, c := range []struct {
		expression string
		action     registration.ValidationAction
		denies     bool
	}{
		{"false", registration.Deny, true},
		{"false", registration.Warn, false},
		{"variables.name != 'canary' // keep it", registration.Deny, true},
		{"variables.name == 'canary'", registration.Deny, false},
		{"namespaceObject.metadata.name == 'shop'", registration.Deny, false},
		{"authorizer.group('').resource('pods').check('delete').allowed()", registration.Deny, false},
	} {
		var policy registration.ValidatingAdmissionPolicy
		policy.Spec.Variables = []registration.Variable{{Name: "name", Expression: "oldObject.metadata.name"}}
		policy.Spec.Validations = []registration.Validation{{Expression: c.expression}}
		var binding registration.ValidatingAdmissionPolicyBinding
		binding.Name, binding.Spec.ValidationActions = "b", []registration.ValidationAction{c.action}
		if got := Denies(policy, binding, request); got != c.denies {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
