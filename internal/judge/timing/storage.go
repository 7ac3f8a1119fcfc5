package timing

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// attributeRead returns the time of one etcd read, which every dry run also pays.
func (l *ledger) attributeRead() time.Duration {
	a, reads := l.Find(evidence.ProbeUncachedRead), l.During.Reads()
	if a == nil || a.Code == http.StatusForbidden {
		// We may not read, so the estimate comes from the timer of all reads.
		if t := l.SlowTail(reads); t.Count >= minRepeats && t.Count > reads.Count()/2 {
			return t.Low
		}
		return 0
	}
	found := Share{
		Stage: stage.Etcd, Took: max(a.Took-l.filterTime, 0), Basis: finding.Inferred, Probe: a,
		Reasoning: "the same read from the watch cache took " + text.Duration(l.filterTime+l.RoundTrip),
	}
	switch {
	case found.Took < l.WarnAfter && reads.Count() > 0:
		found.Took, found.Basis = min(reads.Histogram().Mean(), a.Elapsed), finding.FromMetrics
	case Mostly(slowest(reads), found.Took) && l.SlowTail(reads).Count > 0:
		found.Took, found.Basis = min(found.Took, slowest(reads)), finding.FromMetrics
	case l.queueing() || reads.Count() > 0 && l.inMetrics(a):
		l.attributeFilters(a, found.Took)
		return 0
	case a.Pending && l.Controls.HungBeside(a.Probe) && l.Find(evidence.ProbeReady).ReadEtcd():
		// It may never have passed the filters. /readyz, which waits in no queue, did reach etcd.
		return 0
	}
	l.add(found)
	if a.Affected > 0 {
		// Not every dry run pays for a read that is slow at times.
		return 0
	}
	return found.Took
}

// slowest is an upper bound on any one observation of a timer.
func slowest(timer series.Set) time.Duration {
	h := timer.Histogram()
	sum := time.Duration(h.Sum * float64(time.Second))
	return min(sum, cmp.Or(h.Bound(1), sum))
}

// readAsSlow reports whether a plain read of etcd ever took as long as a dry run's unexplained time, as when one apiserver of several is cut off.
func (l *ledger) readAsSlow(took time.Duration) bool {
	return slices.ContainsFunc(l.slowReads(took/2), l.Controls.Unstalled) && l.Controls.Noise < took/2
}

// slowReads are the plain reads of etcd that took about this long or longer, for whatever reason.
func (l *ledger) slowReads(took time.Duration) []evidence.Probe {
	return facts.Where(l.Sent, func(p evidence.Probe) bool {
		read := p.Kind == evidence.ProbeUncachedRead || p.Kind == evidence.ProbeConnection
		return read && l.Net(p)-l.filterTime >= max(took-series.Slack(took), l.WarnAfter)
	})
}

// attributeReadiness explains a slow /readyz by its checks that call out: KMS and etcd.
func (l *ledger) attributeReadiness() {
	a := l.Find(evidence.ProbeReady)
	if a == nil || !a.Answered() {
		return
	}
	// The KMS check's result is cached, so a repeat cannot confirm it.
	first := l.RepresentedBy(a.Tries[0], a.Tries)
	switch kms := l.SlowTail(l.During.Of(evidence.KMSTime)).Fit(first.Took - l.filterTime); {
	case kms > 0:
		const reasoning = "/readyz waited for the KMS plugin's status"
		l.add(Share{Stage: stage.Encryption, Took: kms, Basis: finding.FromMetrics, Probe: first, Reasoning: reasoning})
	case !l.Measured && l.HasKMS() && first.Took-a.Took >= l.SlowAfter:
		const reasoning = "only the first /readyz is slow, and its KMS check is the one that is cached"
		first.Confirmed = !l.Controls.Noisy() && l.Controls.Unstalled(first.Probe)
		found := Share{Stage: stage.Encryption, Took: first.Took - a.Took, Basis: finding.Inferred, Probe: first, Reasoning: reasoning}
		if len(l.slowReads(l.readTime+found.Took/2)) > 0 {
			found = found.among(probeset.Stages(a.Kind), "/readyz asks the KMS plugin and reads etcd twice, and some reads were as slow")
			found.Once = true
		}
		l.add(found)
	case a.Took-l.filterTime >= l.WarnAfter && l.shares.Of(stage.Etcd).Probe == nil && !l.Find(evidence.ProbeUncachedRead).ReadEtcd():
		const reasoning = "/readyz differs from /version, which is quick, in that it reads etcd"
		found := Share{Stage: stage.Etcd, Took: a.Took - l.filterTime, Basis: finding.Inferred, Probe: a, Reasoning: reasoning}
		if l.HasKMS() {
			found = found.among(probeset.Stages(a.Kind), reasoning+" and asks the KMS plugin")
		}
		l.add(found)
	}
}
