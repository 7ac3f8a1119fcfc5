package timing

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/probing"
	"github.com/reqpath/kubectl-reqpath/internal/series"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/facts"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Call is one webhook's or plugin's part in an admission stage. Its name is empty if it could not be told.
type Call struct {
	Name   string
	Plugin bool
	// Twice is true for a webhook that was called again after a later one's change.
	Twice bool
	Took  time.Duration
	// Suspects are the webhooks that it may be, the likeliest first, when no metric decides.
	Suspects []string
}

const (
	// Built-in plugins look quotas, limits and namespaces up in etcd when their caches miss.
	pluginReads = 2.5
	// The apiserver holds back creates for this long while their CRD is a few seconds old.
	newCRDPause = 2 * time.Second
)

// near reports a wait within a tenth of a known one.
func near(took, known time.Duration) bool { return (took - known).Abs() < known/10 }

// TimedOut reports a wait that equals a webhook's timeout, and so probably is that timeout.
func TimedOut(w *evidence.Webhook, took time.Duration) bool { return w != nil && near(took, w.Timeout) }

func (l *ledger) attributeDryRun(a *facts.Attempts) {
	left, slowEtcd := a.Took-l.front, l.read >= l.WarnAfter
	readsEtcd := slices.Contains(probing.Stages(a.Kind), stage.Etcd) && (a.OK() || a.Kind == evidence.ProbeStale)
	if readsEtcd {
		left -= l.read
	}
	left = max(left, 0)
	switch {
	case a.Fault.Webhook && a.Failed():
		l.add(Share{Stage: l.StoppedAt(a), Took: left, Basis: finding.FromProbe, Probe: a, Calls: []Call{{Name: a.Fault.Culprit, Took: left}}})
		return
	case a.Failed() && a.Code != http.StatusGatewayTimeout || a.Code == http.StatusForbidden && a.Fault.Stage == stage.Authz:
		return
	case a.Fault.Kind == classify.ServiceAccountMissing:
		// The time is the plugin's own search, which is part of the refusal.
		return
	case l.Measured:
		left = l.measureAdmission(a, left)
		if left < l.WarnAfter {
			return
		}
	}
	switch {
	case slowEtcd && left.Seconds() <= pluginReads*l.read.Seconds():
	case !slowEtcd && a.OK() && readsEtcd && l.SlowTail(l.Reads()).Fit(left) >= max(left/2, l.WarnAfter):
		l.add(Share{stage.Etcd, left, finding.FromMetrics, a, "a dry run reads etcd once, and some reads were as slow", nil})
	case a.Kind == evidence.ProbeCoverage && !a.KnownValid && a.Method == http.MethodPost && near(left, newCRDPause):
	case l.Measured && !a.Pending && !l.metricsMissed(a, left) && (l.Auditing() || l.queueing() || l.delaysEveryWrite(left)):
		l.attributeFilters(a, left)
	case !l.queueing():
		left = l.measureFilters(a, left)
		if !l.Measured || left >= l.WarnAfter {
			l.inferAdmission(a, left)
		}
	}
}

// delaysEveryWrite reports whether writes that meet little or no admission are about as slow.
func (l *ledger) delaysEveryWrite(took time.Duration) bool {
	return slices.ContainsFunc(l.All(evidence.ProbeWhoAmI, evidence.ProbeConflict), func(a *facts.Attempts) bool {
		return a.Answered() && Mostly(a.Took, took)
	})
}

// metricsMissed reports a probe that went to another apiserver than the scrapes did.
func (l *ledger) metricsMissed(a *facts.Attempts, left time.Duration) bool {
	return l.During.Of(evidence.PluginTime).Count() == 0 || slices.ContainsFunc(facts.Phases, func(phase evidence.Phase) bool {
		return slices.ContainsFunc(l.suspects(a, phase, left), func(name string) bool { return l.WebhookCalls(phase, name).Count() == 0 })
	})
}

// inferAdmission splits a dry run's time between the phases by its invalid twin, which stops between them.
func (l *ledger) inferAdmission(a *facts.Attempts, left time.Duration) {
	// A contested apply is a write that is refused before admission, so whatever delays it is not admission.
	contested := l.Find(evidence.ProbeConflict)
	if left >= l.WarnAfter && contested != nil && contested.Answered() && contested.Took >= a.Took-series.Slack(a.Took) {
		const reasoning = "reads are quick, but even a write that never reaches admission is slow, as under an audit policy for writes"
		l.add(Share{stage.Audit, left, finding.Inferred, a, reasoning, nil})
		return
	}
	asSlow := func(sample *facts.Attempts) bool { return Mostly(sample.Took, a.Took) }
	if a.Kind == evidence.ProbeWhoAmI && slices.ContainsFunc(l.With(probing.Sample), asSlow) {
		// A sample shows the same delay, and has a twin to tell its phase.
		return
	}
	mutating, reasoning := left, ""
	switch twin := l.Twin(a); {
	case twin == a:
		reasoning = "this request ends right after mutating admission"
	case twin != nil:
		if !twin.Pending {
			mutating = min(left, max(twin.Took-(a.Took-left), 0))
		}
		reasoning = twin.Timings() + "; that request ends between the two phases of admission"
	case len(l.suspects(a, evidence.Mutating, left)) == 0 && len(l.suspects(a, evidence.Validating, left)) > 0:
		mutating = 0
	}
	addPhase := func(phase evidence.Phase, took time.Duration) {
		c := Call{Took: took, Suspects: l.suspects(a, phase, took)}
		c.Name = cmp.Or(c.Suspects...)
		l.add(Share{facts.StageOf(phase), took, finding.Inferred, a, reasoning, []Call{c}})
	}
	addPhase(evidence.Mutating, mutating)
	if !a.Has(probing.EndsAfterMutation) {
		addPhase(evidence.Validating, left-mutating)
	}
}

// suspects are the matching webhooks that neither a quick probe nor the metrics have cleared.
func (l *ledger) suspects(a *facts.Attempts, phase evidence.Phase, took time.Duration) []string {
	names := slices.DeleteFunc(facts.Matching(a.Probe, phase), func(name string) bool {
		if calls := l.WebhookCalls(phase, name); calls.Count() > 0 && l.SlowTail(calls).Count == 0 && !a.Pending && l.APIServers() <= 1 {
			return true
		}
		return slices.ContainsFunc(l.With(probing.DryRun), func(other *facts.Attempts) bool {
			return other.OK() && !Mostly(other.Took, took) && facts.Meets(other.Probe, phase, name)
		})
	})
	slices.SortStableFunc(names, func(x, y string) int {
		return finding.TrueFirst(TimedOut(l.Webhook(phase, x), took), TimedOut(l.Webhook(phase, y), took))
	})
	return names
}
