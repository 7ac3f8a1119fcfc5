package attribution

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// This file has the observations that are not simply the tries at one probe.

// firstTry observes a request that met cold caches, which no repeat can confirm.
func firstTry(f *facts.Facts, p evidence.Probe, a *facts.Attempts, path probeset.Path) []*observation {
	first := f.RepresentedBy(p, []evidence.Probe{p})
	o := &observation{Attempts: first, path: path, took: first.Took, steady: first.Took, intermittent: unbounded, unrepeatable: true}
	o.atLeast = max(o.took-tolerance(f, o.took), 0)
	first.Tries = a.Tries
	return []*observation{o}
}

// firstRequest is the only one that is sure to have had its token reviewed.
func firstRequest(f *facts.Facts) []*observation {
	first, version := f.FirstAnswered(), f.Find(evidence.ProbeVersion)
	if first == nil || version == nil || !hasToken(f) {
		return nil
	}
	path := probeset.Filters.With(probeset.Path{probeset.TokenReview: {Min: 1, Max: 1}, probeset.NewDecision: {Max: 1}})
	if probeset.Failed(*first) {
		// Authorization is the last filter, so a request that failed may never have reached it.
		path[probeset.Authorization] = probeset.Passes{Max: 1}
	}
	if mayHaveStalled(f, *first, f.Net(*first)-version.Took) {
		path[probeset.Stall] = probeset.Passes{Max: 1}
	}
	return firstTry(f, *first, version, path)
}

// The apiserver remembers a good token for at least this long.
const tokenRemembered = 10 * time.Second

// mayHaveStalled reports whether the way to the server could have held up the first request by so much.
func mayHaveStalled(f *facts.Facts, first evidence.Probe, extra time.Duration) bool {
	least := extra - series.Slack(extra)
	repeatStalled := slices.ContainsFunc(f.Sent, func(p evidence.Probe) bool {
		remembered := p.Start.After(probeset.End(first)) && p.Start.Sub(first.Start) < tokenRemembered
		return p.Kind == first.Kind && remembered && f.Net(first)-f.Net(p) <= series.Slack(extra)
	})
	// The request and its answer may each have met a stall. A gateway may first have to open its way to the cluster.
	return f.Controls.Gateway || repeatStalled || f.Controls.Noisy() && 2*f.Controls.Noise >= least || !wayWasOpen(f, first)
}

// wayWasOpen looks at the second connection that is opened beside a slow first request.
// If its handshake was quick and its request had to wait too, the server held both.
func wayWasOpen(f *facts.Facts, first evidence.Probe) bool {
	for _, p := range f.Sent {
		if p.Kind == evidence.ProbeControl && p.Dial != nil && p.Start.Before(probeset.End(first)) {
			quick := p.Dial.StoppedAt == "" && p.Dial.TLS-probeset.HandshakeTrips(*p.Dial)*f.RoundTrip < f.WarnAfter
			return quick && probeset.End(first).Sub(probeset.End(p)) < f.WarnAfter
		}
	}
	return !f.Controls.Noisy()
}

// firstReadiness is the only /readyz that may have waited for the KMS plugin's status.
func firstReadiness(f *facts.Facts) []*observation {
	a := f.Find(evidence.ProbeReady)
	if a == nil || !a.Tries[0].Answered() || !f.HasKMS() || f.Net(a.Tries[0])-a.Took < f.SlowAfter {
		return nil
	}
	path := probeset.PathOf(a.Kind).With(probeset.Path{probeset.KMSCall: {Min: 1, Max: 1}})
	if f.Controls.Noisy() || !f.Controls.Unstalled(a.Tries[0]) {
		path[probeset.Stall] = probeset.Passes{Max: 1}
	}
	return firstTry(f, a.Tries[0], a, path)
}

// endsOfAnswers observes the time after the first byte. The apiserver sends a short answer in one piece, so only
// the network can delay its end. It begins a long one early, and ends it after the last of two or three audit events.
func endsOfAnswers(f *facts.Facts) []*observation {
	short := endOfAnswer(f, evidence.ProbeCachedRead, probeset.Path{probeset.Network: {Max: 1}})
	if short != nil && short.atLeast > 0 {
		return []*observation{short}
	}
	long := endOfAnswer(f, evidence.ProbeStream, probeset.Path{probeset.Audit: {Min: 1.0 / 3, Max: 1}})
	if long == nil {
		return nil
	}
	if !f.Controls.Gateway {
		// A gateway may buffer the answer, and so hide the wait.
		long.steady = long.took
	}
	return []*observation{long}
}

func endOfAnswer(f *facts.Facts, kind evidence.ProbeKind, path probeset.Path) *observation {
	a := f.Find(kind)
	if a == nil || !a.Answered() {
		return nil
	}
	o := &observation{Attempts: a, path: path, took: unbounded, steady: unbounded, intermittent: unbounded, auxiliary: true}
	for _, p := range facts.Where(a.Tries, evidence.Probe.Answered) {
		o.took = min(o.took, max(p.Elapsed-p.FirstByte-f.RoundTrip, 0))
	}
	// A narrow link delays a long answer too, but then the short requests are quick.
	if version := f.Find(evidence.ProbeVersion); a.Confirmed && version != nil && Mostly(version.Took, a.Took) {
		// Only one direction of the link lies in this time.
		o.atLeast = max(o.took-max(tolerance(f, o.took)/2, f.WarnAfter), 0)
	}
	return o
}
