package timing

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// A request has two audit events, or three if it is long, and the filter times only the first.
const auditEventsPerRequest = 2.5

// A delay must be observed this often, or it may be an outlier.
const minRepeats = 2

// attributeBaseline returns what every request spends before it reaches a handler.
func (l *ledger) attributeBaseline() (front time.Duration) {
	for _, kind := range []evidence.ProbeKind{evidence.ProbeVersion, evidence.ProbeControl, evidence.ProbeCachedRead} {
		a := l.Find(kind)
		if a == nil || kind != evidence.ProbeVersion && !a.Answered() && !a.Pending {
			continue
		}
		// Controls are sent when something else is slow, so only many of them are a fair sample.
		if kind == evidence.ProbeControl && (a.Pending || probeset.Occasions(a.Tries) < probeset.ManyOccasions) {
			continue
		}
		// A small difference between them is only our other probes competing for the CPU.
		if kind == evidence.ProbeVersion || kind == evidence.ProbeCachedRead && (a.Took < front || a.Took >= l.WarnAfter) {
			front = a.Took
		}
		l.attributeFilters(a, a.Took)
	}
	return front
}

// measureFilters gives the filters what their histograms account for, and returns the rest.
func (l *ledger) measureFilters(a *facts.Attempts, left time.Duration) time.Duration {
	for _, id := range []stage.ID{stage.Audit, stage.FlowControl, stage.Authz, stage.Authn} {
		t := l.tailNear(l.During.Filter(id), left)
		took := t.Fit(left)
		if t.Low < l.WarnAfter {
			// The timer's lower bound is below the threshold, so the stage gets no more than that bound.
			took = min(took, t.Low)
		}
		if id == stage.FlowControl {
			// Waits in a queue vary too much for their mean to bound ours. The last bucket in use gives an upper bound.
			waits := l.queueWaits(a.Probe)
			t, took = l.SlowTail(waits), min(left, cmp.Or(waits.Histogram().Bound(1), left))
		}
		if left < l.WarnAfter || t.Count < l.minObservations(left) || took == 0 || id == stage.FlowControl && t.Floor > left {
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

// minObservations is how many slow observations a filter's timer needs to be blamed for a delay:
// half as many as our cheap requests that met it.
func (l *ledger) minObservations(took time.Duration) float64 {
	met := facts.Where(l.Sent, func(p evidence.Probe) bool {
		return probeset.Has(p.Kind, probeset.FiltersOnly) && !p.Pending && Mostly(l.Net(p), took) && l.Counted(p)
	})
	return max(minRepeats, float64(len(met))/2)
}

// queueWaits are those at a probe's priority level, or at any if that is not known.
func (l *ledger) queueWaits(p evidence.Probe) series.Set {
	if level := l.FlowSchema(p).PriorityLevel; level != "" {
		return l.During.Of(evidence.QueueTime).Named(level)
	}
	return l.During.Of(evidence.QueueTime)
}

// attributeFilters explains time that a request spent outside admission and storage.
func (l *ledger) attributeFilters(a *facts.Attempts, left time.Duration) {
	left = l.measureFilters(a, left)
	if left < l.WarnAfter {
		return
	}
	found := Share{Took: left, Basis: finding.Inferred, Probe: a}
	_, etcdFails := l.FailingCheck(facts.IsEtcdCheck)
	switch {
	case l.queueing():
		found.Stage = stage.FlowControl
	case a.Kind == evidence.ProbeCachedRead && (etcdFails || Mostly(l.tailNear(l.During.Reads(), left).Fit(left), left)):
		found.Stage, found.Reasoning = stage.Etcd, "the watch cache did not answer, so the read went to etcd"
	default:
		found = found.among(l.eliminate(a, left))
	}
	l.add(found)
}

// authorizerChain is how much longer a review takes when it must ask every authorizer.
func (l *ledger) authorizerChain() (took time.Duration, probe *facts.Attempts) {
	base := l.Find(evidence.ProbeWhoAmI)
	if base == nil || !base.OK() {
		return 0, nil
	}
	for _, a := range l.All(evidence.ProbeAuthorizers) {
		more := l.minusIdentityReview(l.confirmedTime(a))
		if (a.OK() || a.Pending) && (probe == nil || more > took+l.WarnAfter) {
			took, probe = more, a
		}
	}
	return took, probe
}

// minusIdentityReview takes the identity review, which asks no authorizer, off an access review's time.
func (l *ledger) minusIdentityReview(took time.Duration) time.Duration {
	return max(took-l.Find(evidence.ProbeWhoAmI).Took, 0)
}

// From this release every call to an authorization webhook is timed.
const authorizersTimedFrom = 30

func (l *ledger) attributeAuthorizers() {
	for _, a := range l.All(evidence.ProbeAuthorizers) {
		t := l.tailNear(l.During.Of(evidence.AuthorizerTime), a.Took)
		if took := t.Fit(a.Took); took >= l.WarnAfter && Mostly(t.Low, a.Took) && a.OK() {
			reasoning := "the apiserver measured about " + text.Duration(t.Low) + " for " + text.Count(t.Count, "call") + " to it"
			l.add(Share{Stage: stage.Authz, Took: took, Basis: finding.FromMetrics, Probe: a, Reasoning: reasoning})
			return
		}
	}
	took, a := l.authorizerChain()
	if a != nil && !a.Confirmed {
		// The delay is unconfirmed, so add will list authorization only as a candidate.
		took = l.minusIdentityReview(a.Took)
	}
	if a == nil || l.queueing() || l.Measured && took < l.WarnAfter {
		return
	}
	if l.inMetrics(a) && l.AtLeast(authorizersTimedFrom) && l.SlowTail(l.During.Of(evidence.AuthorizerTime)).Count == 0 {
		return
	}
	reasoning := "an identity review, which differs only in asking no authorizer, took " + text.Duration(l.Find(evidence.ProbeWhoAmI).Elapsed)
	l.add(Share{Stage: stage.Authz, Took: took, Basis: finding.Inferred, Probe: a, Reasoning: reasoning})
}

// attributeFirstAuthentication judges a slow first request without a repeat, since the token cache hides it afterwards.
func (l *ledger) attributeFirstAuthentication() {
	version := l.Find(evidence.ProbeVersion)
	first := l.FirstAnswered()
	if version == nil || l.Credential.Token == nil || first == nil || l.queueing() {
		return
	}
	found := Share{
		Stage: stage.Authn, Took: l.Net(*first) - l.onceAuthenticated(version), Basis: finding.Inferred, Probe: l.RepresentedBy(*first, version.Tries),
		Reasoning: "only the first request is slow: the server then remembers the token for 10 seconds",
	}
	timed := l.SinceStart.Filter(stage.Authn).Histogram().From(found.Took / 2)
	switch {
	case timed.Count > 0 && Mostly(timed.High, found.Took):
		found.Basis, found.Took = finding.FromMetrics, min(found.Took, timed.High+series.Slack(timed.High))
	case l.SinceStart != nil && (l.APIServers() <= 1 || !l.Controls.Gateway):
		// The timer is that of the apiserver which answered, and it clears authentication.
		return
	default:
		found = l.untimedFirstRequest(found, *first, version)
	}
	if found.Took >= l.WarnAfter && !l.Controls.WithinNoise(found.Took) {
		l.shares = append(l.shares, found)
	}
}

// untimedFirstRequest places a slow first request that no timer covers.
func (l *ledger) untimedFirstRequest(found Share, first evidence.Probe, version *facts.Attempts) Share {
	// The authorizer's cache hides its first decision in the same way.
	decision, _ := l.authorizerChain()
	if !l.Controls.Gateway {
		// Behind a balancer, these later requests may instead meet the empty token cache of another apiserver.
		decision = max(decision, l.firstDecision()-version.Took)
	}
	if decision >= l.WarnAfter {
		found.Took -= decision
	}
	switch {
	case l.Controls.Gateway || !l.connectionWasOpen(first):
		found.Reasoning = "only the first request was slow, as when a gateway opens its way to the cluster, or a token is first checked"
	case l.stalledAsLong(first, found.Took, version.Took+decision):
		found.Reasoning = "the first request was slow, as when a token is first checked, but so was one after it"
	case l.Controls.Noisy() && Mostly(l.Controls.Noise, found.Took-series.Slack(found.Took)):
		// The request and its answer may each have met a stall.
		found.Reasoning = "the first request was slow, as when a token is first checked, but the way to the server stalls too"
	default:
		return found
	}
	found.Once = true
	return found.among([]stage.ID{stage.Network, stage.Authn}, found.Reasoning)
}

// The apiserver remembers a good token for at least this long.
const tokenRemembered = 10 * time.Second

// stalledAsLong reports a repeat of the first request that waited as much longer than usual, while the token was remembered.
func (l *ledger) stalledAsLong(first evidence.Probe, took, usual time.Duration) bool {
	return slices.ContainsFunc(l.Sent, func(p evidence.Probe) bool {
		remembered := p.Start.After(first.Start) && p.Start.Sub(first.Start) < tokenRemembered
		return p.Kind == first.Kind && remembered && l.Net(p)-usual >= took-series.Slack(took)
	})
}

// onceAuthenticated is what the first request would take with its token remembered.
// Behind a balancer its repeat may meet the empty cache of another apiserver, and then the controls tell.
func (l *ledger) onceAuthenticated(version *facts.Attempts) time.Duration {
	control := l.Find(evidence.ProbeControl)
	if l.Controls.Gateway && control != nil && control.OK() && control.Took < version.Took/clearlyQuicker {
		return control.Took
	}
	return version.Took
}

// firstDecision is the least time among the first tries of other requests. They found the token cached, but no authorization.
func (l *ledger) firstDecision() time.Duration {
	var took []time.Duration
	for _, a := range l.All(evidence.ProbeCachedRead, evidence.ProbeStream, evidence.ProbeWhoAmI) {
		took = append(took, l.Net(a.Tries[0]))
	}
	if len(took) == 0 {
		return 0
	}
	return slices.Min(took)
}

// connectionWasOpen looks at the second connection that is opened beside a slow first request.
// If its handshake was quick and its request had to wait too, the server held both.
func (l *ledger) connectionWasOpen(first evidence.Probe) bool {
	for _, p := range l.Sent {
		if p.Kind == evidence.ProbeControl && p.Dial != nil && p.Start.Before(probeset.End(first)) {
			quick := p.Dial.StoppedAt == "" && p.Dial.TLS-probeset.HandshakeTrips(*p.Dial)*l.RoundTrip < l.WarnAfter
			return quick && probeset.End(first).Sub(probeset.End(p)) < l.WarnAfter
		}
	}
	return !l.Controls.Noisy()
}
