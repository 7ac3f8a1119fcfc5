package attribution

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// timer finds the apiserver's histogram of a component, for one request.
type timer func(f *facts.Facts, name string, o *observation) reading

// reading is a histogram, and how to read it.
type reading struct {
	series.Set
	// clears is true when the histogram has all of the time that a counted request spent in the component.
	clears bool
	// sinceStart is true for totals, which include the requests from before the first scrape.
	sinceStart bool
	// perRequest is how many such waits a request may have for each one that is timed. 0 means 1.
	perRequest float64
	// summed is true where one request is timed many times, as a list is for each object that it converts.
	summed bool
	// unlikely is true where nothing says that the request passed the component.
	unlikely bool
}

// complete is the reading of a histogram that has an entry for each pass, and so is never empty after one.
func complete(s series.Set) reading { return reading{Set: s, clears: s.Count() > 0} }

func readTimer(f *facts.Facts, _ string, _ *observation) reading { return complete(f.During.Reads()) }
func commitTimer(f *facts.Facts, _ string, _ *observation) reading {
	return complete(f.During.Commits())
}

func listTimer(f *facts.Facts, _ string, _ *observation) reading {
	return complete(f.During.Of(evidence.EtcdTime).Doing("get", "list"))
}

func conversionTimer(f *facts.Facts, crd string, _ *observation) reading {
	return reading{Set: f.During.Of(evidence.ConversionTime).Named(crd), clears: true, summed: true}
}

func decryptionTimer(f *facts.Facts, _ string, _ *observation) reading {
	return reading{Set: f.During.Decryptions(), clears: true, summed: true}
}

func kmsTimer(f *facts.Facts, _ string, o *observation) reading {
	if o.Kind == evidence.ProbeReady {
		return reading{Set: f.During.Of(evidence.KMSTime), clears: true}
	}
	return reading{Set: f.During.Of(evidence.TransformTime), clears: true}
}

// auditTimer has only the first of a request's two or three events, and none where the policy omits that one.
func auditTimer(f *facts.Facts, _ string, _ *observation) reading {
	return reading{Set: f.During.Filter(stage.Audit), perRequest: 2.5}
}

// queueTimer is that of the request's priority level, or of all if that is not known.
func queueTimer(f *facts.Facts, _ string, o *observation) reading {
	waits := f.During.Of(evidence.QueueTime)
	if level := priorityLevel(f, o.Attempts); level != "" {
		waits = waits.Named(level)
	}
	return reading{Set: waits, clears: true}
}

func authnTimer(f *facts.Facts, _ string, o *observation) reading {
	if !o.unrepeatable || o.Kind != evidence.ProbeVersion {
		return complete(f.During.Filter(stage.Authn))
	}
	// A gateway may have given the first request to another apiserver than the scrape.
	sameServer := f.SinceStart != nil && (f.APIServers() <= 1 || !f.Controls.Gateway)
	return reading{Set: f.SinceStart.Filter(stage.Authn), clears: sameServer, sinceStart: true}
}

// From this release every call to an authorization webhook is timed.
const authorizersTimedFrom = 30

func authzTimer(f *facts.Facts, _ string, o *observation) reading {
	if o.Kind == evidence.ProbeAuthorizers {
		// The waits between an authorizer's failed calls are in no timer.
		failed := slices.ContainsFunc(f.Permissions, func(p evidence.Permission) bool { return p.Error != "" })
		return reading{Set: f.During.Of(evidence.AuthorizerTime), clears: f.AtLeast(authorizersTimedFrom) && !failed}
	}
	return complete(f.During.Filter(stage.Authz))
}

func webhookTimer(phase evidence.Phase) timer {
	return func(f *facts.Facts, name string, _ *observation) reading {
		return complete(f.WebhookCalls(phase, name))
	}
}

func unmatchedWebhookTimer(phase evidence.Phase) timer {
	return func(f *facts.Facts, name string, _ *observation) reading {
		return reading{Set: f.WebhookCalls(phase, name), clears: true, unlikely: f.WebhooksKnown(phase)}
	}
}

func pluginTimer(phase evidence.Phase) timer {
	return func(f *facts.Facts, name string, _ *observation) reading { return complete(f.PluginRuns(phase, name)) }
}

// phaseTimer clears admission as a whole once its plugins were timed. Its time is in the timers of the webhooks and plugins.
func phaseTimer(f *facts.Facts, _ string, _ *observation) reading {
	return reading{clears: len(f.Timed(evidence.PluginTime, evidence.Mutating))+len(f.Timed(evidence.PluginTime, evidence.Validating)) > 0}
}

// measurement is what a timer shows of one request.
type measurement struct {
	// The request spent least here for sure, and may have spent up to most.
	least, most time.Duration
	// slow are the timer's entries that could be this request's. It is empty for a timer that shows no delay.
	slow     series.Tail
	unlikely bool
}

// readTimers notes on each leg what its timer shows, and whether that is all.
func (m *model) readTimers() {
	if m.Metrics == nil {
		return
	}
	for _, o := range m.observations {
		counted := m.countedTries(o)
		for _, l := range m.legs[o] {
			if l.timer == nil || o.auxiliary {
				continue
			}
			r := l.timer(m.Facts, l.name, o)
			l.measured = m.measure(l, r, counted)
			// The cheap requests are all alike, so the later ones stand for those from before the first scrape.
			l.timed = r.clears && (counted > 0 || r.sinceStart || m.AllPaired() && o.Has(probeset.FiltersOnly) && !o.Pending)
		}
	}
}

// countedTries is how many of an observation's slow tries the timers are sure to have seen to their end.
func (m *model) countedTries(o *observation) float64 {
	tries := o.Tries
	if o.unrepeatable {
		tries = []evidence.Probe{o.Probe}
	}
	return float64(len(facts.Where(tries, func(p evidence.Probe) bool {
		return !p.Pending && m.Net(p) >= o.took-series.Slack(o.took) && m.Counted(p)
	})))
}

func (m *model) measure(l *leg, r reading, counted float64) measurement {
	h, took := r.Histogram(), l.on.took
	slow := m.entriesNear(h, took, counted)
	isFilter := l.part.IsFilter()
	needed := max(counted, 1)
	if isFilter && !r.sinceStart {
		// Every client passes the filters, so one slow entry is a stray.
		needed = max(counted, 2)
	}
	switch {
	case r.summed:
		each := time.Duration(h.Sum * float64(time.Second) / float64(len(l.on.Tries)))
		if each < m.WarnAfter || !Mostly(each, took) {
			return measurement{}
		}
		return measurement{most: took, slow: series.Tail{Count: h.Count, Low: h.Mean(), High: each}}
	case slow.Count == 0 && (isFilter || r.unlikely || l.Min == 0 && l.callee == 0):
		return measurement{}
	case slow.Count == 0:
		return measurement{least: h.Mean(), most: h.Mean()}
	case slow.Count < needed || slow.Floor > took+series.Slack(took) || isFilter && slow.Low < m.WarnAfter:
		return measurement{}
	}
	each := times(slow.High, cmp.Or(r.perRequest, 1))
	// Calls that other clients gave up on lower a webhook's mean. Those in the request's own bucket bound it then.
	if own := h.From(took); l.callee == webhook && counted > 0 && own.Count >= counted && own.Count < slow.Count && own.Fit(took) > 0 {
		each = max(each, own.High)
	}
	// Requests that we gave up on end early, and lower the mean of a filter that held them.
	gaveUp := func(p evidence.Probe) bool { return p.Pending && p.Elapsed >= slow.Floor }
	if l.varies || isFilter && r.clears && Mostly(slow.Low, took) && slices.ContainsFunc(m.Sent, gaveUp) {
		each = cmp.Or(h.Bound(1), unbounded)
	}
	found := measurement{most: times(each, l.most()), slow: slow, unlikely: r.unlikely}
	if isFilter {
		// Several kinds of fault share the timer of a filter. The requests that were quick tell which it can be.
		found.most = min(found.most, times(l.limit(), l.most()))
	}
	if everyEntry := slow.Count == h.Count; l.callee == 0 && !l.varies || everyEntry && facts.Meets(l.on.Probe, facts.PhaseOfStage(l.stage), l.name) {
		found.least = times(min(slow.Low, l.steady), l.Min)
	}
	return found
}

// entriesNear are those that could be most of a delay, if there are enough, and else all that are noticeable.
// A busy server has many that are just noticeable, and those would dilute the mean.
func (m *model) entriesNear(h series.Histogram, took time.Duration, counted float64) series.Tail {
	for _, from := range []time.Duration{took / 2, m.SlowAfter / 2} {
		if t := h.From(from); took >= m.SlowAfter && t.Count >= max(counted, 1) && t.Fit(took) > 0 {
			return t
		}
	}
	return h.From(min(facts.Noticeable, m.WarnAfter))
}

// measuredSum adds up what the timers show of an observation: the least, and the most.
func (m *model) measuredSum(o *observation) (least, most time.Duration) {
	var low, high sum
	for _, l := range m.measuredLegs(o) {
		low.add(l.component, l.measured.least)
		high.add(l.component, l.measured.most)
	}
	return low.total(), high.total()
}

// measuredLegs has one leg for each timer, though several kinds of fault may share that.
func (m *model) measuredLegs(o *observation) (legs []*leg) {
	for _, l := range m.legs[o] {
		if l.measured.most == 0 {
			continue
		}
		same := -1
		if l.callee == 0 {
			same = slices.IndexFunc(legs, func(other *leg) bool {
				return other.callee == 0 && other.stage == l.stage && other.measured.slow == l.measured.slow && (other.part == probeset.Commit) == (l.part == probeset.Commit)
			})
		}
		if same < 0 {
			legs = append(legs, l)
		} else if l.measured.most > legs[same].measured.most {
			legs[same] = l
		}
	}
	return legs
}
