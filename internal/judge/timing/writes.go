package timing

import (
	"net/http"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// attributeRehearsals explains the dry runs that precede real writes. An equally slow real write confirms one, unless storing
// is slow too: the dry run's read may then have waited behind a commit, or for the KMS plugin.
func (l *ledger) attributeRehearsals() {
	storingIsSlow := max(l.quickestWrite("configmaps").Took, l.quickestWrite("secrets").Took) >= l.WarnAfter
	for _, rehearsal := range l.All(evidence.ProbeRehearsal) {
		switch write := l.Beside(rehearsal, evidence.ProbeWrite); {
		case write == nil || !Mostly(write.Took, rehearsal.Took):
		case storingIsSlow:
			l.measureAdmission(rehearsal, rehearsal.Took)
		default:
			l.attributeDryRun(rehearsal)
		}
	}
}

// attributeWrites explains how much longer real writes took than the same requests when they stored nothing.
func (l *ledger) attributeWrites() {
	if l.queueing() {
		return
	}
	plain := l.unlessAdmissionMayExplain(l.quickestWrite("configmaps"), stage.Etcd)
	secret := l.unlessAdmissionMayExplain(l.quickestWrite("secrets"), stage.Encryption, stage.Etcd)
	for _, write := range []Share{plain, secret} {
		if write.Probe != nil {
			write.Took -= l.attributeEncryption(write, plain)
			l.attributeCommit(write)
		}
	}
	l.attributeCreates()
}

// unlessAdmissionMayExplain returns a write whose time is storage's. Admission that is slow only at times may have
// delayed the real writes and not their dry runs: the time is then left unattributed, and none is returned.
func (l *ledger) unlessAdmissionMayExplain(write Share, storage ...stage.ID) Share {
	if write.Probe == nil || write.Took < l.WarnAfter || l.inMetrics(write.Probe) {
		return write
	}
	admission := l.shares.Longest(func(s Share) bool {
		return s.pointsAtAdmission() && s.Probe.Affected > 0 && s.Probe.Access.Resource == write.Probe.Access.Resource
	})
	if !Mostly(admission.Took, write.Took) {
		return write
	}
	stages := text.Distinct(append(admission.candidates(), storage...))
	l.add(write.among(stages, "a dry run, which stores nothing, was about as slow at times"))
	return Share{}
}

func (l *ledger) attributeEncryption(write, plain Share) time.Duration {
	write.Stage = stage.Encryption
	noKMS := len(l.Readiness) > 0 && !l.HasKMS()
	switch {
	case l.inMetrics(write.Probe) || l.Measured && l.SlowTail(l.During.Encryptions()).Count > 0:
		write.Basis, write.Took = finding.FromMetrics, l.SlowTail(l.During.Encryptions()).Fit(write.Took)
	case plain.Probe == nil && (noKMS || write.Took < l.WarnAfter):
		return 0
	case plain.Probe == nil:
		write = write.among([]stage.ID{stage.Etcd, stage.Encryption}, "no write of a ConfigMap tells a commit from encryption")
	case noKMS && write.Took-plain.Took >= l.WarnAfter:
		write.Took -= plain.Took
		const reasoning = "only real writes of Secrets are slow and /readyz lists no KMS plugin, which leaves a webhook that skips dry runs"
		write = write.among([]stage.ID{stage.Validating, stage.Mutating}, reasoning)
	case write.Took-plain.Took >= l.WarnAfter && Mostly(l.longestWrite("configmaps")-plain.Took, write.Took-plain.Took):
		write.Took -= plain.Took
		write = write.among([]stage.ID{stage.Etcd, stage.Encryption}, "a real write of a ConfigMap was as slow")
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
	left, commits := write.Took, l.During.Commits()
	write.Stage = stage.Etcd
	switch {
	case l.Measured && left < l.WarnAfter:
		write.Took, write.Basis = min(commits.Histogram().Mean(), write.Probe.Elapsed), finding.FromMetrics
	case l.SlowTail(commits).Count > 0 && Mostly(slowest(commits), left):
		write.Took, write.Basis = min(left+l.readTime, slowest(commits)), finding.FromMetrics
	case l.inMetrics(write.Probe):
		// A webhook may do its slow work only when the write is real.
		l.attributeFilters(write.Probe, l.measureAdmission(write.Probe, left))
		return
	case left >= l.WarnAfter && l.unchanged(write.Probe) == nil && write.Probe.Pending:
		write = write.among([]stage.ID{stage.Etcd, stage.Validating, stage.Mutating}, write.Reasoning+"; a webhook may skip dry runs")
	default:
		write.Took += l.readTime
	}
	l.add(write)
}

// unchanged is the real update of a canary that passed admission and was not committed, or nil.
func (l *ledger) unchanged(write *facts.Attempts) *facts.Attempts {
	for _, a := range l.All(evidence.ProbeUnchanged) {
		if a.Access.Resource == write.Access.Resource && a.OK() {
			return a
		}
	}
	return nil
}

// beyondRehearsal is what a real write took beyond the same request when it stored nothing.
func (l *ledger) beyondRehearsal(a *facts.Attempts) (Share, bool) {
	rehearsal := l.Beside(a, evidence.ProbeRehearsal)
	if rehearsal == nil || a.Failed() {
		return Share{}, false
	}
	without, what := rehearsal.Took, "its dry run, which differs only in storing nothing, took "
	for _, other := range l.All(evidence.ProbeRehearsal) {
		// Only an update reads the stored object, which may wait for what slows its write.
		if a.Method == http.MethodPatch && other.Access.Resource == a.Access.Resource && other.OK() {
			without = min(without, other.Took)
		}
	}
	if unchanged := l.unchanged(a); unchanged != nil {
		if a.Method == http.MethodPatch || unchanged.Took > without {
			without, what = unchanged.Took, "a real update that changes nothing, and so is not committed, took "
		}
	}
	return Share{Took: max(a.Took-without, 0), Basis: finding.Inferred, Probe: a, Reasoning: what + text.Duration(without+l.RoundTrip)}, true
}

// quickestWrite is the lesser of a canary's create and update: each repeats the other.
func (l *ledger) quickestWrite(resource string) (quickest Share) {
	var tries []evidence.Probe
	for _, a := range l.All(evidence.ProbeWrite) {
		write, ok := l.beyondRehearsal(a)
		if !ok || a.Access.Resource != resource {
			continue
		}
		tries = append(tries, a.Tries...)
		if quickest.Probe == nil || write.Took < quickest.Took && !a.Pending {
			quickest = write
		}
	}
	if quickest.Probe != nil {
		quickest.Probe = l.RepresentedBy(quickest.Probe.Probe, tries)
	}
	return quickest
}

// longestWrite is the greater of the two, with nothing taken off but the filters.
func (l *ledger) longestWrite(resource string) (longest time.Duration) {
	for _, a := range l.All(evidence.ProbeWrite) {
		if a.Access.Resource == resource {
			longest = max(longest, a.Took-l.filterTime)
		}
	}
	return longest
}

// attributeCreates and attributeDeletes look at the writes that nothing repeats. A webhook may see only one verb.
func (l *ledger) attributeCreates() {
	for _, a := range l.All(evidence.ProbeWrite) {
		if write, ok := l.beyondRehearsal(a); ok && a.Method == http.MethodPost {
			l.attributeVerb(a, write.Took-l.quickestWrite(a.Access.Resource).Took)
		}
	}
}

func (l *ledger) attributeDeletes() {
	for _, a := range l.All(evidence.ProbeCleanup) {
		if update := l.quickestWrite(a.Access.Resource); update.Probe != nil && !a.Failed() && !l.queueing() {
			// A delete reads etcd twice where an update reads it once, and is a new question for the authorizer.
			chain, _ := l.authorizerChain()
			l.attributeVerb(a, a.Took-update.Probe.Took-2*l.readTime-chain)
		}
	}
}

func (l *ledger) attributeVerb(a *facts.Attempts, left time.Duration) {
	switch {
	case left < l.WarnAfter:
	case l.inMetrics(a):
		l.measureAdmission(a, left)
	case left >= l.SlowAfter && !l.Controls.Noisy() && l.shares.Longest(func(s Share) bool { return len(s.Calls) == 0 }).Took < l.WarnAfter:
		found := Share{Took: left, Basis: finding.Inferred, Probe: a, Once: l.Controls.Gateway}
		l.add(found.among([]stage.ID{stage.Validating, stage.Mutating, stage.Etcd}, "the canary's other writes were quicker"))
	}
}
