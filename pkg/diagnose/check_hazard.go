package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/internal/sample"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// hazard makes a check of a test that words a webhook's risk and its remedy, or returns "".
func hazard(test func(*view, evidence.Webhook) (risk, remedy string)) func(*view) []Finding {
	return func(v *view) (findings []Finding) {
		for _, w := range v.Webhooks {
			if risk, remedy := test(v, w); risk != "" {
				findings = append(findings, Finding{
					Stage: stageOf(w.Phase), Status: Warn, Culprit: w.Name, Basis: FromConfig, impact: advises, managed: w.Managed,
					Summary: "webhook " + w.Name + " " + risk, Evidence: []string{remedy}, Next: []string{showConfiguration(w)},
				})
			}
		}
		return findings
	}
}

// intercepts reports whether w certainly sees a system component's write of a resource in a namespace.
func (v *view) intercepts(w evidence.Webhook, namespace string, resources ...string) bool {
	for _, name := range resources {
		resource := schema.ParseGroupResource(name)
		object, _ := sample.For(resource)
		object.SetNamespace(namespace)
		request := match.Request{
			Resource: resource.WithVersion("v1"), Kind: object.GroupVersionKind(), Namespace: namespace, Object: object,
			User: evidence.User{Name: "system:kube-controller-manager", Groups: []string{"system:authenticated"}},
		}
		for _, known := range v.Namespaces {
			if known.Name == namespace {
				request.NamespaceLabels = known.Labels
			}
		}
		for operation, old := range map[registration.OperationType]*unstructured.Unstructured{registration.Create: nil, registration.Update: object} {
			if request.Operation, request.OldObject = operation, old; match.Webhook(w, request).Verdict == match.Yes {
				return true
			}
		}
	}
	return false
}

func lockout(v *view, w evidence.Webhook) (risk, remedy string) {
	if w.FailOpen {
		return "", ""
	}
	const leases = "leases.coordination.k8s.io"
	var covered []string
	if v.intercepts(w, "kube-system", "pods", "configmaps", "secrets", "deployments.apps", "daemonsets.apps") {
		covered = append(covered, "kube-system")
	}
	if v.intercepts(w, "kube-node-lease", leases) || v.intercepts(w, "kube-system", leases) {
		covered = append(covered, "Leases")
	}
	if v.intercepts(w, "", "nodes") {
		covered = append(covered, "Nodes")
	}
	if w.Service != nil && v.intercepts(w, w.Service.Namespace, "pods", "replicasets.apps") {
		covered = append(covered, "its own namespace "+w.Service.Namespace)
	}
	if len(covered) == 0 {
		return "", ""
	}
	return "fails closed over " + strings.Join(covered, ", "), "if it goes down, so does what the cluster needs to recover: narrow its rules or namespaceSelector"
}

func wildcard(_ *view, w evidence.Webhook) (risk, remedy string) {
	for _, rule := range w.Rules {
		broadGroup := slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.APIGroups, "")
		if broadGroup && (slices.Contains(rule.Resources, "*") || slices.Contains(rule.Resources, "*/*")) {
			return "has a wildcard rule", "every event, lease and review waits for it: list the resources that it needs"
		}
	}
	return "", ""
}

func caExpiring(v *view, w evidence.Webhook) (risk, remedy string) {
	if ca := longestLived(w.CABundle); v.expiresSoon(ca) {
		return "has a caBundle that expires in " + text.Span(ca.NotAfter.Sub(v.now)), describeCertificate(ca)
	}
	return "", ""
}

func singleEndpoint(v *view, w evidence.Webhook) (risk, remedy string) {
	if backend := v.backend(w); backend != nil && backend.Ready == 1 && !w.FailOpen {
		return "fails closed, and has a single ready endpoint", v.backendState(w) + ": one restart refuses all that it matches"
	}
	return "", ""
}

// The apiserver ends a write after this long, whatever the client asked for.
const writeDeadline = 34 * time.Second

func timeoutsExceedDeadline(v *view) []Finding {
	for _, a := range v.all(evidence.ProbeCreate, evidence.ProbeCoverage) {
		var serial, parallel time.Duration
		var longest evidence.Webhook
		var parts []string
		managed := true
		for _, ref := range a.Matches {
			w := v.webhook(ref.Phase, ref.Name)
			if w == nil {
				continue
			}
			if w.Phase == evidence.Mutating {
				serial += w.Timeout
			} else {
				parallel = max(parallel, w.Timeout)
			}
			if w.Timeout > longest.Timeout {
				longest = *w
			}
			parts, managed = append(parts, w.Name+" "+text.Duration(w.Timeout)), managed && w.Managed
		}
		if serial+parallel > writeDeadline {
			return one(Finding{
				Stage: stageOf(longest.Phase), Status: Warn, Culprit: longest.Name, Basis: FromConfig, impact: advises, managed: managed,
				Summary: fmt.Sprintf("the timeouts of the webhooks on %s add up to %s, past a write's %s deadline",
					article(a.Subject), text.Duration(serial+parallel), text.Duration(writeDeadline)),
				Evidence: []string{text.List(parts, 6), "if they hang together the write fails, even under failurePolicy Ignore"},
				Next:     []string{showConfiguration(longest)},
			})
		}
	}
	return nil
}
