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
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// inferAdmission splits a dry run's time between the phases by its invalid twin, which stops between them.
func (l *ledger) inferAdmission(a *facts.Attempts, left time.Duration) {
	asSlow := func(sample *facts.Attempts) bool { return Mostly(sample.Took, a.Took) }
	if a.Kind == evidence.ProbeWhoAmI && slices.ContainsFunc(l.With(probeset.Sample), asSlow) {
		// A sample shows the same delay, and has a twin to tell its phase.
		return
	}
	found := Share{Took: left, Basis: finding.Inferred, Probe: a}
	mutating, known := l.mutatingPart(a, left)
	if twin := l.Twin(a); twin == a {
		found.Reasoning = "this request ends right after mutating admission"
	} else if twin != nil {
		found.Reasoning = twin.Timings() + "; that request ends between the two phases of admission"
	}
	if !known {
		l.add(found.among([]stage.ID{stage.Mutating, stage.Validating}, cmp.Or(found.Reasoning, "only this kind of write is slow")))
		return
	}
	addPhase := func(phase evidence.Phase, took time.Duration) {
		c := Call{Took: took, Suspects: l.suspects(a, phase, took)}
		c.Name = cmp.Or(c.Suspects...)
		found.Stage, found.Took, found.Calls = facts.StageOf(phase), took, []Call{c}
		l.add(found)
	}
	addPhase(evidence.Mutating, mutating)
	if !a.Has(probeset.EndsAfterMutation) {
		addPhase(evidence.Validating, min(left-mutating, l.beyondTwin(a)))
	}
}

// beyondTwin is a lower bound on how much longer a dry run takes than its twin.
// On a noisy path, two pairs that were sent side by side must show it.
func (l *ledger) beyondTwin(a *facts.Attempts) time.Duration {
	twin := l.Twin(a)
	if twin == nil || !l.Controls.Noisy() || a.Pending {
		return a.Took
	}
	var differences []time.Duration
	for _, try := range a.Tries {
		at := slices.IndexFunc(twin.Tries, func(p evidence.Probe) bool { return p.Start.Sub(try.Start).Abs() < l.WarnAfter })
		if at >= 0 {
			differences = append(differences, try.Elapsed-twin.Tries[at].Elapsed)
		}
	}
	if len(differences) < minRepeats {
		return max(a.Took-twin.Took, 0)
	}
	slices.Sort(differences)
	return max(differences[len(differences)-minRepeats], 0)
}

// mutatingPart is how much of a dry run's time in admission comes before validation.
func (l *ledger) mutatingPart(a *facts.Attempts, left time.Duration) (took time.Duration, known bool) {
	twin := l.Twin(a)
	if twin == nil {
		return l.mutatingPartBySuspects(a, left)
	}
	if twin == a || twin.Pending {
		return left, true
	}
	before := l.filterTime
	if twin.Code == http.StatusConflict {
		before += l.readTime
	}
	took = min(left, max(l.confirmedTime(twin)-before, 0))
	quick := func(p evidence.Probe) bool { return p.Answered() && !Mostly(l.Net(p)-before, took) }
	if min(took, l.readTime) >= l.WarnAfter && slices.ContainsFunc(twin.Tries, quick) {
		// The twin's slow tries may be those in which a plugin's cache had expired, so that it read the slow etcd.
		return took, false
	}
	if Mostly(took, left) || left < l.WarnAfter {
		return took, true
	}
	// A webhook that is slow only at times may have let most of the twin's tries through quickly.
	slow := facts.Where(twin.Tries, func(p evidence.Probe) bool { return Mostly(l.Net(p)-before-l.readTime, left) })
	if l.Controls.UnstalledOccasions(slow) > 1 {
		return left, true
	}
	// One slow try of the twin may be a stall, but it leaves the phase in doubt.
	asSlow := slices.ContainsFunc(slow, func(p evidence.Probe) bool { return l.Net(p)-before >= left-series.Slack(left) })
	return took, !asSlow && l.twinWasQuick(a, twin, slow, left)
}

// mutatingPartBySuspects serves a dry run with no twin. Its phase is known only if the other phase has no webhook that could be slow.
func (l *ledger) mutatingPartBySuspects(a *facts.Attempts, left time.Duration) (took time.Duration, known bool) {
	mutators, validators := l.suspects(a, evidence.Mutating, left), l.suspects(a, evidence.Validating, left)
	if len(mutators) == 0 && len(validators) > 0 {
		return 0, true
	}
	return left, len(mutators) > 0 && len(validators) == 0 || left < l.WarnAfter
}

// twinWasQuick reports whether a twin was quick on enough tries to clear mutating admission, even of an intermittent delay.
// slow holds its slow tries.
func (l *ledger) twinWasQuick(a, twin *facts.Attempts, slow []evidence.Probe, left time.Duration) bool {
	delayed := func(p evidence.Probe) bool { return Mostly(l.Net(p)-l.filterTime-l.readTime, left) }
	otherTwinSlow := slices.ContainsFunc(l.With(probeset.EndsAfterMutation), func(other *facts.Attempts) bool {
		met := delayed(other.Probe) || l.Controls.UnstalledOccasions(facts.Where(other.Tries, delayed)) > 0
		return other != twin && other.Access.Resource == a.Access.Resource && met
	})
	escaped := slices.ContainsFunc(a.Tries, func(p evidence.Probe) bool { return p.OK() && !delayed(p) })
	switch {
	case otherTwinSlow:
		return false
	case a.Affected > 0 || escaped:
		return len(slow) == 0 && len(twin.Tries) >= probeset.ManyOccasions
	default:
		return l.Controls.UnstalledOccasions(slow) == 0 && len(slow) < len(twin.Tries)
	}
}
