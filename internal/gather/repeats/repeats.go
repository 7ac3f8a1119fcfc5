// Package repeats plans further tries from the probes so far, so that one stray answer is not blamed.
package repeats

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// tally is how the tries at one probe have fared.
type tally struct {
	tries.Count
	// probe is the latest try.
	probe    sender.Probe
	accepted bool
}

type tallies []tally

func rulesOf(sent []sender.Probe, settings evidence.Settings) tries.Rules {
	return tries.NewRules(sender.Records(sent), settings.WarnAfter, settings.SlowAfter)
}

// tallyAll covers the probes that have a trait, in the order of the table of traits.
func tallyAll(sent []sender.Probe, trait probeset.Trait, rules tries.Rules, threshold time.Duration) (all tallies) {
	byPurpose := map[probeset.Purpose][]sender.Probe{}
	var purposes []probeset.Purpose
	for _, try := range sent {
		if !probeset.Has(try.Kind, trait) {
			continue
		}
		purpose := probeset.PurposeOf(try.Probe)
		if byPurpose[purpose] == nil {
			purposes = append(purposes, purpose)
		}
		byPurpose[purpose] = append(byPurpose[purpose], try)
	}
	for _, purpose := range purposes {
		group := byPurpose[purpose]
		accepted := slices.ContainsFunc(group, sender.Probe.OK)
		all = append(all, tally{rules.Count(sender.Records(group), threshold), group[len(group)-1], accepted})
	}
	slices.SortStableFunc(all, func(a, b tally) int { return probeset.Rank(a.probe.Kind) - probeset.Rank(b.probe.Kind) })
	return all
}

// Only the worst probes are worth a third try and more.
const maxSuspects = 8

// Due lists what must be tried again before it can be blamed, or cleared.
// atTimeout reports a try that took as long as the timeout of a webhook on its way.
func Due(sent []sender.Probe, settings evidence.Settings, timeLeft time.Duration, atTimeout func(sender.Probe) bool) (again []sender.Probe) {
	rules := rulesOf(sent, settings)
	threshold := rules.Baseline() + settings.WarnAfter
	if rules.Baseline() > 0 {
		// Waits in one queue differ, and a probe that waited no longer than some cheap request has nothing of its own to confirm.
		threshold += min(rules.Controls.Noise, settings.SlowAfter)
	}
	all := tallyAll(sent, probeset.Repeated, rules, threshold)
	long := func(t tally) bool { return probeset.LongWait(t.probe.Elapsed, settings.SlowAfter) }
	longWaits := len(slices.DeleteFunc(slices.Clone(all), func(t tally) bool { return !long(t) }))
	slowRead := slices.ContainsFunc(all, func(t tally) bool { return t.probe.Kind == evidence.ProbeUncachedRead && len(t.Quick) == 0 })
	var suspects []sender.Probe
	for _, t := range all {
		// A long wait needs no repeat if an error, a timeout or another one confirms it. Behind a slow etcd it may be several reads.
		confirmed := long(t) && rules.Controls.Unstalled(t.probe.Probe) && (t.TimedOut || atTimeout(t.probe) || longWaits > 1 && !slowRead)
		switch {
		case confirmed || !tries.TimeForAnother(t.probe.Elapsed, timeLeft):
		case rules.Undecided(t.Count):
			again = append(again, t.probe)
		case rules.Unconfirmed(t.Count):
			suspects = append(suspects, t.probe)
		}
	}
	slices.SortStableFunc(suspects, func(a, b sender.Probe) int { return cmp.Compare(b.Elapsed, a.Elapsed) })
	return fewEvictions(append(again, suspects[:min(len(suspects), maxSuspects)]...))
}

// Companions are what the due probes are compared with, sent at the same time: a control, each dry run's
// twin and a read of etcd, and beside a slow read of the filters the one request that flow control exempts.
func Companions(due, sent []sender.Probe) (companions []sender.Probe) {
	if len(due) == 0 {
		return nil
	}
	wanted := func(p sender.Probe) bool {
		return slices.ContainsFunc(due, func(d sender.Probe) bool {
			twin := p.Subject == d.Subject && probeset.Has(p.Kind, probeset.EndsAfterMutation)
			read := p.Kind == evidence.ProbeUncachedRead && probeset.Has(d.Kind, probeset.DryRun)
			return (twin || read) && !probeset.Failed(d.Probe) || p.Kind == evidence.ProbeReady && probeset.Has(d.Kind, probeset.FiltersOnly)
		})
	}
	companions = []sender.Probe{sender.Control()}
	for _, p := range sent {
		listed := func(other sender.Probe) bool { return probeset.PurposeOf(other.Probe) == probeset.PurposeOf(p.Probe) }
		if probeset.Has(p.Kind, probeset.Repeated) && p.Answered() && wanted(p) && !slices.ContainsFunc(slices.Concat(due, companions), listed) {
			companions = append(companions, p)
		}
	}
	return companions
}

// Uncounted lists the dry runs that were over before the metrics began to count. Only those show a webhook that fails open.
func Uncounted(sent []sender.Probe, countsFrom time.Time, hooked func(sender.Probe) bool) (again []sender.Probe) {
	for _, t := range tallyAll(sent, probeset.Sample|probeset.OffPath, tries.Rules{}, 0) {
		if t.probe.Start.Before(countsFrom) && t.Lost() == 0 && probeset.Has(t.probe.Kind, probeset.Repeated) && hooked(t.probe) {
			again = append(again, t.probe)
		}
	}
	return fewEvictions(again)
}

// fewEvictions keeps the repeats of a drain to a burst. Its evictions are many, and mostly fare alike.
func fewEvictions(again []sender.Probe) []sender.Probe {
	evictions := 0
	return slices.DeleteFunc(again, func(p sender.Probe) bool {
		if p.Access.Subresource != "eviction" {
			return false
		}
		evictions++
		return evictions > burst
	})
}
