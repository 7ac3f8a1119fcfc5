package compare

import (
	"cmp"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Finding is one culprit's fault in either run, or in both.
type Finding struct {
	// Change is new, changed, same, unseen or gone.
	Change Change `json:"change"`
	// ID, Status and Summary are the latest that there are.
	State
	Stage   diagnose.StageID `json:"stage"`
	Culprit string           `json:"culprit"`
	// Before is set when both runs have the finding.
	Before *State `json:"before,omitempty"`
	// Note says why a run could not see it, or what removed it.
	Note string `json:"note,omitempty"`

	// oneSided is set for a fault that took time or failed where only one run looked.
	oneSided bool
}

// State is a finding as one run put it.
type State struct {
	ID      string          `json:"id"`
	Status  diagnose.Status `json:"status"`
	Summary string          `json:"summary"`
	Ignored bool            `json:"ignored,omitempty"`
}

var findingOrder = []Change{New, Changed, Same, Unseen, Gone}

func stateOf(f diagnose.Finding) State { return State{f.ID, f.Status, f.Summary, f.Ignored} }

func entry(change Change, f diagnose.Finding) Finding {
	return Finding{Change: change, State: stateOf(f), Stage: f.Stage, Culprit: f.Culprit}
}

// configWarning reports a warning that was read from the configuration. It takes no time, and needs no probe to be seen.
func configWarning(f diagnose.Finding) bool {
	return f.Status == diagnose.Warn && f.Basis == diagnose.FromConfig
}

// SubjectOf is equal for findings of two reports that are about the same fault.
func SubjectOf(f diagnose.Finding) finding.Subject {
	return finding.NewSubject(f.ID, f.Stage, f.Culprit, f.Candidates, f.Hazard)
}

// SameFinding is stricter: the same check names the same culprit.
func SameFinding(a, b diagnose.Finding) bool {
	return a.ID == b.ID && a.Stage == b.Stage && a.Culprit == b.Culprit
}

func sameFault(a, b diagnose.Finding) bool { return SameFinding(a, b) || SubjectOf(a) == SubjectOf(b) }

func findings(then, now side) []Finding {
	all := []Finding{}
	earlier, later := slices.Clone(then.report.Findings), slices.Clone(now.report.Findings)
	for _, same := range []func(a, b diagnose.Finding) bool{SameFinding, sameFault} {
		later = slices.DeleteFunc(later, func(f diagnose.Finding) bool {
			at := slices.IndexFunc(earlier, func(was diagnose.Finding) bool { return same(was, f) })
			if at >= 0 {
				all = append(all, inBoth(earlier[at], f, then, now))
				earlier = slices.Delete(earlier, at, at+1)
			}
			return at >= 0
		})
	}
	hiddenBefore, hiddenNow := newBlindSpots(now, then), newBlindSpots(then, now)
	for _, f := range later {
		e := entry(New, f)
		if lacksWebhook(f, now, then) {
			e.Note = "the webhook was added"
		} else if why := hiddenBefore.why(f); why != "" {
			e.Note, e.oneSided = "it may have been there before: the saved run "+why, !configWarning(f)
		}
		all = append(all, e)
	}
	for _, f := range earlier {
		e := entry(Gone, f)
		if lacksWebhook(f, then, now) {
			e.Note = "the webhook was removed"
		} else if why := hiddenNow.why(f); why != "" {
			e.Change, e.Note, e.oneSided = Unseen, "it may still be there: this run "+why, !configWarning(f)
		}
		if e.Change == Gone && !sameCluster(then, now) {
			e.Note = "absent from this cluster, which says nothing of the other"
		}
		all = append(all, e)
	}
	slices.SortStableFunc(all, func(a, b Finding) int {
		return cmp.Compare(slices.Index(findingOrder, a.Change), slices.Index(findingOrder, b.Change))
	})
	return all
}

func inBoth(was, f diagnose.Finding, then, now side) Finding {
	e := entry(Same, f)
	e.Before = new(stateOf(was))
	if was.ID != f.ID || was.Status != f.Status || !configWarning(f) && f.Status != diagnose.Fail && trendOf(f, then, now) != Same {
		e.Change = Changed
	}
	return e
}

// trendOf goes by the time of a finding's webhook where both runs measured that, or else by its stage's.
func trendOf(f diagnose.Finding, then, now side) Change {
	was, w := then.blamedWebhook(f), now.blamedWebhook(f)
	if was != nil && w != nil && was.Seconds != nil && w.Seconds != nil {
		return now.trend(was.Seconds, w.Seconds)
	}
	return now.trend(then.row(f.Stage).Seconds, now.row(f.Stage).Seconds)
}
