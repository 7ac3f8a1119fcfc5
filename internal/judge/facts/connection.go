package facts

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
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

// findBounces returns the requests that met an error which does not depend on the request, as when a gateway has a dead backend.
// That error hit several kinds of request, reads among them, and one of them passed at another time.
func (f *Facts) findBounces() []evidence.Probe {
	if !f.Controls.Gateway {
		return nil
	}
	passed := Where(f.Sent, probeset.Served)
	isRead := func(p evidence.Probe) bool { return p.Method == http.MethodGet }
	// A manifest can meet one error thousands of times, and its reach is the same each time.
	type failure struct {
		access  evidence.Access
		code    int
		message string
	}
	ruledOut := map[failure]bool{}
	for _, failed := range Where(f.Sent, lacksBackend) {
		key := failure{failed.Access, failed.Code, failed.Message}
		sameAccess := func(p evidence.Probe) bool { return p.Access == failed.Access }
		sameRequest := func(p evidence.Probe) bool { return sameAccess(p) && (p.Kind == failed.Kind || p.Path == failed.Path) }
		later := func(p evidence.Probe) bool { return p.Start.After(failed.Start) }
		if ruledOut[key] || !slices.ContainsFunc(passed, sameRequest) || !slices.ContainsFunc(passed, later) {
			continue
		}
		bounced := Where(f.Sent, func(p evidence.Probe) bool { return f.bouncedLike(failed, p) })
		if len(bounced) > len(Where(bounced, sameAccess)) && slices.ContainsFunc(bounced, isRead) {
			return bounced
		}
		ruledOut[key] = true
	}
	return nil
}

// probedGroups are the built-in API groups that every run asks.
var probedGroups = []string{"apps", "coordination.k8s.io", "authentication.k8s.io", "authorization.k8s.io", "admissionregistration.k8s.io"}

// lacksBackend reports a 502 or 503 that names no stage, to a request that no aggregated server or kubelet answers.
func lacksBackend(p evidence.Probe) bool {
	if p.Code != http.StatusBadGateway && p.Code != http.StatusServiceUnavailable || !probeset.Failed(p) {
		return false
	}
	fault := probeset.FaultOf(p)
	unplaced := !fault.Webhook && cmp.Or(fault.Stage, stage.Network) == stage.Network
	servedLocally := p.Access.Subresource == "" && (!strings.HasPrefix(p.Path, "/apis/") || slices.Contains(probedGroups, p.Access.Group))
	return unplaced && servedLocally
}

// IsBounce reports an answer like those in Bounced, which says nothing of its request.
func (f *Facts) IsBounce(answer evidence.Exchange) bool {
	return len(f.Bounced) > 0 && f.bouncedLike(f.Bounced[0], evidence.Probe{Exchange: answer})
}

// bouncedLike reports a request that got the same error as another. One that a gateway gave up on has waited for something else.
func (f *Facts) bouncedLike(other, p evidence.Probe) bool {
	return p.Code == other.Code && p.Message == other.Message && f.Net(p) < f.SlowAfter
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
