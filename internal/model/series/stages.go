package series

import (
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// This file says which series measure which stage, for live runs and for histories.

var filterNames = map[stage.ID]string{
	stage.Authn: "authentication", stage.Audit: "audit", stage.FlowControl: "priorityandfairness", stage.Authz: "authorization",
}

// Filter selects the timer of a stage that every request passes. It is empty for the other stages.
func (s Set) Filter(id stage.ID) Set { return s.Of(evidence.FilterTime).Named(filterNames[id]) }

// OfStage selects the timer of a whole stage, and the counters of its errors.
func (s Set) OfStage(id stage.ID) (timer, errors Set) {
	switch id {
	case stage.Authn:
		return s.Filter(id), s.Of(evidence.AuthnAttempts).NotEnding("success")
	case stage.FlowControl:
		return s.Filter(id), s.Of(evidence.Throttled)
	case stage.Authz:
		return s.Filter(id), s.Of(evidence.AuthzAttempts).Ending("error")
	case stage.Mutating:
		return s.Of(evidence.AdmissionTime).In(evidence.Mutating), s.WebhookErrors().In(evidence.Mutating)
	case stage.Schema:
		return s.Of(evidence.ConversionTime), s.Of(evidence.ConversionTime).Ending("false")
	case stage.Validating:
		return s.Of(evidence.AdmissionTime).In(evidence.Validating), s.WebhookErrors().In(evidence.Validating)
	case stage.Encryption:
		return s.Of(evidence.TransformTime), s.Of(evidence.Transforms).NotEnding("OK")
	case stage.Etcd:
		return s.Of(evidence.EtcdTime).Doing("get", "create", "update", "delete"), s.Of(evidence.EtcdErrors)
	case stage.Audit:
		// Requests pass the audit filter even when auditing is off.
		if s.Auditing() {
			return s.Filter(id), s.Of(evidence.AuditErrors)
		}
	case stage.Watch:
		return s.Of(evidence.WatchDispatchTime), s.Of(evidence.WatchersDropped)
	}
	return nil, nil
}

// namedTimers time one culprit within a stage.
var namedTimers = []evidence.Family{evidence.WebhookTime, evidence.PluginTime, evidence.QueueTime, evidence.ConversionTime, evidence.KMSTime}

var admissionStages = map[evidence.Phase]stage.ID{evidence.Mutating: stage.Mutating, evidence.Validating: stage.Validating}

// OfCulprit narrows OfStage to one webhook, plugin, priority level, CRD or APIService, where that has series of its own.
func (s Set) OfCulprit(id stage.ID, name string) (timer, errors Set) {
	timer, errors = s.OfStage(id)
	if id == stage.Aggregation {
		errors = s.Of(evidence.APIServiceDown)
	}
	ownTimer := s.Named(name).Where(func(c evidence.Series) bool {
		return slices.Contains(namedTimers, c.Family) && (c.Phase == "" || admissionStages[c.Phase] == id)
	})
	if len(ownTimer) > 0 {
		timer = ownTimer
	}
	// Another webhook's errors say nothing of this one.
	if ownErrors := errors.Named(name); len(ownErrors) > 0 || id == stage.Mutating || id == stage.Validating {
		errors = ownErrors
	}
	return timer, errors
}

// BadObservations counts what failed or was slow, by whole requests or, where those are not kept, by the worst stage.
func (s Set) BadObservations(slowAfter time.Duration) float64 {
	most := max(s.Of(evidence.Requests).Unserved().Count(), s.WebhookErrors().Count(), s.Of(evidence.AuditErrors).Count())
	for _, timer := range []Set{s.Of(evidence.RequestTime), s.Of(evidence.WebhookTime), s.Of(evidence.FilterTime), s.Commits()} {
		most = max(most, timer.Histogram().Over(slowAfter).Count)
	}
	return most
}

// Updates selects the requests that change an object. Creates are left out: their 409 is AlreadyExists.
func (s Set) Updates() Set { return s.Of(evidence.Requests).Doing("PUT", "PATCH", "APPLY") }

// Auditing reports whether any audit event was logged.
func (s Set) Auditing() bool { return s.Of(evidence.AuditEvents).Count() > 0 }

// WebhookErrors counts the calls that failed, whether the request was then refused or not.
func (s Set) WebhookErrors() Set {
	return append(s.Of(evidence.WebhookRejections).NotEnding("no_error"), s.Of(evidence.WebhookFailOpen)...)
}

// Encryptions times the encryption of what is stored, and Decryptions the reverse.
func (s Set) Encryptions() Set { return s.Of(evidence.TransformTime).Doing("to_storage") }
func (s Set) Decryptions() Set { return s.Of(evidence.TransformTime).Doing("from_storage") }

// Commits and Reads time etcd. Lists are slow by nature, and left out.
func (s Set) Commits() Set { return s.Of(evidence.EtcdTime).Doing("create", "update", "delete") }
func (s Set) Reads() Set   { return s.Of(evidence.EtcdTime).Doing("get") }

// EtcdWriteCalls counts writes by the gRPC code with which etcd answered.
func (s Set) EtcdWriteCalls() Set { return s.Of(evidence.EtcdCalls).Doing("Txn", "Put") }

// RefusedForSpace counts the writes that etcd refused as full, or as too large.
func (s Set) RefusedForSpace() float64 { return s.EtcdWriteCalls().Ending("ResourceExhausted").Count() }

// ServerErrors keeps the requests that got a 5xx.
func (s Set) ServerErrors() Set {
	return s.Where(func(c evidence.Series) bool { return strings.HasPrefix(c.Outcome, "5") })
}

// Unserved keeps the requests that got a 429 or a 5xx.
func (s Set) Unserved() Set { return append(s.Ending("429"), s.ServerErrors()...) }

// WithoutEvictions drops the POSTs to pods, since an eviction's 429 comes from a disruption budget.
func (s Set) WithoutEvictions() Set {
	return s.Where(func(c evidence.Series) bool { return c.Resource != "pods" || c.Operation != "POST" })
}
