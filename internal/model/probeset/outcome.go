package probeset

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// FaultOf classifies a probe's error. It is the zero Fault for a success, and for no answer.
func FaultOf(p evidence.Probe) classify.Fault {
	if p.Message == "" || p.OK() || p.Pending || listsChecks(p) || RefusedAsMeant(p) {
		return classify.Fault{}
	}
	fault, _ := classify.Message(p.Message)
	return fault
}

// listsChecks is true for a /readyz that fails: that is its answer, and each check speaks for itself.
func listsChecks(p evidence.Probe) bool {
	return p.Kind == evidence.ProbeReady && strings.Contains(p.Message, "[-]")
}

// RefusedByStorage is what storage answers to a real create that carries a resourceVersion.
const RefusedByStorage = "resourceVersion should not be set on objects to be created"

// RefusedAsMeant reports a real create that was sent to pass admission and be refused, and was.
func RefusedAsMeant(p evidence.Probe) bool {
	return p.Kind == evidence.ProbeRefusedCreate && strings.Contains(p.Message, RefusedByStorage)
}

// Served reports a probe that got an answer, and no malfunction.
func Served(p evidence.Probe) bool { return p.Answered() && !Failed(p) }

// Failed tells a malfunction from an answer. A rule that says no has worked, whatever code it chose.
// A probe that is still pending has not failed.
func Failed(p evidence.Probe) bool {
	switch {
	case p.Pending || p.Withheld || p.OK():
		return false
	case !p.Answered():
		return true
	case listsChecks(p) || RefusedAsMeant(p):
		return false
	case p.Code < http.StatusInternalServerError && p.Code != http.StatusTooManyRequests && p.Code != http.StatusUnauthorized:
		return false
	}
	return !deniedByRule(p)
}

func deniedByRule(p evidence.Probe) bool {
	return slices.Contains([]classify.Kind{classify.WebhookDenied, classify.PolicyDenied, classify.DisruptionBudget}, FaultOf(p).Kind)
}

// Throttled reports a 429 that sheds load. Budgets, and webhooks that guard evictions, refuse with that code too.
func Throttled(e evidence.Exchange) bool {
	return e.Code == http.StatusTooManyRequests && !deniedByRule(evidence.Probe{Exchange: e})
}

// DefersEviction reports a webhook's 429 to an eviction, which kubectl drain takes as "not yet".
func DefersEviction(p evidence.Probe) bool {
	return p.Access.Subresource == "eviction" && p.Code == http.StatusTooManyRequests && FaultOf(p).Kind == classify.WebhookDenied
}

// Denier is the webhook or CEL policy that denied a probe, or "".
func Denier(p evidence.Probe) string {
	if fault := FaultOf(p); fault.Kind == classify.WebhookDenied || fault.Kind == classify.PolicyDenied {
		return fault.Culprit
	}
	return ""
}

// A wait of this many times --slow-after is too long to sit through again.
const longWaitFactor = 5

// LongWait reports a wait that needs no repeat, once an error or another probe confirms it.
func LongWait(took, slowAfter time.Duration) bool { return took >= longWaitFactor*slowAfter }

// RoundTrip is the lesser of the TLS handshake and the fastest request, or 0 without either.
// A TCP connect would reach only the nearest relay.
func RoundTrip(probes []evidence.Probe) time.Duration {
	var bounds []time.Duration
	for _, p := range probes {
		if p.Code != 0 && p.FirstByte > 0 {
			bounds = append(bounds, p.FirstByte)
		}
		if dial := p.Dial; dial != nil && dial.StoppedAt == "" && dial.TLSVersion != "" && dial.TLS > 0 {
			bounds = append(bounds, dial.TLS/HandshakeTrips(*dial))
		}
	}
	if len(bounds) == 0 {
		return 0
	}
	return slices.Min(bounds)
}

// HandshakeTrips is how many round trips a connection's TLS handshake took.
func HandshakeTrips(dial evidence.Dial) time.Duration {
	if dial.TLSVersion == "TLS 1.3" {
		return 1
	}
	return 2
}

// ControlPlaneLogs is the review that tells whether this user may read the apiserver's log, in kube-system.
var ControlPlaneLogs = evidence.Access{Verb: "get", Resource: "pods", Subresource: "log"}

// Forbidden reports a request that this user may not make.
func Forbidden(p evidence.Probe) bool {
	if p.Code != http.StatusForbidden {
		return false
	}
	kind := FaultOf(p).Kind
	return kind == classify.Forbidden || kind == classify.Anonymous
}

// Malfunctioned is Failed without a 429, which flow control's own checks judge.
func Malfunctioned(p evidence.Probe) bool {
	return Failed(p) && p.Code != http.StatusTooManyRequests
}
