package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// An empty patch stores nothing by itself, so webhooks give it something to store.
func TestDryRunsOfStatusAndScaleStoreNothing(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	l.Apply(inputOf(yamlStart+workloadOf("Deployment", "", webContainer), `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}},
     subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}}`,
		widgetOf("Widget", "v1", "replicas: 1")))
	var webhooks []lab.Webhook
	for i, resource := range []string{"deployments/scale.apps", "deployments/status.apps", "widgets/scale.example.com",
		"widgets/status.example.com"} {
		webhooks = append(webhooks, lab.Webhook{
			Name: fmt.Sprintf("m%d.example.com", i), Resources: []string{resource},
			Patch: `[{"op":"add","path":"/spec/replicas","value":7},{"op":"add","path":"/status","value":{"replicas":7}}]`,
		})
	}
	l.Mutating(webhooks...)
	admin := l.Kubeconfig(l.Client)
	versions := func() string {
		return kubectl(t, l, admin, "get", "deployments,widgets", "-o", "jsonpath={.items[*].metadata.resourceVersion}").stdout
	}
	before := versions()
	report, r := diagnoseJSON(t, admin)
	if report.Cause != nil || len(report.Webhooks) != len(webhooks) ||
		slices.ContainsFunc(report.Webhooks, func(w diagnose.WebhookStatus) bool { return w.Calls == 0 }) {
		t.Errorf("want every webhook called, and no cause:\n%s", r)
	}
	if after := versions(); after != before || len(strings.Fields(before)) != 2 {
		t.Errorf("the resourceVersions were %q, and are %q", before, after)
	}
}
