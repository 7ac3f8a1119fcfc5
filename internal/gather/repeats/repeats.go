// Package repeats plans further tries from the probes so far, so that one stray answer is not blamed.
package repeats

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// tally is how the tries at one probe have fared. A bad try failed, hung or was slow.
type tally struct {
	// probe is the latest try.
	probe     sender.Probe
	good, bad int
	// slow are the bad tries that were answered.
	slow     []evidence.Probe
	accepted bool
	longest  time.Duration
	// timedOut is true when a try failed after a long wait, which needs no repeat.
	timedOut bool
}

type tallies []tally

// tallyAll covers the probes that have a trait, in the order of the table of traits.
func tallyAll(sent []sender.Probe, trait probeset.Trait, threshold, slowAfter time.Duration) (all tallies) {
	roundTrip := probeset.RoundTrip(sender.Records(sent))
	for _, try := range sent {
		if !probeset.Has(try.Kind, trait) {
			continue
		}
		at := slices.IndexFunc(all, func(t tally) bool { return probeset.PurposeOf(t.probe.Probe) == probeset.PurposeOf(try.Probe) })
		if at < 0 {
			at, all = len(all), append(all, tally{})
		}
		t, failed := &all[at], try.Pending || probeset.Failed(try.Probe)
		switch {
		case failed:
			t.bad++
		case try.Elapsed-roundTrip >= threshold && !waitedForServiceAccount(try):
			t.bad++
			t.slow = append(t.slow, try.Probe)
		default:
			t.good++
		}
		t.probe, t.accepted, t.longest = try, t.accepted || try.OK(), max(t.longest, try.Elapsed)
		t.timedOut = t.timedOut || failed && probeset.LongWait(try.Elapsed, slowAfter)
	}
	slices.SortStableFunc(all, func(a, b tally) int { return probeset.Rank(a.probe.Kind) - probeset.Rank(b.probe.Kind) })
	return all
}

// Only the worst probes are worth a third try and more.
const maxSuspects = 8

// Due lists what must be tried again before it can be blamed, or cleared.
func Due(sent []sender.Probe, settings evidence.Settings, timeLeft time.Duration) (again []sender.Probe) {
	controls := probeset.NewControls(sender.Records(sent), settings.WarnAfter, settings.SlowAfter)
	all := tallyAll(sent, probeset.Repeated, settings.WarnAfter, settings.SlowAfter)
	long := func(t tally) bool { return probeset.LongWait(t.probe.Elapsed, settings.SlowAfter) }
	longWaits := len(slices.DeleteFunc(slices.Clone(all), func(t tally) bool { return !long(t) }))
	slowRead := slices.ContainsFunc(all, func(t tally) bool { return t.probe.Kind == evidence.ProbeUncachedRead && t.good == 0 })
	var suspects []sender.Probe
	for _, t := range all {
		// A long wait needs no repeat if an error or another one confirms it. Behind a slow etcd it may be several reads.
		confirmed := long(t) && controls.Unstalled(t.probe.Probe) && (t.timedOut || longWaits > 1 && !slowRead)
		switch {
		case confirmed || !timeForAnother(t.probe.Elapsed, timeLeft):
		case t.bad == 1 && (t.good == 0 || t.good == 1 && (len(t.slow) == 0 || !controls.Noisy())):
			again = append(again, t.probe)
		case t.good == 0 && t.unproven(controls):
			suspects = append(suspects, t.probe)
		}
	}
	slices.SortStableFunc(suspects, func(a, b sender.Probe) int { return cmp.Compare(b.Elapsed, a.Elapsed) })
	return fewEvictions(append(again, suspects[:min(len(suspects), maxSuspects)]...))
}

// unproven reports a probe that has always been slow, but not yet often enough for this path.
func (t tally) unproven(controls probeset.Controls) bool {
	if len(t.slow) < t.bad || len(t.slow) == 0 {
		return false
	}
	needed := 2
	if controls.Gateway {
		// It may delay one request and not the control beside it.
		needed++
	}
	quickest := slices.MinFunc(t.slow, func(a, b evidence.Probe) int { return cmp.Compare(a.Elapsed, b.Elapsed) })
	return controls.UnstalledOccasions(t.slow) < needed && len(t.slow) < probeset.ManyOccasions && !controls.WithinNoise(quickest.Elapsed)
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
	for _, t := range tallyAll(sent, probeset.Sample|probeset.OffPath, time.Hour, time.Hour) {
		if t.probe.Start.Before(countsFrom) && t.bad == 0 && probeset.Has(t.probe.Kind, probeset.Repeated) && hooked(t.probe) {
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

func timeForAnother(took, timeLeft time.Duration) bool { return took+series.Slack(took) < timeLeft }

// The ServiceAccount plugin looks for a second or two before it refuses, every time.
func waitedForServiceAccount(p sender.Probe) bool {
	return probeset.FaultOf(p.Probe).Kind == classify.ServiceAccountMissing
}
