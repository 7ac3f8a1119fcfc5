// Package rotation picks the few probes of a light run from those that a full run has planned.
package rotation

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/repeats"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A light run has this many slots beside its fixed probes. Two of them may go to probes that recently failed or were slow.
	slots, suspectSlots = 3, 2
	// A probe that was bad stays a suspect for this many runs: long enough for one failure in twenty to come again.
	suspectRuns = 60
)

// Rotation sends the probes round-robin, a few in each light run. The zero value has none.
type Rotation struct {
	// fixed are sent every time, and rotating ones round-robin. Of both, hooked are those that may meet a webhook.
	fixed, rotating, hooked []sender.Probe
	twins, whoAmI           []sender.Probe
	// suspects maps each to the number of runs for which it stays one.
	suspects map[probeset.Purpose]int
	// These are round-robin cursors.
	nextRotating, nextSuspect, nextHooked int
}

// Plan takes the probes of a full run. The cursors and the suspects are kept.
func (r *Rotation) Plan(sent []sender.Probe, hooked func(sender.Probe) bool) {
	latest := map[probeset.Purpose]sender.Probe{}
	var review []sender.Probe
	for _, p := range sent {
		switch p.Kind {
		case evidence.ProbeCreate, evidence.ProbeUpdate, evidence.ProbeCoverage, evidence.ProbeInvalid, evidence.ProbeStale:
			latest[probeset.PurposeOf(p.Probe)] = p
		case evidence.ProbeWhoAmI:
			r.whoAmI = []sender.Probe{p}
		case evidence.ProbeAuthorizers:
			// An admin is allowed before any webhook is asked, so the review of another user tells more.
			if len(review) == 0 || p.OK() && p.Access.Resource == "subjectaccessreviews" {
				review = []sender.Probe{p}
			}
		}
	}
	r.fixed, r.rotating, r.hooked, r.twins = review, nil, nil, nil
	for _, p := range slices.SortedFunc(maps.Values(latest), bySubject) {
		if probeset.Has(p.Kind, probeset.EndsAfterMutation) {
			r.twins = append(r.twins, p)
			continue
		}
		if probeset.Has(p.Kind, probeset.Sample) {
			r.fixed = append(r.fixed, p)
		} else {
			r.rotating = append(r.rotating, p)
		}
		if hooked(p) {
			r.hooked = append(r.hooked, p)
		}
	}
}

func bySubject(a, b sender.Probe) int {
	return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Kind, b.Kind))
}

// Next returns the probes of one light run. Spare slots go to further tries at the webhooks.
func (r *Rotation) Next() []sender.Probe {
	suspects := slices.DeleteFunc(r.all(), func(p sender.Probe) bool { return r.suspects[probeset.PurposeOf(p.Probe)] == 0 })
	picked := take(suspects, &r.nextSuspect, suspectSlots)
	picked = append(picked, take(r.rotating, &r.nextRotating, min(slots-len(picked), len(r.rotating)))...)
	picked = append(picked, take(r.hooked, &r.nextHooked, slots-len(picked))...)
	return slices.Concat(r.fixed, picked)
}

func (r *Rotation) all() []sender.Probe { return slices.Concat(r.fixed, r.rotating) }

// take returns n probes, round-robin from a cursor that it advances.
func take(from []sender.Probe, cursor *int, n int) (taken []sender.Probe) {
	for ; len(from) > 0 && len(taken) < n; *cursor++ {
		*cursor %= len(from)
		taken = append(taken, from[*cursor])
	}
	return taken
}

// Note makes suspects of the probes that were bad in a run.
func (r *Rotation) Note(sent []sender.Probe, slowAfter time.Duration) {
	suspects := map[probeset.Purpose]int{}
	for purpose, left := range r.suspects {
		if left > 1 {
			suspects[purpose] = left - 1
		}
	}
	for _, p := range sent {
		if bad(p, slowAfter) {
			suspects[probeset.PurposeOf(p.Probe)] = suspectRuns
		}
	}
	r.suspects = suspects
}

func bad(p sender.Probe, slowAfter time.Duration) bool {
	return p.Code != http.StatusTooManyRequests && (probeset.Failed(p.Probe) || p.Elapsed >= slowAfter)
}

// Companions are the baselines for the probes that are repeated. A light run sends none until it repeats one.
func (r *Rotation) Companions(again, sent []sender.Probe) []sender.Probe {
	companions := repeats.Companions(again, slices.Concat(sent, r.twins))
	if slices.ContainsFunc(again, func(p sender.Probe) bool { return p.Kind == evidence.ProbeAuthorizers }) {
		return append(companions, r.whoAmI...)
	}
	return companions
}

// Outdated reports whether a probe no longer fares as it did in the full run: all its tries are now refused or bad.
// A light run may lack the probes to say why.
func (r *Rotation) Outdated(sent []sender.Probe, slowAfter time.Duration) bool {
	return slices.ContainsFunc(r.all(), func(planned sender.Probe) bool {
		var tries, worse int
		for _, p := range sent {
			if probeset.PurposeOf(p.Probe) != probeset.PurposeOf(planned.Probe) {
				continue
			}
			tries++
			stopped := p.Code != planned.Code && !p.OK() && !probeset.Failed(p.Probe) && !p.Pending
			if stopped || bad(p, slowAfter) && !bad(planned, slowAfter) {
				worse++
			}
		}
		return tries > 0 && worse == tries
	})
}
