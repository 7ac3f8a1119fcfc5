//go:build linux

package main

import "fmt"

// Of the Gatekeeper templates, one asks for a label, and the other computes for a long time.
const (
	gatekeeperTemplates = `
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: needslabel}
spec:
  crd: {spec: {names: {kind: NeedsLabel}, validation: {openAPIV3Schema: {type: object, properties: {label: {type: string}}}}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package needslabel
      violation[{"msg": sprintf("label %v is missing", [input.parameters.label])}] {
        not input.review.object.metadata.labels[input.parameters.label]
      }
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: heavy}
spec:
  crd: {spec: {names: {kind: Heavy}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package heavy
      violation[{"msg": "never"}] {
        numbers.range(1, 1500)[_] * numbers.range(1, 1500)[_] < 0
      }`
	heavyConstraint = `
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Heavy
metadata: {name: heavy}
spec: {match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}}`
)

// constraint asks for a label on a kind, which may be "*". It spares Kyverno, which exits when it cannot renew its Lease.
func constraint(label, kind string) string {
	return fmt.Sprintf(`
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: NeedsLabel
metadata: {name: needs-%[1]s}
spec: {match: {kinds: [{apiGroups: ["*"], kinds: [%[2]q]}], excludedNamespaces: [kyverno]}, parameters: {label: %[1]s}}
---`, label, kind)
}

// clusterPolicy is a Kyverno policy that asks for a label on Pods, and not on their workloads.
func clusterPolicy(label string) string {
	return fmt.Sprintf(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: needs-%[1]s, annotations: {pod-policies.kyverno.io/autogen-controllers: none}}
spec:
  background: false
  rules:
  - name: check-%[1]s
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: "Every Pod needs the label %[1]s, so that the people on call can tell whom to wake up when it misbehaves at night."
      pattern: {metadata: {labels: {%[1]s: "?*"}}}
---`, label)
}

// lookupPolicy has a rule that waits for a server, beside a quick one.
func lookupPolicy(address string) string {
	return fmt.Sprintf(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: inventory, annotations: {pod-policies.kyverno.io/autogen-controllers: none}}
spec:
  background: false
  rules:
  - name: has-name
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {failureAction: Enforce, pattern: {metadata: {name: "?*"}}}
  - name: ask-inventory
    match: {any: [{resources: {kinds: [Pod]}}]}
    context: [{name: answer, apiCall: {method: GET, service: {url: "http://%s/"}}}]
    validate: {failureAction: Enforce, deny: {conditions: {all: [{key: "{{answer.known}}", operator: Equals, value: false}]}}}`, address)
}

const (
	webPod = `
apiVersion: v1
kind: Pod
metadata: {name: web}
spec: {containers: [{name: web, image: "web:1"}]}`
	webReplicaSet = `
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "web:1"}]}}`
	certificate = `
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: web}
spec: {secretName: web, dnsNames: [web.example.com], issuerRef: {name: ca}}`
)
