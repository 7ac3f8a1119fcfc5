package monitor

import (
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Samples and evidence are kept for this many cycles: half an hour at the default interval.
	windowCycles = 60
	// This many runs must agree before a finding begins, gets worse or ends.
	debounce = 2
	// A fault in this many cycles of the window is announced even if they are not consecutive.
	recurring = 3
	// A finding that returns within this many cycles of its end is flapping.
	relapseCycles = 3
	// A steady finding may be missed once in this many cycles. One that has flapped must last this long to be steady again.
	steadyCycles = 20
	// A prior for the rate of an intermittent fault, whose first few samples may be close together by chance.
	priorQuietCycles = 5
	// An intermittent fault ends when its absence is this improbable at its rate, and after no fewer than shortestHold cycles.
	significance, shortestHold = 1e-4, 8
)

// observation is what one cycle showed of a finding.
type observation struct {
	// finding and run are from the last run in which it was reportable.
	finding diagnose.Finding
	run     *evidence.Run
	full    bool
	// These count the cycle's runs in which it was reportable, and in which it was slow or failing.
	reportableRuns, faultRuns int
}

// sample is what a track keeps of an observation.
type sample struct {
	age                       int
	reportableRuns, faultRuns int
	// constant is true when every try was bad.
	constant bool
	// scattered is true when good tries lay between bad ones, which no single outage does.
	scattered bool
	full      bool
}

// track follows one finding over the cycles, with hysteresis.
type track struct {
	// age counts the cycles that could have shown it.
	age     int
	samples []sample

	// announced is nil before the finding begins and after it ends.
	announced *diagnose.Finding
	since     time.Time
	// cumulative is true when only the evidence of many cycles shows the finding.
	cumulative bool
	// scatteredInWindow is true when it began with bad tries that were spread over many cycles.
	scatteredInWindow bool
	// webhook is the culprit as it was last listed, or nil if it is no webhook.
	webhook *evidence.Webhook
	// reconfiguredAt is the age at which that webhook was last given other rules, selectors or backend.
	reconfiguredAt int
	// ends are the ages at which it ended.
	ends     []int
	relapsed bool

	// pending is what the last pendingCycles cycles showed in place of announced.
	pending       diagnose.Finding
	pendingCycles int
	// downgrades counts the announced changes that were not for the worse.
	downgrades int
}

func (t *track) note(s observation) {
	t.samples = append(t.samples, sample{
		age: t.age, reportableRuns: s.reportableRuns, faultRuns: s.faultRuns, full: s.full,
		constant: s.reportableRuns > 0 && !s.finding.Intermittent, scattered: s.finding.Intermittent && scattered(s.run),
	})
}

func (t *track) advance() {
	t.age++
	t.ends = slices.DeleteFunc(t.ends, func(age int) bool { return age <= t.age-windowCycles })
	t.samples = slices.DeleteFunc(t.samples, func(m sample) bool { return m.age <= t.age-windowCycles })
}

// sampleAt is the zero sample for a cycle that showed nothing.
func (t *track) sampleAt(age int) sample {
	if at := slices.IndexFunc(t.samples, func(m sample) bool { return m.age == age }); at >= 0 {
		return t.samples[at]
	}
	return sample{}
}

func (t *track) count(wanted func(sample) bool) (n int) {
	for _, m := range t.samples {
		if wanted(m) {
			n++
		}
	}
	return n
}

// confirms reports whether the finding is to begin. This cycle's observation has been noted already.
func (t *track) confirms(s observation) bool {
	before := t.sampleAt(t.age - 1)
	switch {
	case s.reportableRuns == 0:
		return false
	case s.finding.Hazard:
		return s.reportableRuns+before.reportableRuns >= debounce
	case isFault(s.finding):
		return s.faultRuns+before.faultRuns >= debounce || t.count(func(m sample) bool { return m.faultRuns > 0 }) >= recurring
	default:
		// Brief load causes warnings, so these need two cycles and a full run. Other clients' traffic shows only in light runs.
		return before.reportableRuns > 0 && (s.full || s.finding.Basis == diagnose.FromMetrics)
	}
}

func (t *track) begin(f diagnose.Finding, now time.Time) {
	t.announced, t.since, t.pendingCycles = &f, now, 0
	t.relapsed = len(t.ends)+1 >= recurring || len(t.ends) > 0 && t.age-slices.Max(t.ends) <= relapseCycles
	// One outlier long before must not make a constant fault seem intermittent.
	earlier := func(m sample) bool { return m.age < t.age-1 }
	if t.sampleAt(t.age).constant && t.count(earlier) == 1 {
		t.samples = slices.DeleteFunc(t.samples, earlier)
	}
}

func (t *track) end() { *t = track{age: t.age, ends: append(t.ends, t.age)} }

// differs reports a finding that the announcement does not describe. An intermittent fault can only change for the worse.
func (t *track) differs(f diagnose.Finding) bool {
	other := f.ID != t.announced.ID || f.Status != t.announced.Status || f.Stage != t.announced.Stage
	return reportable(f) && other && (t.steady() || worse(f.Status, t.announced.Status))
}

// changes reports whether f replaces the announcement. Each downgrade doubles the wait for the next,
// so that a delay near a threshold settles on the worse side.
func (t *track) changes(f diagnose.Finding) bool {
	if !t.differs(f) {
		t.pendingCycles = 0
		return false
	}
	if f.ID != t.pending.ID || f.Status != t.pending.Status {
		t.pendingCycles = 0
	}
	t.pending = f
	t.pendingCycles++
	isDowngrade, needed := !worse(f.Status, t.announced.Status), debounce
	if isDowngrade {
		needed = min(debounce<<t.downgrades, windowCycles)
	}
	if t.pendingCycles < needed {
		return false
	}
	if isDowngrade && needed < windowCycles {
		t.downgrades++
	}
	t.announced, t.pendingCycles = &f, 0
	return true
}

// span is the number of cycles from the first sample to the last.
func (t *track) span() int {
	if len(t.samples) == 0 {
		return 0
	}
	return t.samples[len(t.samples)-1].age - t.samples[0].age + 1
}

// quiet is the number of cycles since the last sample.
func (t *track) quiet() int {
	if len(t.samples) == 0 {
		return windowCycles
	}
	return t.age - t.samples[len(t.samples)-1].age
}

// steady reports a finding that shows in nearly every cycle, so that two cycles without it can end it.
func (t *track) steady() bool {
	if t.announced.Hazard {
		return true
	}
	constant := t.count(func(m sample) bool { return m.constant })
	if constant == 0 || t.relapsed && t.span() < steadyCycles {
		return false
	}
	missed := t.span() - constant
	// A fault may begin and end in the middle of a cycle, which then shows it only at times.
	for _, edge := range []sample{t.samples[0], t.samples[len(t.samples)-1]} {
		if !edge.constant {
			missed--
		}
	}
	return missed <= t.span()/steadyCycles
}

// oneOutage reports a finding that came once and did not pause, though some tries before or after it went well.
func (t *track) oneOutage() bool {
	unbroken := len(t.samples) == t.span() && t.count(func(m sample) bool { return m.scattered }) == 0
	return unbroken && !t.scatteredInWindow && !t.relapsed && !t.cumulative && t.count(func(m sample) bool { return m.reportableRuns > 0 }) > 0
}

// noteWebhook takes the culprit's configuration from a run, if that lists it.
func (t *track) noteWebhook(r result) {
	listed := r.webhook(t.announced.Culprit)
	if listed == nil {
		return
	}
	if t.webhook != nil && !sameRouting(*t.webhook, *listed) {
		t.reconfiguredAt = t.age
	}
	t.webhook = listed
}

// sameRouting reports whether two configurations send the same requests to the same backend.
func sameRouting(a, b evidence.Webhook) bool {
	routing := func(w evidence.Webhook) evidence.Webhook {
		return evidence.Webhook{
			Rules: w.Rules, NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, Conditions: w.Conditions,
			FailOpen: w.FailOpen, Service: w.Service, Host: w.Host, Path: w.Path,
		}
	}
	return reflect.DeepEqual(routing(a), routing(b))
}

// hold is how many quiet cycles end the finding.
func (t *track) hold() int {
	// How rare the fault was says nothing of a webhook that has been reconfigured since.
	reconfigured := t.reconfiguredAt > 0 && t.reconfiguredAt >= t.age-t.quiet()
	if t.steady() || t.oneOutage() || reconfigured {
		return debounce
	}
	rate := float64(max(len(t.samples), 1)) / float64(t.span()+priorQuietCycles)
	return min(max(int(math.Ceil(math.Log(significance)/math.Log(1-rate))), shortestHold), windowCycles)
}
