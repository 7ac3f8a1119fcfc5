package timing

import (
	"net/http"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// attributeRead returns the time of one etcd read, which every dry run also pays.
func (l *ledger) attributeRead() time.Duration {
	a, reads := l.Find(evidence.ProbeUncachedRead), l.Reads()
	if a == nil || a.Code == http.StatusForbidden {
		// Other clients' reads, and our dry runs', must do.
		if t := l.SlowTail(reads); t.Count >= seenTwice && t.Count > reads.Count()/2 {
			return t.Low
		}
		return 0
	}
	found := Share{
		Stage: stage.Etcd, Took: max(a.Took-l.front, 0), Basis: finding.Inferred, Probe: a,
		Reasoning: "the same read from the watch cache took " + text.Duration(l.front+l.RoundTrip),
	}
	switch {
	case found.Took < l.WarnAfter && reads.Count() > 0:
		found.Took, found.Basis = min(reads.Histogram().Mean(), a.Elapsed), finding.FromMetrics
	case l.SlowTail(reads).Count > 0:
		found.Basis = finding.FromMetrics
	case l.queueing() || reads.Count() > 0 && a.Answered():
		l.attributeFilters(a, found.Took)
		return 0
	}
	return l.add(found)
}

// attributeReadiness explains a slow /readyz by its checks that call out: KMS and etcd.
func (l *ledger) attributeReadiness() {
	a := l.Find(evidence.ProbeReady)
	if a == nil || !a.Answered() {
		return
	}
	// The KMS check's result is cached, so a repeat cannot confirm it.
	first := l.SpokenFor(a.Tries[0], a.Tries)
	switch kms := l.SlowTail(l.During.Of(evidence.KMSTime)).Fit(first.Took - l.front); {
	case kms > 0:
		l.add(Share{stage.Encryption, kms, finding.FromMetrics, first, "/readyz waited for the KMS plugin's status", nil})
	case !l.Measured && l.HasKMS() && first.Took-a.Took >= l.SlowAfter:
		const reasoning = "only the first /readyz is slow, and its KMS check is the one that is cached"
		l.add(Share{stage.Encryption, first.Took - a.Took, finding.Inferred, first, reasoning, nil})
	case a.Took-l.front >= l.WarnAfter && l.shares.Of(stage.Etcd).Probe == nil:
		const reasoning = "/readyz differs from /version, which is quick, in that it reads etcd"
		l.add(Share{stage.Etcd, a.Took - l.front, finding.Inferred, a, reasoning, nil})
	}
}

// attributeWrites explains how much longer real writes took than their own dry runs.
func (l *ledger) attributeWrites() {
	if l.queueing() {
		return
	}
	plain := l.quickestWrite("configmaps")
	for _, write := range []Share{plain, l.quickestWrite("secrets")} {
		if write.Probe != nil {
			write.Took -= l.attributeEncryption(write, plain)
			l.attributeCommit(write)
		}
	}
}

func (l *ledger) attributeEncryption(write, plain Share) time.Duration {
	write.Stage = stage.Encryption
	switch {
	case l.Measured:
		write.Basis = finding.FromMetrics
		write.Took = l.SlowTail(l.During.Of(evidence.TransformTime).Doing("to_storage")).Fit(write.Took)
	case plain.Probe == nil:
		return 0
	case len(l.Readiness) > 0 && !l.HasKMS() && write.Took-plain.Took >= l.WarnAfter:
		write.Stage, write.Took = stage.Validating, write.Took-plain.Took
		write.Calls = []Call{{Took: write.Took}}
		write.Reasoning = "only real writes of Secrets are slow and /readyz lists no KMS plugin, which leaves a webhook that skips dry runs"
	default:
		write.Took -= plain.Took
		write.Reasoning = "storing a ConfigMap takes " + text.Duration(plain.Took) + ", and usually only Secrets are encrypted"
	}
	if write.Took <= 0 {
		return 0
	}
	return l.add(write)
}

func (l *ledger) attributeCommit(write Share) {
	left := write.Took
	write.Stage, write.Took = stage.Etcd, left+l.read
	switch {
	case l.Measured && left < l.WarnAfter:
		write.Took, write.Basis = min(l.Commits().Histogram().Mean(), write.Probe.Elapsed), finding.FromMetrics
	case l.SlowTail(l.Commits()).Count > 0:
		write.Basis = finding.FromMetrics
	case l.Measured && !write.Probe.Pending && !Mostly(l.measureAdmission(write.Probe, left), left):
		// A webhook did its slow work only when the write was real.
		return
	}
	l.add(write)
}

// quickestWrite is what the lesser of a canary's create and update took beyond its dry run: each repeats the other.
func (l *ledger) quickestWrite(resource string) (quickest Share) {
	for _, a := range l.All(evidence.ProbeWrite) {
		rehearsal := l.Beside(a, evidence.ProbeRehearsal)
		if rehearsal == nil || a.Access.Resource != resource || a.Failed() {
			continue
		}
		if more := max(a.Took-rehearsal.Took, 0); quickest.Probe == nil || more < quickest.Took && !a.Pending {
			reasoning := "its dry run, which differs only in storing nothing, took " + text.Duration(a.Elapsed-more)
			quickest = Share{Took: more, Basis: finding.Inferred, Probe: a, Reasoning: reasoning}
		}
	}
	return quickest
}
