package checks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// hazard makes a check of a test that words a webhook's risk and its remedy, or returns "".
func hazard(test func(Input, evidence.Webhook) (risk, remedy string)) func(Input) []Finding {
	return func(in Input) (findings []Finding) {
		for _, w := range in.Webhooks {
			if risk, remedy := test(in, w); risk != "" {
				findings = append(findings, hazardOf(w, "webhook "+w.Name+" "+risk, remedy))
			}
		}
		return findings
	}
}

// shipped marks as Managed the hazards that a vendor's default manifest has, unless the webhook can lock the cluster out.
func shipped(find func(Input) []Finding, byDefault func(probeset.Vendor) bool) func(Input) []Finding {
	return func(in Input) []Finding {
		findings := find(in)
		for i, f := range findings {
			if w := blamedWebhook(in, f); w != nil && isHarmlessDefault(in, *w, byDefault) {
				findings[i].Managed = true
			}
		}
		return findings
	}
}

func isHarmlessDefault(in Input, w evidence.Webhook, byDefault func(probeset.Vendor) bool) bool {
	risk, _ := lockout(in, w)
	return risk == "" && byDefault(probeset.VendorOf(w.Name))
}

func shipsWildcard(v probeset.Vendor) bool   { return v.ShipsWildcard }
func shipsOneReplica(v probeset.Vendor) bool { return v.ShipsOneReplica }

func hazardOf(w evidence.Webhook, summary string, lines ...string) Finding {
	return Finding{
		Stage: facts.StageOf(w.Phase), Status: finding.Warn, Culprit: w.Name, Basis: finding.FromConfig, Managed: w.Managed,
		Summary: summary, Evidence: lines, Next: next(advice.ShowConfiguration(w)),
	}
}

const leases = "leases.coordination.k8s.io"

// intercepts reports whether w certainly sees a system component's write of a resource in a namespace.
func intercepts(in Input, w evidence.Webhook, namespace string, resources ...string) bool {
	return slices.ContainsFunc(resources, func(name string) bool {
		resource := schema.ParseGroupResource(name)
		if !match.NamesGroup(w, resource.Group) {
			return false
		}
		object, _ := minimal.For(resource)
		object.SetNamespace(namespace)
		create := match.Request{
			Operation: registration.Create, Resource: resource.WithVersion("v1"), Kind: object.GroupVersionKind(), Namespace: namespace,
			Object: object, User: evidence.User{Name: "system:kube-controller-manager", Groups: []string{"system:authenticated"}},
		}
		for _, known := range in.Namespaces {
			if known.Name == namespace {
				create.NamespaceLabels = known.Labels
			}
		}
		update := create
		update.Operation, update.OldObject = registration.Update, object
		return match.Webhook(w, create).Verdict == match.Yes || match.Webhook(w, update).Verdict == match.Yes
	})
}

func lockout(in Input, w evidence.Webhook) (risk, remedy string) {
	if w.FailOpen {
		return "", ""
	}
	var covered []string
	if intercepts(in, w, "kube-system", "pods", "configmaps", "secrets", "deployments.apps", "daemonsets.apps") {
		covered = append(covered, "kube-system")
	}
	if intercepts(in, w, "kube-node-lease", leases) || intercepts(in, w, "kube-system", leases) {
		covered = append(covered, "Leases")
	}
	if intercepts(in, w, "", "nodes") {
		covered = append(covered, "Nodes")
	}
	if w.Service != nil && intercepts(in, w, w.Service.Namespace, "pods", "replicasets.apps") {
		covered = append(covered, "its own namespace "+w.Service.Namespace)
	}
	if len(covered) == 0 {
		return "", ""
	}
	remedy = "if it goes down, so does what the cluster needs to recover: narrow its rules or namespaceSelector"
	return "fails closed over " + strings.Join(covered, ", "), remedy
}

func wildcard(_ Input, w evidence.Webhook) (risk, remedy string) {
	for _, rule := range w.Rules {
		broadGroup := slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.APIGroups, "")
		if broadGroup && (slices.Contains(rule.Resources, "*") || slices.Contains(rule.Resources, "*/*")) {
			return "has a wildcard rule", "every event, lease and review waits for it: list the resources that it needs"
		}
	}
	return "", ""
}

func caExpiring(in Input, w evidence.Webhook) (risk, remedy string) {
	if ca := longestLived(w.CABundle); expiresSoon(ca, in.Now) {
		return "has a caBundle that expires in " + text.Span(ca.NotAfter.Sub(in.Now)), wording.DescribeCertificate(ca)
	}
	return "", ""
}

func singleEndpoint(in Input, w evidence.Webhook) (risk, remedy string) {
	if backend := in.Backend(w); backend != nil && backend.Ready == 1 && !w.FailOpen {
		return "fails closed, and has a single ready endpoint", advice.BackendState(in.Facts, w) + ": one restart refuses all that it matches"
	}
	return "", ""
}

// The apiserver ends a write after this long, whatever the client asked for.
const writeDeadline = 34 * time.Second

func timeoutsExceedDeadline(in Input) (found []Finding) {
	for _, a := range in.With(probeset.Sample | probeset.OffPath) {
		var serial, parallel time.Duration
		var longest evidence.Webhook
		var parts []string
		managed := true
		for _, w := range facts.Where(in.Webhooks, func(w evidence.Webhook) bool { return slices.Contains(a.Matches, w.WebhookRef) }) {
			if w.Phase == evidence.Mutating {
				serial += w.Timeout
			} else {
				parallel = max(parallel, w.Timeout)
			}
			if w.Timeout > longest.Timeout {
				longest = w
			}
			parts = append(parts, w.Name+" "+text.Duration(w.Timeout))
			shipsTimeout := func(v probeset.Vendor) bool { return w.Timeout <= v.ShipsTimeout }
			managed = managed && (w.Managed || isHarmlessDefault(in, w, shipsTimeout))
		}
		if serial+parallel > writeDeadline {
			summary := fmt.Sprintf("the timeouts of the webhooks on %s add up to %s, past a write's %s deadline",
				a.One(), text.Duration(serial+parallel), text.Duration(writeDeadline))
			longest.Managed = managed
			found = one(hazardOf(longest, summary, wording.Few(parts), "if they hang together the write fails, even under failurePolicy Ignore"))
			if !managed {
				break
			}
		}
	}
	return found
}

// webhookUntried warns of a webhook that only a named request can test, and that has failed most of its calls.
// Fewer errors than that appear among the report's counts since the apiserver started.
func webhookUntried(in Input) (findings []Finding) {
	failures, timed := in.SinceStart.WebhookErrors(), in.SinceStart.Of(evidence.WebhookTime)
	for _, w := range in.Webhooks {
		bad := failures.In(w.Phase).Named(w.Name).Count()
		if bad == 0 {
			continue
		}
		calls := timed.In(w.Phase).Named(w.Name).Count()
		if called, _ := in.Exercised(w); called || bad < calls/2 || advice.NamedRequestFor(in.Facts, w).String() == "" {
			continue
		}
		findings = append(findings, advice.AboutWebhook(in.Facts, Finding{
			Status: finding.Warn, Basis: finding.FromMetrics, Impact: finding.Degrades,
			Summary: fmt.Sprintf("webhook %s, which sees only deletes or evictions, has failed %.0f of %s since the apiserver started",
				w.Name, bad, text.Count(max(calls, bad), "call")),
			Evidence: []string{"a plain run sends neither, so it cannot tell whether that goes on: name an object to try it"},
		}, w.Phase, w.Name))
	}
	return findings
}
