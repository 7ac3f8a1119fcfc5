package scenario

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const (
	kyverno = "validate.kyverno.svc-fail"
	// twoPolicies is worded as Kyverno 1.19 words a denial.
	twoPolicies = `

resource Pod/default/web-x was blocked due to the following policies 

needs-owner:
  check-owner: 'validation error: label owner is required. rule check-owner failed at path /metadata/labels/owner/'
needs-team:
  check-team: 'validation error: label team is required. rule check-team failed at path /metadata/labels/team/'
`
	webReplicaSet = `
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: nginx}]}}`
	// unusedKind comes before widgets, and has no objects.
	unusedKind = gadgetDefinition + `
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, required: [size], properties: {size: {type: integer}}}}}}`
)

// refusedReplicaSet has the Event that its controller would write, and a webhook that denies the Pods of one app.
func refusedReplicaSet(app string) func(*lab.Lab) {
	return func(l *lab.Lab) {
		l.Start().Apply(webReplicaSet + fmt.Sprintf(`
---
apiVersion: v1
kind: Event
metadata: {name: web.1}
involvedObject: {kind: ReplicaSet, namespace: default, name: web}
reason: FailedCreate
lastTimestamp: %q
message: %q`, time.Now().Format(time.RFC3339), `Error creating: admission webhook "`+kyverno+`" denied the request: `+twoPolicies))
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
		l.Validating(Tidy(lab.Webhook{Name: kyverno, Deny: twoPolicies, ObjectSelector: selector}))
	}
}

func denyingEverything(w lab.Webhook) func(*lab.Lab) {
	w.Deny = "frozen"
	return then(start, install(on(w, "*")))
}

var wildcardHazards = []Finding{{Check: "webhook-wildcard"}, {Check: "webhook-lockout"}}

var policies = []Scenario{
	{
		Name: "replicaset-refused-now", Cause: Finding{"failed-create", stage.Validating, kyverno}, Stage: refusedReplicaSet("web"),
		Says: []string{"ReplicaSet web cannot create its Pods", `"rule": "check-team"`, "metadata.name=needs-owner"},
	},
	{
		Name: "replicaset-refused-before", Also: []Finding{{"failed-create", stage.Validating, kyverno}}, Stage: refusedReplicaSet("db"),
		Says: []string{"a new Pod would be admitted now"},
	},
	{
		Name: "every-write-denied", Cause: Finding{"writes-denied", stage.Validating, policy}, Maybe: wildcardHazards,
		Refused: createConfigMap, NeverSays: []string{"which is no fault"}, Stage: denyingEverything(lab.Webhook{}),
	},
	{
		Name: "every-write-denied-in-one-namespace", Also: []Finding{{"writes-denied", stage.Validating, policy}}, Maybe: wildcardHazards,
		Stage: denyingEverything(lab.Webhook{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": "default"}},
		}),
	},
	{
		Name: "dead-webhook-behind-validation", Cause: Finding{"webhook-unreachable", stage.Validating, policy}, Says: []string{"widget update"},
		Stage: then(start, apply(unusedKind), apply(Widgets), install(on(refusing, "gadgets.example.com", "widgets.example.com"))),
	},
	{
		Name: "policy-without-parameters-on-services", Cause: Finding{"policy-broken", stage.Validating, "limits"},
		Says: []string{"service create"},
		Stage: func(l *lab.Lab) {
			version := l.EnablePolicies()
			l.Start().Apply(strings.NewReplacer("k8s.io/v1", "k8s.io/"+version, "configmaps", "services").Replace(policyWithoutParameters))
			const service = `{"metadata":{"name":"x"},"spec":{"clusterIP":"None"}}`
			admin := l.Caller(l.Client)
			l.Eventually("the policy is enforced", func(ctx context.Context) bool {
				return admin.Send(ctx, http.MethodPost, "/api/v1/namespaces/default/services?dryRun=All", service) == http.StatusUnprocessableEntity
			})
		},
	},
	{
		Name: "one-service-many-webhooks", Cause: Finding{"webhook-no-backend", stage.Validating, policy},
		Says: []string{"3 webhooks fail with Service kube-system/hook", "they block pods, services", "they fail open for configmaps"},
		Stage: func(l *lab.Lab) {
			l.Start().Mutating(Tidy(on(lab.Webhook{Name: injector, Service: missingService.Service, FailOpen: true}, "configmaps")))
			l.Validating(Tidy(lab.Webhook{Name: policy, Service: missingService.Service}),
				Tidy(on(lab.Webhook{Name: "ports.example.com", Service: missingService.Service}, "services")))
		},
	},
}
