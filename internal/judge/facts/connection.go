package facts

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// QuickestDial has the least time that any connection spent in each step, which filters out one-off delays.
func (f *Facts) QuickestDial() (quickest evidence.Dial) {
	for i, dial := range f.Dials {
		if i == 0 {
			quickest = dial
		}
		quickest.DNS = min(quickest.DNS, dial.DNS)
		quickest.TCP = min(quickest.TCP, dial.TCP)
		quickest.Proxy = min(quickest.Proxy, dial.Proxy)
		quickest.TLS = min(quickest.TLS, dial.TLS)
	}
	return quickest
}

// A server is gone only if our last request waited this many times as long as the first one took.
const lostFactor = 3

// findLoss returns our last request, sent on a new connection, if the server no longer answered it.
func (f *Facts) findLoss() *evidence.Probe {
	if len(f.Hung) > 0 {
		return nil
	}
	patience := max(f.SlowAfter/2, lostFactor*probeset.WholeTime(*cmp.Or(f.FirstAnswered(), &f.First)))
	parting := Where(f.Sent, func(p evidence.Probe) bool { return p.Kind == evidence.ProbeParting })
	if len(parting) == 0 {
		return nil
	}
	last := slices.MaxFunc(parting, func(a, b evidence.Probe) int { return a.Start.Compare(b.Start) })
	if last.Answered() || last.Pending && probeset.WholeTime(last) < patience {
		return nil
	}
	return &last
}

// ClockSkew is known only within the second that the Date header drops, and the time that the request took.
func (f *Facts) ClockSkew() (skew time.Duration, words string) {
	p := f.First
	if p.Date.IsZero() || !p.FromAPIServer {
		return 0, ""
	}
	answered := probeset.End(p)
	skew = max(p.Date.Sub(answered), 0) + min(p.Date.Add(time.Second).Sub(p.Start), 0)
	switch {
	case skew >= time.Second:
		return skew, "the server's clock is " + text.Span(skew) + " ahead of this machine's"
	case skew <= -time.Second:
		return skew, "the server's clock is " + text.Span(skew) + " behind this machine's"
	default:
		return skew, "the server's clock agrees with this machine's"
	}
}

// findHangs returns the requests that a gateway lost while it passed others like them, as when one of its apiservers is frozen.
func (f *Facts) findHangs() []evidence.Probe {
	// Where every request waits, as in a queue, one that we gave up on a little later has not hung.
	// Nor has one that we gave up on sooner than another cheap request was answered.
	var slowestAnswer time.Duration
	for _, p := range f.Sent {
		if probeset.Has(p.Kind, probeset.FiltersOnly) && p.Answered() {
			slowestAnswer = max(slowestAnswer, p.Elapsed)
		}
	}
	hung := Where(f.Sent, func(p evidence.Probe) bool {
		return p.Pending && p.Elapsed-f.Controls.Usual >= f.HangsAfter() && p.Elapsed > slowestAnswer
	})
	unexplained := slices.ContainsFunc(hung, func(p evidence.Probe) bool {
		return probeset.Has(p.Kind, probeset.FiltersOnly) && p.Kind != evidence.ProbeCachedRead && f.Controls.Overtaken(p)
	})
	if !f.Controls.Gateway || !unexplained || len(hung) < 2 {
		return nil
	}
	return hung
}

// leadWithOpenConnection swaps a first request that got no connection for the further one that got the best answer.
// The bad dial is then one backend's fault among the connections, and what that request met is judged as usual.
func leadWithOpenConnection(sent []evidence.Probe) {
	first, best := &sent[0], &sent[0]
	if first.Dial == nil || probeset.Connected(*first) {
		return
	}
	for i := range sent {
		p := &sent[i]
		better := best == first || p.OK() && !best.OK() || p.Answered() && !best.Answered()
		if p.Kind == evidence.ProbeConnection && p.Path == first.Path && probeset.Connected(*p) && better {
			best = p
		}
	}
	first.Exchange, best.Exchange = best.Exchange, first.Exchange
}
