package timing

import (
	"fmt"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/series"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/facts"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// A request has two audit events, or three if it is long, and the filter times only the first.
const auditEventsPerRequest = 2.5

// A timer must have seen a delay this often to show that it is no stray.
const seenTwice = 2

// measureFilters gives the filters what their histograms account for, and returns the rest.
func (l *ledger) measureFilters(a *facts.Attempts, left time.Duration) time.Duration {
	for _, id := range []stage.ID{stage.Audit, stage.FlowControl, stage.Authz, stage.Authn} {
		t := l.SlowTail(facts.Filter(l.During, id))
		took := t.Fit(left)
		if id == stage.FlowControl {
			// Waits in a queue vary too much for their mean to bound ours.
			t, took = l.SlowTail(l.queueWaits(a.Probe)), left
		}
		if left < l.WarnAfter || t.Count < seenTwice || took == 0 || id == stage.FlowControl && t.Floor > left {
			continue
		}
		reasoning := fmt.Sprintf("the apiserver measured about %s in %s for %s", text.Duration(t.Low), id.Name(), text.Count(t.Count, "request"))
		if id == stage.Audit {
			took = max(took, min(left, time.Duration(float64(took)*auditEventsPerRequest)))
			reasoning += "; it times only the first of a request's events"
		}
		left -= l.add(Share{Stage: id, Took: took, Basis: finding.FromMetrics, Probe: a, Reasoning: reasoning})
	}
	return left
}

// queueWaits are those at a probe's priority level, or at any if that is not known.
func (l *ledger) queueWaits(p evidence.Probe) series.Set {
	if level := l.FlowSchema(p).PriorityLevel; level != "" {
		return l.During.Of(evidence.QueueTime).Named(level)
	}
	return l.During.Of(evidence.QueueTime)
}

// A probe that takes less than a third of a delay did not meet it.
const clearlyQuicker = 3

// attributeFilters explains time that a request spent outside admission and storage.
func (l *ledger) attributeFilters(a *facts.Attempts, left time.Duration) {
	left = l.measureFilters(a, left)
	if left < l.WarnAfter {
		return
	}
	guess := Share{Took: left, Basis: finding.Inferred, Probe: a}
	quick := func(kind evidence.ProbeKind) bool {
		other := l.Find(kind)
		return other != nil && other.Answered() && other.Took < left/clearlyQuicker
	}
	_, etcdFails := l.FailingCheck(facts.IsEtcdCheck)
	mayAudit := !l.Measured || l.Auditing()
	endsLate := l.slowEnding() >= left/clearlyQuicker
	switch chain, _ := l.authorizerChain(); {
	case l.queueing():
		guess.Stage = stage.FlowControl
	case !l.Measured && quick(evidence.ProbeReady) && !quick(evidence.ProbeVersion) && !endsLate:
		guess.Stage, guess.Reasoning = stage.FlowControl, "/readyz, which flow control exempts, is quick"
	case !l.Measured && Mostly(chain, left):
		guess.Stage, guess.Reasoning = stage.Authz, "an access review shows the authorizers taking as long"
	case mayAudit && endsLate:
		guess.Stage = stage.Audit
		guess.Reasoning = "a long answer ends " + text.Duration(l.slowEnding()) + " after it begins, and only audit works between the two"
	case a.Kind == evidence.ProbeCachedRead && (etcdFails || l.SlowTail(l.Reads()).Fit(left) > 0):
		guess.Stage, guess.Reasoning = stage.Etcd, "the watch cache did not answer, so the read went to etcd"
	case mayAudit && (quick(evidence.ProbeVersion) || quick(evidence.ProbeReady) || quick(evidence.ProbeStream)):
		guess.Stage, guess.Reasoning = stage.Audit, "other requests are quick, as when an audit policy skips them and its backend is slow"
	default:
		guess.Stage, guess.Reasoning = stage.Network, "the TLS handshake is quick, so whatever ends TLS is near, and the delay is behind it"
	}
	l.add(guess)
}

// slowEnding is how long the server held back the end of an answer that it had begun.
func (l *ledger) slowEnding() time.Duration {
	if a := l.Find(evidence.ProbeStream); a != nil && a.OK() {
		return a.Elapsed - a.FirstByte - l.RoundTrip
	}
	return 0
}

// authorizerChain is how much longer a review takes when it must ask every authorizer.
func (l *ledger) authorizerChain() (took time.Duration, probe *facts.Attempts) {
	base := l.Find(evidence.ProbeWhoAmI)
	if base == nil || !base.OK() {
		return 0, nil
	}
	for _, a := range l.All(evidence.ProbeAuthorizers) {
		if (a.OK() || a.Pending) && (probe == nil || a.Took-base.Took > took+l.WarnAfter) {
			took, probe = max(a.Took-base.Took, 0), a
		}
	}
	return took, probe
}

func (l *ledger) attributeAuthorizers() {
	took, a := l.authorizerChain()
	if a == nil || l.queueing() || l.Measured && took < l.WarnAfter {
		return
	}
	// From 1.30 every call to an authorization webhook is timed.
	timed := l.Counted(a.Tries[len(a.Tries)-1]) && !a.Pending && !strings.HasPrefix(l.Version, "v1.29.")
	if timed && l.SlowTail(l.During.Of(evidence.AuthorizerTime)).Count == 0 {
		return
	}
	reasoning := "an identity review, which differs only in asking no authorizer, took " + text.Duration(l.Find(evidence.ProbeWhoAmI).Elapsed)
	l.add(Share{Stage: stage.Authz, Took: took, Basis: finding.Inferred, Probe: a, Reasoning: reasoning})
}

// attributeFirstAuthentication blames a slow first request without a repeat, since the token cache hides it afterwards.
func (l *ledger) attributeFirstAuthentication() {
	version := l.Find(evidence.ProbeVersion)
	if version == nil || l.Credential.Token == nil || !l.First.Answered() || l.queueing() {
		return
	}
	found := Share{
		Stage: stage.Authn, Took: l.Net(l.First) - version.Took, Basis: finding.Inferred, Probe: l.SpokenFor(l.First, version.Tries),
		Reasoning: "only the first request is slow: the server then remembers the token for 10 seconds",
	}
	if l.History != nil {
		found.Basis = finding.FromMetrics
		if t := facts.Filter(l.History, stage.Authn).Histogram().From(found.Took / 2); t.Count == 0 || !Mostly(t.High, found.Took) {
			return
		}
	} else if chain, _ := l.authorizerChain(); chain >= l.WarnAfter {
		// The authorizer's cache hides its first decision in the same way.
		found.Took -= chain
	}
	if found.Took >= l.WarnAfter {
		l.add(found)
	}
}
