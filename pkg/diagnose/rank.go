package diagnose

import (
	"cmp"
	"slices"
)

// impact ranks findings for the choice of the cause: the lowest wins.
type impact int

const (
	// blocks and slows are faults on the sampled path.
	blocks impact = iota + 1
	slows
	// blocksOthers and slowsOthers are faults off it: other kinds, namespaces or clients.
	blocksOthers
	slowsOthers
	// degrades is a failure that lets requests pass, such as lost audit events.
	degrades
	// advises is a hazard, which hurts nothing yet.
	advises
)

func convicts(f Finding) bool { return !f.Ignored && f.Status.severity() >= Slow.severity() }

// rank puts the cause first, and reports each culprit's fault once.
func rank(findings []Finding) []Finding {
	slices.SortStableFunc(findings, compareFindings)
	var ranked []Finding
	for _, f := range findings {
		repeats := slices.ContainsFunc(ranked, func(kept Finding) bool {
			return kept.Stage == f.Stage && kept.Culprit == f.Culprit && (kept.impact != advises && f.impact != advises || kept.Summary == f.Summary)
		})
		if !repeats {
			ranked = append(ranked, f)
		}
	}
	for i := range ranked {
		markSymptom(&ranked[i], ranked)
	}
	slices.SortStableFunc(ranked, func(a, b Finding) int {
		return cmp.Or(falseFirst(a.Ignored, b.Ignored), falseFirst(!convicts(a), !convicts(b)), falseFirst(a.SymptomOf != "", b.SymptomOf != ""))
	})
	return ranked
}

func compareFindings(a, b Finding) int {
	if order := cmp.Or(falseFirst(a.Status == Warn, b.Status == Warn), cmp.Compare(a.impact, b.impact)); order != 0 {
		return order
	}
	if a.impact == slows || a.impact == slowsOthers {
		// A failure that also costs time, such as a webhook failing open, says more than the time.
		if a.Culprit == b.Culprit && a.Status != b.Status {
			return b.Status.severity() - a.Status.severity()
		}
		return cmp.Compare(b.took, a.took)
	}
	return a.Stage.Position() - b.Stage.Position()
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}
