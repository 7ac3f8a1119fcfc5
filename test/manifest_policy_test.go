package test

import (
	"context"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestAMutatingPolicyIsNamedAsTheMutator(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	// The first release with the beta API.
	l.UseRelease("1.34.3")
	l.Flag("feature-gates", "MutatingAdmissionPolicy=true")
	l.Flag("runtime-config", "admissionregistration.k8s.io/v1beta1=true")
	s := newStand(t, l.Start(), "shop")
	s.Apply(`
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: owner}
spec:
  reinvocationPolicy: Never
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{data: {"owner": "shop"}}'}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: everywhere}
spec: {policyName: owner}`)
	file := s.file(configMapOf("settings", "data: {a: b}"))
	s.Eventually("the policy is in force", func(context.Context) bool {
		return s.kubectl("create", "-f", file, "--dry-run=server", "-o", "jsonpath={.data.owner}").stdout == "shop"
	})
	report, r := s.report(file)
	if changes := report.Objects[0].Changes; r.code != 0 || len(changes) != 1 || changes[0].Path != "data.owner" || changes[0].By != "owner" {
		t.Error(r)
	}
	mustContain(t, r, "policy with binding everywhere")

	// No sample is a Service, so a plain run must seek this one out.
	s.Apply(`
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: team}
spec:
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}]}
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{metadata: Object.metadata{labels: params.data}}'}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: team}
spec: {policyName: team, paramRef: {name: gone, namespace: shop, parameterNotFoundAction: Deny}}`)
	s.Eventually("the policy refuses Services", func(context.Context) bool {
		return s.kubectl("create", "service", "clusterip", "a", "--tcp=80", "--dry-run=server").code != 0
	})
	reqpath(t, s.kubeconfig, "diagnose", "--slow-after=20s", "--warn-after=10s").says(t, 1, "stage 4, mutating admission", "team")
}
