package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/probing"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// view is the evidence, and what every check would otherwise derive from it again.
type view struct {
	*evidence.Run
	warnAfter, slowAfter time.Duration

	// first is the run's first request; reached is whether an apiserver accepted any.
	first   evidence.Probe
	reached bool
	// lost is the request that found the server gone before the run's end, if one did.
	lost *evidence.Probe
	// now is the server's clock where it told it.
	now       time.Time
	roundTrip time.Duration
	probes    []*attempts

	// during is what the apiserver counted in the run, window included; measured is whether that is known.
	during, history series
	measured        bool

	shares  []share
	objects []*object
}

func newView(run *evidence.Run) *view {
	run = probing.Upgrade(run)
	v := &view{
		Run: run, now: run.Started,
		warnAfter: cmp.Or(run.Settings.WarnAfter, evidence.DefaultWarnAfter),
		slowAfter: cmp.Or(run.Settings.SlowAfter, evidence.DefaultSlowAfter),
	}
	if len(run.Probes) > 0 {
		v.first = run.Probes[0]
		v.now = cmp.Or(v.first.Date, v.now)
	}
	if m := run.Metrics; m != nil {
		v.history = m.History
		for _, interval := range []*evidence.Interval{m.Probing, m.Window} {
			if interval != nil {
				v.during, v.measured = append(v.during, interval.Series...), true
			}
		}
	}
	v.reached = run.Version != "" || slices.ContainsFunc(run.Probes, func(p evidence.Probe) bool { return p.FlowSchemaUID != "" })
	v.roundTrip = v.measureRoundTrip()
	v.adoptObjects()
	v.lost = v.findLoss()
	v.groupAttempts()
	v.attributeTime()
	v.judgeObjects()
	return v
}

// measureRoundTrip takes the lesser of the TLS handshake and the fastest
// request. A TCP connect reaches only the nearest relay.
func (v *view) measureRoundTrip() time.Duration {
	var bounds []time.Duration
	for _, p := range v.Probes {
		if p.Code != 0 && p.FirstByte > 0 {
			bounds = append(bounds, p.FirstByte)
		}
	}
	for _, dial := range v.dials() {
		if dial.TLSVersion != "" {
			bounds = append(bounds, dial.TLS/handshakeTrips(dial))
		}
	}
	return least(bounds)
}

func handshakeTrips(dial evidence.Dial) time.Duration {
	if dial.TLSVersion == "TLS 1.3" {
		return 1
	}
	return 2
}

// dials are the connections that were opened.
func (v *view) dials() (dials []evidence.Dial) {
	for _, p := range v.Probes {
		if p.Dial != nil && p.Dial.StoppedAt == "" {
			dials = append(dials, *p.Dial)
		}
	}
	return dials
}

// quickest is the least that any connection spent in one phase: a repeat, in effect.
func (v *view) quickest(phase func(evidence.Dial) time.Duration) time.Duration {
	var spent []time.Duration
	for _, dial := range v.dials() {
		spent = append(spent, phase(dial))
	}
	return least(spent)
}

func least(durations []time.Duration) time.Duration {
	if len(durations) == 0 {
		return 0
	}
	return slices.Min(durations)
}

// net is a probe's time without the network's.
func (v *view) net(p evidence.Probe) time.Duration { return max(p.Elapsed-v.roundTrip, 0) }

// grade judges a stage's time.
func (v *view) grade(took time.Duration) Status {
	switch {
	case took >= v.slowAfter:
		return Slow
	case took >= v.warnAfter:
		return Warn
	default:
		return OK
	}
}

// lookup is the last read of a resource or path, or nil.
func (v *view) lookup(subject string) *evidence.Probe {
	for i, p := range slices.Backward(v.Probes) {
		if p.Subject == subject && (p.Kind == evidence.ProbeLookup || p.Kind == evidence.ProbeScrape) {
			return &v.Probes[i]
		}
	}
	return nil
}

// read reports whether a lookup succeeded, so that an empty result means none.
func (v *view) read(subject string) bool {
	p := v.lookup(subject)
	return p != nil && p.OK()
}

func (v *view) webhooksKnown(phase evidence.Phase) bool {
	return v.read(string(phase) + "webhookconfigurations")
}

// webhook finds a webhook by name. Among namesakes it prefers the one whose address an error gives.
func (v *view) webhook(phase evidence.Phase, name string) (found *evidence.Webhook) {
	for i, w := range v.Webhooks {
		if w.Phase == phase && w.Name == name && (found == nil || v.addressedByError(w)) {
			found = &v.Webhooks[i]
		}
	}
	return found
}

func (v *view) addressedByError(w evidence.Webhook) bool {
	host := w.Host
	if s := w.Service; s != nil {
		host = fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, s.Port)
	}
	address := "//" + host + cmp.Or(w.Path, "/") + "?"
	return slices.ContainsFunc(v.Probes, func(p evidence.Probe) bool {
		return strings.Contains(p.Message, w.Name) && strings.Contains(p.Message, address)
	})
}

var phases = []evidence.Phase{evidence.Mutating, evidence.Validating}

func stageOf(phase evidence.Phase) stage.ID {
	if phase == evidence.Mutating {
		return stage.Mutating
	}
	return stage.Validating
}

func (v *view) failingCheck(matches func(name string) bool) (evidence.ReadyCheck, bool) {
	for _, check := range v.Readiness {
		if check.Failed && matches(check.Name) {
			return check, true
		}
	}
	return evidence.ReadyCheck{}, false
}

func one(f Finding) []Finding { return []Finding{f} }
