package compare

import (
	"cmp"
	"math"
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Stage is one stage or gate in both runs.
type Stage struct {
	ID     diagnose.StageID `json:"id"`
	Before Reading          `json:"before"`
	Now    Reading          `json:"now"`
	// Change is slower, faster or same by time, changed for a failure that came or went, or else unseen.
	Change Change `json:"change"`
	// DeltaSeconds is absent unless both runs timed the same thing.
	DeltaSeconds *float64 `json:"deltaSeconds,omitempty"`
}

// Reading is a stage in one run.
type Reading struct {
	Status  diagnose.Status `json:"status"`
	Seconds *float64        `json:"seconds,omitempty"`
}

func stages(then, now side, findings []Finding) (all []Stage) {
	for _, row := range now.report.Rows() {
		was := then.row(row.ID)
		s := Stage{ID: row.ID, Before: Reading{was.Status, was.Seconds}, Now: Reading{row.Status, row.Seconds}}
		s.Change = now.trend(was.Seconds, row.Seconds)
		oneSided := slices.ContainsFunc(findings, func(f Finding) bool { return f.Stage == row.ID && f.oneSided })
		switch {
		case was.Unseen() || row.Unseen() || oneSided:
			s.Change = Unseen
		case (was.Status == diagnose.Fail) != (row.Status == diagnose.Fail):
			// To fail at once is not to be faster.
			s.Change = Changed
		case s.Change == Same && was.Status != row.Status:
			s.Change = Changed
		}
		if was.Seconds != nil && row.Seconds != nil && s.Change != Unseen {
			s.DeltaSeconds = new(math.Round((*row.Seconds-*was.Seconds)*1e6) / 1e6)
		}
		all = append(all, s)
	}
	return all
}

func (s side) row(id diagnose.StageID) diagnose.Row {
	rows := s.report.Rows()
	return rows[slices.IndexFunc(rows, func(row diagnose.Row) bool { return row.ID == id })]
}

// A difference in time is noise unless it reaches both these shares: of --warn-after, and of the longer time.
const shareOfWarnAfter, shareOfLonger = 0.5, 0.2

func (s side) trend(before, now *float64) Change {
	if before == nil || now == nil {
		return Same
	}
	noise := max(cmp.Or(s.run.Settings.WarnAfter, evidence.DefaultWarnAfter).Seconds()*shareOfWarnAfter, max(*before, *now)*shareOfLonger)
	switch {
	case *now-*before >= noise:
		return Slower
	case *before-*now >= noise:
		return Faster
	default:
		return Same
	}
}
