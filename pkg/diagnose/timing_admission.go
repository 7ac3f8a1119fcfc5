package diagnose

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// call is one webhook's or plugin's part in an admission stage. Its name is empty if it could not be told.
type call struct {
	name   string
	plugin bool
	// twice is true for a webhook that was called again after a later one's change.
	twice bool
	took  time.Duration
	// suspects are the webhooks that it may be, the likeliest first, when no metric decides.
	suspects []string
}

func (a *attempts) reachesValidation() bool {
	return a.Kind != evidence.ProbeInvalid && a.Kind != evidence.ProbeStale
}

func (v *view) attributeDryRun(a *attempts, front, read time.Duration) {
	left, slowEtcd := a.took-front, read >= v.warnAfter
	if a.Kind != evidence.ProbeInvalid && a.Kind != evidence.ProbeWhoAmI && (a.OK() || a.Kind == evidence.ProbeStale) {
		left -= read
	}
	left = max(left, 0)
	switch {
	case a.fault.Webhook && broke(a.Probe):
		phase, _ := v.phaseOf(a)
		v.add(share{stage: stageOf(phase), took: left, basis: FromProbe, probe: a, calls: []call{{name: a.fault.Culprit, took: left}}})
		return
	case broke(a.Probe) && a.Code != http.StatusGatewayTimeout || a.Code == http.StatusForbidden && a.fault.Stage == stage.Authz:
		return
	case a.fault.Kind == classify.ServiceAccountMissing:
		// The time is the plugin's own search, which is part of the refusal.
		return
	case v.measured:
		if left = v.measureAdmission(a, left); left < v.warnAfter {
			return
		}
	}
	switch {
	case slowEtcd && left <= read*5/2:
		// Built-in plugins look quotas, limits and namespaces up in etcd when their caches miss.
	case !slowEtcd && a.OK() && a.Kind != evidence.ProbeWhoAmI && v.slowTail(v.etcdReads()).fit(left) >= max(left/2, v.warnAfter):
		v.add(share{stage: stage.Etcd, took: left, basis: FromMetrics, probe: a, reasoning: "a dry run reads etcd once, and some reads were as slow"})
	case a.Kind == evidence.ProbeCoverage && !a.KnownValid && a.Method == http.MethodPost && (left-newCRDPause).Abs() < newCRDPause/10:
	case v.measured && !a.Pending && !v.metricsMissed(a, left) && (v.auditing() || v.queueing() || v.delaysEveryWrite(left)):
		v.attributeFilters(a, left)
	case !v.queueing():
		if left = v.measureFilters(a, left); !v.measured || left >= v.warnAfter {
			v.inferAdmission(a, left)
		}
	}
}

func (v *view) auditing() bool { return v.during.of(evidence.AuditEvents).count() > 0 }

// delaysEveryWrite reports whether writes that meet little or no admission are about as slow.
func (v *view) delaysEveryWrite(took time.Duration) bool {
	return slices.ContainsFunc(v.all(evidence.ProbeWhoAmI, evidence.ProbeConflict), func(a *attempts) bool { return a.Answered() && a.took >= took/2 })
}

// The apiserver holds back creates for this long while their CRD is a few seconds old.
const newCRDPause = 2 * time.Second

// metricsMissed reports a probe that went to another apiserver than the scrapes did.
func (v *view) metricsMissed(a *attempts, left time.Duration) bool {
	return v.during.of(evidence.PluginTime).count() == 0 || slices.ContainsFunc(phases, func(phase evidence.Phase) bool {
		return slices.ContainsFunc(v.suspects(a, phase, left), func(name string) bool { return v.webhookCalls(phase, name).count() == 0 })
	})
}

// certainty is how well a histogram tells the time of our own call.
type certainty int

const (
	// uniform: a matching webhook's calls were all quick or all slow, so its mean is ours.
	uniform certainty = iota
	// fitting: the mean of the slow calls fits into the time that is unexplained.
	fitting
	// possible: some slow call would fit, though the prediction or the mean says otherwise.
	possible
)

// measureAdmission gives both phases what their histograms account for, the surest first, and returns the rest.
func (v *view) measureAdmission(a *attempts, left time.Duration) time.Duration {
	calls := map[evidence.Phase][]call{}
	for _, sure := range []certainty{uniform, fitting, possible} {
		if sure == possible {
			left = v.countReinvocations(calls[evidence.Mutating], left)
		}
		for _, family := range []evidence.Family{evidence.WebhookTime, evidence.PluginTime} {
			for _, phase := range phases {
				if phase == evidence.Validating && !a.reachesValidation() {
					continue
				}
				timed := v.during.of(family).in(phase)
				for _, name := range v.slowestFirst(timed) {
					c := call{name: name, plugin: family == evidence.PluginTime}
					before := total(phase, calls[phase])
					if slices.ContainsFunc(calls[phase], func(known call) bool { return known.name == name }) {
						continue
					}
					if c.took = v.callTime(a, timed.named(name), left, sure); c.took > 0 {
						calls[phase] = append(calls[phase], c)
						left -= total(phase, calls[phase]) - before
					}
				}
			}
		}
	}
	for _, phase := range phases {
		if found := calls[phase]; len(found) > 0 {
			slices.SortStableFunc(found, func(a, b call) int { return cmp.Compare(b.took, a.took) })
			v.add(share{stage: stageOf(phase), took: total(phase, found), basis: FromMetrics, probe: a, calls: found})
		}
	}
	return left
}

// countReinvocations doubles the calls that may have run twice, where the unexplained time has room for it.
func (v *view) countReinvocations(calls []call, left time.Duration) time.Duration {
	for i, c := range calls {
		w := v.webhook(evidence.Mutating, c.name)
		if !c.plugin && (w == nil || w.Reinvoked) && c.took >= noticeable && c.took <= left+left/4 {
			calls[i].took, calls[i].twice, left = 2*c.took, true, left-c.took
		}
	}
	return left
}

func (v *view) slowestFirst(timed series) []string {
	names := timed.names()
	slowness := map[string]time.Duration{}
	for _, name := range names {
		slowness[name] = v.slowTail(timed.named(name)).low
	}
	slices.SortStableFunc(names, func(x, y string) int { return cmp.Compare(slowness[y], slowness[x]) })
	return names
}

// callTime is one webhook's or plugin's part of a probe, or 0 if it has none at this certainty.
func (v *view) callTime(a *attempts, timed series, left time.Duration, sure certainty) time.Duration {
	of, t := timed[0].Labels, v.slowTail(timed)
	predicted := of.Family == evidence.WebhookTime && v.webhooksKnown(of.Phase)
	switch {
	case sure == possible:
		if t.count > 0 && t.floor <= left && left >= v.warnAfter {
			return min(left, t.high)
		}
		return 0
	case predicted && !a.meets(of.Phase, of.Name):
		return 0
	case t.count == 0:
		return timed.histogram().mean()
	case sure == uniform && predicted && t.count == timed.count() && t.floor <= a.took:
		// A first call that had to connect can raise the mean past the whole of a later one.
		return cmp.Or(min(t.fit(a.took), a.took), max(left, t.floor))
	case sure == fitting:
		return t.fit(left)
	default:
		return 0
	}
}

// total adds calls up, except validating webhooks, which run at once.
func total(phase evidence.Phase, calls []call) time.Duration {
	var serial, parallel time.Duration
	for _, c := range calls {
		if phase == evidence.Validating && !c.plugin {
			parallel = max(parallel, c.took)
		} else {
			serial += c.took
		}
	}
	return serial + parallel
}
