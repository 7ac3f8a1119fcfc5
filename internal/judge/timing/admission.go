package timing

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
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

var readOrAdmission = []stage.ID{stage.Etcd, stage.Mutating, stage.Validating}

// near reports a wait within a tenth of a known one.
func near(took, known time.Duration) bool { return (took - known).Abs() < known/10 }

// TimedOut reports a wait that equals a webhook's timeout, and so probably is that timeout.
func TimedOut(w *evidence.Webhook, took time.Duration) bool { return w != nil && near(took, w.Timeout) }

// An answer of this size is slow by nature: to decode, to validate and to send.
const largeObject = 128 << 10

func (l *ledger) attributeDryRun(a *facts.Attempts) {
	left, slowEtcd := a.Took-l.filterTime, l.readTime >= l.WarnAfter
	readsEtcd := slices.Contains(probeset.Stages(a.Kind), stage.Etcd) && (a.OK() || a.Code == http.StatusConflict)
	if readsEtcd {
		left -= l.readTime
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
	etcd := Share{Stage: stage.Etcd, Took: left, Probe: a, Reasoning: "a dry run reads etcd once, and some reads were as slow"}
	switch {
	case slowEtcd && l.mayBePluginReads(a, left), l.isLarge(a):
	case a.Kind == evidence.ProbeCoverage && !a.KnownValid && a.Method == http.MethodPost && near(left, newCRDPause):
	case !slowEtcd && readsEtcd && l.SlowTail(l.During.Reads()).Fit(left) >= max(left/2, l.WarnAfter):
		etcd.Basis = finding.FromMetrics
		l.add(etcd)
	case l.inMetrics(a) && !l.metricsMissed(a, left), left >= l.WarnAfter && l.delaysEveryWrite(left) && !l.readAsSlow(left):
		// The timers clear admission, or a write that never gets there is as slow.
		l.attributeFilters(a, left)
	case !slowEtcd && left >= l.WarnAfter && (l.readAsSlow(left) || readsEtcd && len(l.slowReads(left)) > 0) && !l.alwaysSlow(a):
		// Plain reads were as slow, so this may be etcd and not admission. inferRead decides how sure that is.
		if readsEtcd {
			l.inferRead(etcd)
		}
	case slowEtcd && l.resemblesPluginReads(a, left):
		unplaced := Share{Took: left, Basis: finding.Inferred, Probe: a, Once: true}
		l.add(unplaced.among(readOrAdmission, "admission plugins may have read the slow etcd too"))
	case !l.queueing():
		left = l.measureFilters(a, left)
		if !l.Measured || left >= l.WarnAfter {
			l.inferAdmission(a, left)
		}
	}
}

// inferRead places a dry run's delay that some plain reads met too. It is etcd's only if etcd has such a share already.
func (l *ledger) inferRead(found Share) {
	found.Basis = finding.Inferred
	chain, _ := l.authorizerChain()
	switch {
	case Mostly(l.shares.Of(stage.Etcd).Took, found.Took):
		l.add(found)
	case Mostly(chain, found.Took):
		// Each apiserver asks a slow authorizer once for each kind of request, so both were slow at times.
	default:
		l.add(found.among(readOrAdmission, found.Reasoning))
	}
}

// mayBePluginReads reports time that the built-in plugins may have spent in a slow etcd. They cache what they read, so a repeat has none.
func (l *ledger) mayBePluginReads(a *facts.Attempts, left time.Duration) bool {
	if probeset.Occasions(a.Tries) > 1 {
		quickest := slices.MinFunc(a.Tries, func(x, y evidence.Probe) int { return cmp.Compare(x.Elapsed, y.Elapsed) })
		if a.Affected == 0 && quickest.Code == a.Code {
			left -= a.Elapsed - quickest.Elapsed
		}
		return left < series.Slack(l.readTime) || l.inMetrics(a) && near(left, l.readTime)
	}
	return left.Seconds() <= pluginReads*l.readTime.Seconds()
}

// resemblesPluginReads reports time that a repeat does not tell from such reads. It may equal one read, a cache may expire,
// behind a gateway each apiserver has caches of its own to fill, and on a noisy path the time of a read is known only roughly.
func (l *ledger) resemblesPluginReads(a *facts.Attempts, left time.Duration) bool {
	if near(left, l.readTime) {
		return true
	}
	seldom := a.Affected > 0 && a.Affected < tries.MinBad
	if seldom || l.Controls.Gateway && !l.alwaysSlow(a) {
		return left.Seconds() <= pluginReads*l.readTime.Seconds()
	}
	return l.Controls.Noisy() && left < l.readTime+l.Controls.Noise
}

// alwaysSlow reports a probe that was slow on too many tries to have met one bad apiserver each time.
func (l *ledger) alwaysSlow(a *facts.Attempts) bool {
	quick := func(p evidence.Probe) bool { return !Mostly(l.Net(p), a.Took) }
	return len(a.Tries) > probeset.ManyOccasions && !slices.ContainsFunc(a.Tries, quick)
}

// isLarge is true for the twin of a large object too, though its own answer is short.
func (l *ledger) isLarge(a *facts.Attempts) bool {
	return slices.ContainsFunc(l.Probed, func(other *facts.Attempts) bool { return other.Subject == a.Subject && other.Bytes >= largeObject })
}

// metricsMissed reports a probe that went to another apiserver than the scrapes did.
func (l *ledger) metricsMissed(a *facts.Attempts, left time.Duration) bool {
	return l.During.Of(evidence.PluginTime).Count() == 0 || slices.ContainsFunc(facts.Phases, func(phase evidence.Phase) bool {
		return slices.ContainsFunc(l.suspects(a, phase, left), func(name string) bool { return l.WebhookCalls(phase, name).Count() == 0 })
	})
}

// suspects are the matching webhooks that neither a quick probe nor the metrics have cleared.
func (l *ledger) suspects(a *facts.Attempts, phase evidence.Phase, took time.Duration) []string {
	names := slices.DeleteFunc(facts.Matching(a.Probe, phase), func(name string) bool {
		if calls := l.WebhookCalls(phase, name); calls.Count() > 0 && l.SlowTail(calls).Count == 0 && !a.Pending && l.AllPaired() {
			return true
		}
		return slices.ContainsFunc(l.With(probeset.DryRun), func(other *facts.Attempts) bool {
			return other.OK() && !Mostly(other.Took, took) && facts.Meets(other.Probe, phase, name)
		})
	})
	slices.SortStableFunc(names, func(x, y string) int {
		return finding.TrueFirst(TimedOut(l.Webhook(phase, x), took), TimedOut(l.Webhook(phase, y), took))
	})
	return names
}
