package scenario

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// effect is what a fault can set off. Empty fields accept any value.
type effect struct {
	origin, symptom Finding
	// onlyWarns is for an effect that cannot be slow or failing by itself.
	onlyWarns bool
}

// effects are the paths from a cause to a symptom that a cluster really has.
// They are written apart from the checks, so that a check cannot hide a wrong finding by calling it a symptom.
var effects = []effect{
	// Admission plugins read etcd, caches are fed from it, /readyz asks it, and any request may wait for it.
	{origin: Finding{Stage: stage.Etcd}, symptom: Finding{Check: "admission-slow"}},
	{origin: Finding{Stage: stage.Etcd}, symptom: Finding{Stage: stage.Watch}},
	{origin: Finding{Stage: stage.Etcd}, symptom: Finding{Check: "server-not-ready"}},
	{origin: Finding{Stage: stage.Etcd}, symptom: Finding{Check: "connections-differ"}},
	{origin: Finding{Stage: stage.Etcd}, symptom: Finding{Check: "request-pending"}},
	{origin: Finding{Stage: stage.Etcd}, symptom: Finding{Check: "request-failed"}},
	{origin: Finding{Check: "etcd-unavailable"}, symptom: Finding{Check: "time-unattributed"}},
	{origin: Finding{Stage: stage.Etcd}, symptom: Finding{Check: "lists-failing"}},

	// What is read must be decrypted and converted, for a list or for a cache.
	{origin: Finding{Stage: stage.Encryption}, symptom: Finding{Stage: stage.Watch}},
	{origin: Finding{Stage: stage.Encryption}, symptom: Finding{Check: "server-not-ready"}},
	{origin: Finding{Stage: stage.Encryption}, symptom: Finding{Check: "request-failed"}},
	{origin: Finding{Stage: stage.Encryption}, symptom: Finding{Check: "list-storm"}},
	{origin: Finding{Stage: stage.Encryption}, symptom: Finding{Check: "lists-failing"}},
	{origin: Finding{Stage: stage.Schema}, symptom: Finding{Check: "list-storm"}},
	{origin: Finding{Stage: stage.Schema}, symptom: Finding{Check: "lists-failing"}},
	{origin: Finding{Stage: stage.Aggregation}, symptom: Finding{Check: "lists-failing"}},

	// Slow requests hold their seats.
	{origin: Finding{Stage: stage.Authz}, symptom: Finding{Check: "queued"}},
	{origin: Finding{Stage: stage.Mutating}, symptom: Finding{Check: "queued"}},
	{origin: Finding{Stage: stage.Validating}, symptom: Finding{Check: "queued"}},
	{origin: Finding{Stage: stage.Etcd}, symptom: Finding{Check: "queued"}},

	// Any request may wait before its handler.
	{origin: Finding{Stage: stage.Network}, symptom: Finding{Check: "request-pending"}},
	{origin: Finding{Stage: stage.Authn}, symptom: Finding{Check: "request-pending"}},
	{origin: Finding{Stage: stage.Audit}, symptom: Finding{Check: "request-pending"}},
	{origin: Finding{Stage: stage.Authz}, symptom: Finding{Check: "request-pending"}},
	{origin: Finding{Stage: stage.FlowControl}, symptom: Finding{Check: "request-pending"}},
	{origin: Finding{Stage: stage.FlowControl}, symptom: Finding{Check: "watch-blocked"}},
	{origin: Finding{Stage: stage.FlowControl}, symptom: Finding{Check: "time-unattributed"}},

	// A storm starves the apiserver of CPU, and etcd too if it gets there.
	{origin: Finding{Check: "list-storm"}, onlyWarns: true},
	{origin: Finding{Check: "list-storm"}, symptom: Finding{Check: "lists-failing"}},
	{origin: Finding{Check: "list-storm", Stage: stage.Etcd}, symptom: Finding{Stage: stage.Etcd}},

	// The parts of a sum.
	{origin: Finding{Check: "stages-add-up"}, onlyWarns: true},
	{origin: Finding{Check: "webhooks-add-up"}, symptom: Finding{Stage: stage.Mutating}, onlyWarns: true},

	// The server closes the connection of an anonymous request.
	{origin: Finding{Check: "anonymous"}, symptom: Finding{Stage: stage.Network}},
	// The quota controller waits for all its caches.
	{origin: Finding{Check: "conversion-webhook"}, symptom: Finding{Check: "quota-exhausted"}},
	// A namespace that cannot finish terminating takes no objects.
	{origin: Finding{Check: "namespace-stuck"}, symptom: Finding{Check: "namespace-unusable"}},
	{origin: Finding{Check: "finalizer-stuck"}, symptom: Finding{Check: "namespace-unusable"}},
	{origin: Finding{Check: "pod-stuck"}, symptom: Finding{Check: "namespace-unusable"}},
	{origin: Finding{Check: "controller-behind"}, symptom: Finding{Check: "namespace-unusable"}},

	// A controller that is down does nothing, one that is refused makes no child, and a Pod runs as admission left it.
	{origin: Finding{Check: "lease-lapsed"}, symptom: Finding{Check: "controller-idle"}},
	{origin: Finding{Stage: stage.Mutating}, symptom: Finding{Check: "child-missing"}},
	{origin: Finding{Stage: stage.Validating}, symptom: Finding{Check: "child-missing"}},
	{origin: Finding{Stage: stage.Mutating}, symptom: Finding{Check: "failed-create"}, onlyWarns: true},
	{origin: Finding{Stage: stage.Validating}, symptom: Finding{Check: "failed-create"}, onlyWarns: true},
	{origin: Finding{Check: "pod-mutated"}, symptom: Finding{Check: "pod-failing"}},

	// A controller acts only on what its watch brings, and only as far as it is allowed to.
	{origin: Finding{Check: "watch-cache-stale"}, symptom: Finding{Check: "controller-idle"}},
	{origin: Finding{Check: "permission-missing"}, symptom: Finding{Stage: stage.Watch}},
}

// IsTrueSymptom reports whether f is called a symptom of a fault that is in the report, and that has a path to it.
func (r Report) IsTrueSymptom(f Reported) bool {
	for _, origin := range r.Findings {
		leadsToIt := func(e effect) bool {
			return e.origin.fits(origin) && e.symptom.fits(f) && (f.IsWarning() || !e.onlyWarns)
		}
		if f.SymptomOf != "" && origin.ID == f.SymptomOf && !origin.IsWarning() && slices.ContainsFunc(effects, leadsToIt) {
			return true
		}
	}
	return false
}
