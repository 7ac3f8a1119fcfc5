// Package fight finds the fields that one writer changes and another changes back. It is pure.
package fight

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Revert is a field that one manager has put back after others changed it, once or more.
type Revert struct {
	Path string
	// Setter made the change that was last put back. Either is empty for a write that left no name.
	Setter, Reverter string
	Set, Restored    evidence.FieldValue
	// Rounds has one for each time, oldest first.
	Rounds []Round
}

// Round is one change that was put back.
type Round struct {
	// Revision is the write that put it back.
	Revision *evidence.Revision
	// Delay is how long the change had stood. It is nil unless both writes recorded a time.
	Delay *time.Duration
}

// write is one change of one field.
type write struct {
	*evidence.Revision
	evidence.FieldChange
}

// Reverts has one for each field that was put back, those with the most rounds first.
func Reverts(revisions []evidence.Revision) (reverts []Revert) {
	for _, candidates := range revertsByField(revisions) {
		reverts = append(reverts, likeliestReverter(candidates))
	}
	slices.SortStableFunc(reverts, func(a, b Revert) int {
		return cmp.Or(cmp.Compare(len(b.Rounds), len(a.Rounds)), finding.TrueFirst(!isMetadata(a.Path), !isMetadata(b.Path)))
	})
	return reverts
}

// RevertBy finds a sign that a manager is a program which puts its values back.
func RevertBy(manager string, revisions []evidence.Revision) (Revert, bool) {
	for _, r := range slices.Concat(revertsByField(revisions)...) {
		if r.Reverter == manager && !strings.HasPrefix(r.Path, "status.") && (!isKubectl(manager) || len(r.Rounds) >= r.roundsNeeded()) {
			return r, true
		}
	}
	return Revert{}, false
}

// revertsByField has, for each field that was put back, one for each manager that did so.
func revertsByField(revisions []evidence.Revision) (reverts [][]Revert) {
	byField := map[string][]write{}
	seenFromCreation := false
	for i := range revisions {
		r := &revisions[i]
		if r.Partial || r.AfterGap {
			continue
		}
		if r.Event != evidence.Modified {
			// What happened to an earlier object of the same name is over.
			clear(byField)
			seenFromCreation = true
		}
		for _, c := range r.Changes {
			byField[c.Path] = append(byField[c.Path], write{r, c})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byField)) {
		writes := byField[path]
		if !seenFromCreation {
			writes = withEarlierWrite(writes)
		}
		candidates := revertsOfField(writes)
		if flap, found := flapOfField(writes); found {
			candidates = append(candidates, flap)
		}
		if len(candidates) > 0 {
			reverts = append(reverts, candidates)
		}
	}
	return reverts
}

func isMetadata(path string) bool { return strings.HasPrefix(path, "metadata.") }

// withEarlierWrite adds the write that set the first value seen, if the same two writes come again later.
// The watch cache has no version to compare its oldest with, so a fight's first change is often known only by its owner.
func withEarlierWrite(writes []write) []write {
	first := writes[0]
	for i := 2; i < len(writes); i++ {
		setAgain := writes[i-1].Manager == first.Owner && writes[i-1].To == first.From
		if first.Owner != "" && setAgain && writes[i].Manager == first.Manager && writes[i].To == first.To {
			earlier := write{&evidence.Revision{Manager: first.Owner, TimeBound: evidence.Latest}, evidence.FieldChange{From: first.To, To: first.From}}
			return append([]write{earlier}, writes...)
		}
	}
	return writes
}

// revertsOfField has one for each manager that put the field back, in the order of their first rounds.
func revertsOfField(writes []write) (reverts []Revert) {
	for i, w := range writes {
		if !restores(w, writes[:i]) {
			continue
		}
		at := slices.IndexFunc(reverts, func(r Revert) bool { return r.Reverter == w.Manager })
		if at < 0 {
			at, reverts = len(reverts), append(reverts, Revert{Path: w.Path, Reverter: w.Manager})
		}
		reverts[at].addRound(writes[i-1], w)
	}
	return reverts
}

func (r *Revert) addRound(undone, undoing write) {
	round := Round{Revision: undoing.Revision}
	if undone.TimeBound == "" && undoing.TimeBound == "" {
		round.Delay = new(max(undoing.Time.Sub(undone.Time), 0))
	}
	r.Setter, r.Set, r.Restored, r.Rounds = undone.Manager, undoing.From, undoing.To, append(r.Rounds, round)
}

// flapOfField finds two writers that share a name, or have none. Only their pace tells them from one that goes up and down.
func flapOfField(writes []write) (flap Revert, found bool) {
	last := writes[len(writes)-1]
	// The controller manager scales up and down as fast as it is told to.
	if isKubectl(last.Manager) || last.Manager == "kube-controller-manager" || strings.HasPrefix(last.Path, "status.") {
		return Revert{}, false
	}
	flap = Revert{Path: last.Path, Reverter: last.Manager}
	for i := 1; i < len(writes); i++ {
		undone, w := writes[i-1], writes[i]
		if undone.Manager == last.Manager && w.Manager == last.Manager && w.To == undone.From && w.To == last.To {
			flap.addRound(undone, w)
		}
	}
	if len(flap.Rounds) < flapRounds || last.TimeBound == evidence.Earliest && len(flap.Rounds) < untimedFlapRounds {
		return Revert{}, false
	}
	return flap, flap.Last().Time.Sub(flap.Rounds[len(flap.Rounds)-flapRounds].Revision.Time) <= flapTime
}

// A field flaps if it goes so many rounds in this time. Where the writes recorded no time, it takes more.
const flapRounds, flapTime, untimedFlapRounds = 6, 6 * time.Second, 10

// restores reports whether a write sets a value that others have replaced since its own manager last wrote.
func restores(w write, earlier []write) bool {
	for _, other := range slices.Backward(earlier) {
		if other.Manager == w.Manager {
			return false
		}
		if other.From.ID == w.To.ID {
			return true
		}
	}
	return false
}

// likeliestReverter chooses a side where each undoes the other: a program before a person, then the quicker, then the first.
func likeliestReverter(candidates []Revert) Revert {
	most := 0
	for _, r := range candidates {
		most = max(most, len(r.Rounds))
	}
	candidates = slices.DeleteFunc(candidates, func(r Revert) bool { return len(r.Rounds) < most-1 })
	return slices.MinFunc(candidates, func(a, b Revert) int {
		order := finding.TrueFirst(!isKubectl(a.Reverter), !isKubectl(b.Reverter))
		delayA, delayB := a.usualDelay(), b.usualDelay()
		// Times are to the second, so a second's difference is none.
		if order == 0 && delayA != nil && delayB != nil && (*delayA-*delayB).Abs() > time.Second {
			return cmp.Compare(*delayA, *delayB)
		}
		return order
	})
}

func isKubectl(manager string) bool { return strings.HasPrefix(manager, "kubectl") }

// usualDelay is the median, or nil if no round has one.
func (r Revert) usualDelay() *time.Duration {
	var delays []time.Duration
	for _, round := range r.Rounds {
		if round.Delay != nil {
			delays = append(delays, *round.Delay)
		}
	}
	if len(delays) == 0 {
		return nil
	}
	slices.Sort(delays)
	return &delays[len(delays)/2]
}

// Last is the write that last put the field back.
func (r Revert) Last() *evidence.Revision { return r.Rounds[len(r.Rounds)-1].Revision }

const (
	// Rounds count for an hour. A fight is over after a quarter of that, which is longer than Argo CD and Flux usually wait.
	roundsCountFor, overAfter = time.Hour, 15 * time.Minute
	// Two programs that have gone this many rounds are done once they pause for as many more, and for shortestPause.
	manyRounds, shortestPause = 10, 10 * time.Second
)

// roundsNeeded is higher where going back and forth is often innocent.
func (r Revert) roundsNeeded() int {
	switch {
	case strings.HasPrefix(r.Path, "status."):
		// A Node that loses contact has its conditions changed by two managers in turn.
		return 5
	case r.Setter == "" || r.Reverter == "" || isKubectl(r.Setter) && isKubectl(r.Reverter):
		// These may be one writer.
		return 3
	default:
		return 2
	}
}

// goesOn reports whether the field is being fought over at a time.
func (r Revert) goesOn(now time.Time) bool {
	// A write with only an earliest time may have been a moment ago.
	age := func(write *evidence.Revision) time.Duration {
		if write.TimeBound == evidence.Earliest {
			return 0
		}
		return now.Sub(write.Time)
	}
	recent := slices.DeleteFunc(slices.Clone(r.Rounds), func(round Round) bool { return age(round.Revision) > roundsCountFor })
	ownStatus := strings.HasPrefix(r.Path, "status.") && (r.Setter == "" || r.Reverter == "")
	if ownStatus || len(recent) < r.roundsNeeded() {
		return false
	}
	pause := overAfter
	if r.Setter == r.Reverter {
		pause = shortestPause
	} else if len(recent) >= manyRounds && !isKubectl(r.Setter) {
		lastRounds := r.Last().Time.Sub(recent[len(recent)-manyRounds].Revision.Time)
		pause = min(max(lastRounds, shortestPause), overAfter)
	}
	return age(r.Last()) <= pause
}

// Ongoing lists the fields that are being fought over at a time, by the server's clock.
func Ongoing(revisions []evidence.Revision, now time.Time) []Revert {
	return slices.DeleteFunc(Reverts(revisions), func(r Revert) bool { return !r.goesOn(now) })
}
