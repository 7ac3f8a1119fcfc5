package probeset

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Controls is what the cheap requests of a run show about the way to the server.
//
// A control is sent while a probe is overdue. On one connection, answers cannot pass a stall:
// a control that overtakes the probe shows that the probe is waiting inside the server.
type Controls struct {
	// Gateway is true when something other than an apiserver seems to end TLS. It may delay or balance each request by itself.
	Gateway bool
	// Noise is the most by which a cheap request exceeded the quickest of its kind. Delayed are those that did so by --warn-after.
	Noise   time.Duration
	Delayed []evidence.Probe
	// Count is how many cheap requests had a baseline to be compared with.
	Count int
	// Usual is the time of the quickest control.
	Usual time.Duration

	sent                 []evidence.Probe
	warnAfter, slowAfter time.Duration
}

// NewControls reads the probes of a run.
func NewControls(probes []evidence.Probe, warnAfter, slowAfter time.Duration) Controls {
	c := Controls{Gateway: BehindGateway(probes), warnAfter: warnAfter, slowAfter: slowAfter}
	byPurpose := map[Purpose][]evidence.Probe{}
	for _, p := range probes {
		refused := p.Code == http.StatusTooManyRequests || p.Code >= http.StatusInternalServerError
		if Has(p.Kind, FiltersOnly) && p.Dial == nil && (p.Answered() && !refused || p.Pending) {
			byPurpose[PurposeOf(p)] = append(byPurpose[PurposeOf(p)], p)
		}
	}
	for purpose, tries := range byPurpose {
		slices.SortStableFunc(tries, byStart)
		usual := quickestAnswer(tries)
		if purpose.Kind == evidence.ProbeControl {
			c.sent, c.Usual = tries, usual
		}
		// The first try may have filled a cache of the authorizer's.
		for _, p := range tries[1:] {
			if p.Start.Before(End(tries[0])) && !tries[0].Pending {
				continue
			}
			c.Count++
			c.Noise = max(c.Noise, p.Elapsed-usual)
			if p.Elapsed-usual >= warnAfter {
				c.Delayed = append(c.Delayed, p)
			}
		}
	}
	slices.SortFunc(c.Delayed, byStart)
	return c
}

func byStart(a, b evidence.Probe) int {
	return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Elapsed, b.Elapsed))
}

// quickestAnswer is the least time of the answered tries, or the longest wait if none was answered.
func quickestAnswer(tries []evidence.Probe) time.Duration {
	var longest time.Duration
	for _, p := range tries {
		longest = max(longest, p.Elapsed)
	}
	for _, p := range tries {
		if !p.Pending {
			longest = min(longest, p.Elapsed)
		}
	}
	return longest
}

// End is when a request ended.
func End(p evidence.Probe) time.Time { return p.Start.Add(WholeTime(p)) }

// WholeTime includes opening the connection.
func WholeTime(p evidence.Probe) time.Duration {
	if dial := p.Dial; dial != nil {
		return p.Elapsed + dial.DNS + dial.TCP + dial.Proxy + dial.TLS
	}
	return p.Elapsed
}

// BehindGateway looks for the marks of a gateway: an apiserver asks for a client certificate, and names no server software.
// Teleport asks for one too, and is known by its certificate.
func BehindGateway(probes []evidence.Probe) bool {
	return slices.ContainsFunc(probes, func(p evidence.Probe) bool {
		dial := p.Dial
		if dial == nil || dial.StoppedAt != "" {
			return false
		}
		teleport := len(dial.Chain) > 0 && strings.Contains(strings.Join(dial.Chain[0].Names, " "), "teleport")
		return len(dial.ClientCAs) == 0 || p.ServerHeader != "" || teleport
	})
}

// Noisy reports whether equal requests took unequal times, so that one slow try shows nothing.
func (c Controls) Noisy() bool { return c.Noise >= c.warnAfter }

// WithinNoise reports a difference between probes that is too small to trust on this path.
func (c Controls) WithinNoise(took time.Duration) bool {
	return c.Noisy() && took < min(2*c.Noise, c.slowAfter-series.Slack(c.slowAfter))
}

// Controls are sent while something is slow, so they overstate how often the link stalls. One in three is still seldom.
const seldom = 3

// SeldomDelayedBy reports whether at most one control in three was delayed by this much.
func (c Controls) SeldomDelayedBy(took time.Duration) bool {
	delayed := slices.DeleteFunc(slices.Clone(c.Delayed), func(p evidence.Probe) bool { return p.Elapsed-c.Usual < took })
	return len(delayed)*seldom <= c.Count
}

// Overtaken reports whether a control was sent after p, and was answered promptly before it.
func (c Controls) Overtaken(p evidence.Probe) bool {
	return slices.ContainsFunc(c.sent, func(control evidence.Probe) bool {
		return control.Answered() && control.Start.After(p.Start) && End(control).Before(End(p)) && !c.stalled(control, p)
	})
}

// HungBeside reports whether a control that was sent during p waited long too, and none was answered before p ended.
func (c Controls) HungBeside(p evidence.Probe) bool {
	beside := slices.DeleteFunc(slices.Clone(c.sent), func(control evidence.Probe) bool {
		return control.Start.Before(p.Start) || !control.Start.Before(End(p))
	})
	answered := slices.ContainsFunc(beside, func(control evidence.Probe) bool { return control.Answered() && End(control).Before(End(p)) })
	waited := slices.ContainsFunc(beside, func(control evidence.Probe) bool { return control.Elapsed >= c.slowAfter })
	return waited && !answered
}

// stalled reports whether a control was itself delayed enough to explain the probe beside it.
func (c Controls) stalled(control, beside evidence.Probe) bool {
	// Where even answered controls are slow, one that we gave up on might have waited as long as the probe.
	givenUp := control.Pending && control.Elapsed >= c.slowAfter && End(control).Add(c.slowAfter).Before(End(beside))
	if givenUp && slices.ContainsFunc(c.sent, evidence.Probe.Answered) {
		return true
	}
	return control.Elapsed-c.Usual >= max(c.warnAfter, series.Slack(beside.Elapsed))
}

// Unstalled reports whether a slow try was slow inside the server, because the controls beside it show no stall.
func (c Controls) Unstalled(p evidence.Probe) bool {
	metStall := slices.ContainsFunc(c.sent, func(control evidence.Probe) bool {
		return control.Start.Before(End(p)) && End(control).After(p.Start) && c.stalled(control, p)
	})
	return !metStall && (!c.Noisy() || c.Overtaken(p))
}

// Occasions counts tries that overlap as one, since one stall delays them all.
func Occasions(tries []evidence.Probe) (n int) {
	var over time.Time
	for _, p := range slices.SortedFunc(slices.Values(tries), byStart) {
		if !p.Start.Before(over) {
			n++
		}
		if End(p).After(over) {
			over = End(p)
		}
	}
	return n
}

// UnstalledOccasions counts the occasions among the slow tries that no stall explains.
func (c Controls) UnstalledOccasions(slow []evidence.Probe) int {
	return Occasions(slices.DeleteFunc(slices.Clone(slow), func(p evidence.Probe) bool { return !c.Unstalled(p) }))
}

// ManyOccasions is a number of slow occasions in a row that noise is unlikely to explain.
const ManyOccasions = 4

// Overloaded reports that every try at the cached read, or every access review, was slow or throttled.
func Overloaded(probes []evidence.Probe, slowAfter time.Duration) bool {
	allBad := func(kinds ...evidence.ProbeKind) bool {
		bad := false
		for _, p := range probes {
			if slices.Contains(kinds, p.Kind) {
				if bad = p.Elapsed >= slowAfter || Throttled(p.Exchange); !bad {
					break
				}
			}
		}
		return bad
	}
	return allBad(evidence.ProbeCachedRead) || allBad(evidence.ProbeAuthorizers, evidence.ProbePermission)
}

// Connected reports a request that opened a connection of its own, whatever it then met.
func Connected(p evidence.Probe) bool { return p.Dial != nil && p.Dial.StoppedAt == "" }

// AsUncachedRead is a read over another connection to a gateway. That picks an apiserver for each request, so it is one more try.
func AsUncachedRead(p evidence.Probe) (try evidence.Probe, isOne bool) {
	isOne = p.Kind == evidence.ProbeConnection && p.Access.Resource != "" && Connected(p) && (p.FromAPIServer || p.Pending)
	p.Kind, p.Subject = evidence.ProbeUncachedRead, UncachedRead
	return p, isOne
}

// UncachedRead is the subject of that probe.
const UncachedRead = "uncached read"
