package scenario

import (
	"fmt"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// Widgets is a CRD whose objects need a field that no generic sample has, and one such object.
const Widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, required: [size], properties: {size: {type: integer}}}}}}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: blue}
spec: {size: 3}`

const webDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: nginx}]}}`

func on(w lab.Webhook, resources ...string) lab.Webhook {
	w.Resources = resources
	return w
}

func install(w lab.Webhook) func(*lab.Lab) {
	w.Name = policy
	return func(l *lab.Lab) { l.Validating(Tidy(w)) }
}

var deadOnRoles = validator(on(refusing, "roles.rbac.authorization.k8s.io"))

var coverage = []Scenario{
	{
		Name: "dead-webhook-on-ingresses", Core: true, Cause: Finding{"webhook-unreachable", stage.Validating, policy},
		Refused: []string{"create", "ingress", "web", "--rule=example.com/=web:80"},
		Stage:   validator(on(refusing, "ingresses.networking.k8s.io")),
	},
	{
		Name: "slow-webhook-on-a-crd", Core: true, Cause: Finding{"webhook-slow", stage.Validating, policy}, Says: []string{"widget update"},
		Stage: then(start, apply(Widgets), install(lab.Webhook{Resources: []string{"widgets.example.com"}, Delay: slow})),
	},
	{
		Name: "dead-webhook-on-crd-creates", Refused: []string{"create", "--raw", "/apis/example.com/v1/namespaces/default/widgets", "-f",
			"testdata/widget.json"}, Cause: Finding{"webhook-unreachable", stage.Validating, policy}, Says: []string{"widget create"},
		Stage: then(start, apply(Widgets), install(lab.Webhook{
			Resources: []string{"widgets.example.com"}, Operations: []registration.OperationType{registration.Create}, URL: refusing.URL,
		})),
	},
	{
		Name: "slow-webhook-in-another-namespace", Cause: Finding{"webhook-slow", stage.Mutating, injector}, Says: []string{"pod create in shop"},
		Stage: then(amongFast(lab.Webhook{
			Delay:             slow,
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"mesh": "on"}},
			ObjectSelector:    &metav1.LabelSelector{MatchLabels: map[string]string{"inject": "true"}},
		}), apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {mesh: \"on\"}}")),
	},
	{
		Name: "dead-webhook-on-scaling", Cause: Finding{"webhook-unreachable", stage.Validating, policy},
		Says:    []string{"deployment scale update"},
		Refused: []string{"scale", "deployment", "web", "--replicas=2"},
		Stage:   then(start, apply(webDeployment), install(on(refusing, "deployments/scale.apps"))),
	},
	{
		Name: "slow-webhook-on-status", Cause: Finding{"webhook-slow", stage.Validating, policy}, Says: []string{"deployment status update"},
		Stage: then(start, apply(webDeployment), install(on(lab.Webhook{Delay: slow}, "deployments/status.apps"))),
	},
	{Name: "dead-webhook-on-roles", Says: []string{"add --deep"}, Stage: deadOnRoles},
	{
		Name: "dead-webhook-on-roles-deep", Refused: []string{"create", "role", "reader", "--verb=get", "--resource=pods"},
		Args: []string{"--deep"}, Cause: Finding{"webhook-unreachable", stage.Validating, policy}, Stage: deadOnRoles,
	},
	{
		Name: "no-backend-on-deletes", Refused: []string{"delete", "pod", "doomed"},
		Cause: Finding{"webhook-no-backend", stage.Validating, policy},
		Stage: then(validator(lab.Webhook{Service: missingService.Service, Operations: []registration.OperationType{registration.Delete}}),
			apply("apiVersion: v1\nkind: Pod\nmetadata: {name: doomed}\nspec: {containers: [{name: web, image: nginx}]}")),
	},
	{
		Name: "hazards",
		Also: []Finding{
			{
				"webhook-lockout", stage.Validating, policy}, {"webhook-wildcard", stage.Validating, policy},
			{"webhook-ca-expiring", stage.Mutating, injector},
			{"webhook-timeouts-exceed-deadline", stage.Mutating, injector},
		},
		Says: []string{"kube-system, Leases, Nodes"},
		Stage: func(l *lab.Lab) {
			ca := l.AuthorityValid("hook-ca", lab.Validity{From: -360 * 24 * time.Hour, To: 50 * time.Hour})
			l.Start().Mutating(Tidy(lab.Webhook{Name: injector, Timeout: 30, CABundle: ca.PEM,
				URL: l.ServeAs(ca.Issue(lab.Validity{}, "hook"), lab.Webhook{}.Handler())}))
			l.Validating(lab.Webhook{Name: policy, Resources: []string{"*"}})
		},
	},
	{
		Name: "failed-create-events", Also: []Finding{{"failed-create", stage.Validating, "PodSecurity"}},
		Says: []string{"ReplicaSet web-6d4b", "5 minutes ago"},
		Stage: func(l *lab.Lab) {
			l.Start().Apply(fmt.Sprintf(`
apiVersion: v1
kind: Event
metadata: {name: web.1}
involvedObject: {kind: ReplicaSet, namespace: default, name: web-6d4b}
reason: FailedCreate
type: Warning
count: 12
lastTimestamp: %q
message: 'Error creating: pods "web-6d4b-x" is forbidden: violates PodSecurity "baseline:latest": host namespaces (hostNetwork=true)'`,
				time.Now().Add(-301*time.Second).Format(time.RFC3339)))
		},
	},
}
