package fleet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Once this many delays of one kind in a row are reproduced alone, the longer ones of that kind count as real too.
const enoughConfirmed = 2

// suspect is a finding that our parallel runs may have caused.
type suspect struct {
	member  int
	finding diagnose.Finding
	took    time.Duration
}

// recheckAlone examines again, one at a time and the mildest first, the contexts with a delay that may be our own.
// The new run replaces the old.
func recheckAlone(ctx context.Context, members []Member, results []Result, progress func(string)) {
	var suspects []suspect
	for i, result := range results {
		suspects = append(suspects, suspectsIn(i, result)...)
	}
	slices.SortStableFunc(suspects, func(a, b suspect) int { return cmp.Compare(a.took, b.took) })

	type kind struct {
		check  string
		status diagnose.Status
	}
	confirmed, checked := map[kind]int{}, map[int]bool{}
	for _, d := range suspects {
		alike, member := kind{d.finding.ID, d.finding.Status}, members[d.member]
		if !checked[d.member] && confirmed[alike] < enoughConfirmed {
			checked[d.member] = true
			progress("timing " + member.Context + " again, alone")
			again := member.examine(ctx, Turn{Alone: true, Authenticated: func() {}})
			if again.Run == nil || again.Run.Cut == evidence.CutByInterrupt {
				limits := &results[d.member].Report.Run.Limits
				*limits = append(*limits, "timed beside other contexts and not again alone, so "+d.finding.ID+" may be our own doing")
				continue
			}
			results[d.member] = again
		}
		confirmed[alike]++
		if !slices.ContainsFunc(results[d.member].Report.Findings, func(f diagnose.Finding) bool { return kind{f.ID, f.Status} == alike }) {
			confirmed[alike] = 0
		}
	}
}

// Our runs share a processor and a link, and contexts of one cluster share a priority level.
var sharedByRuns = []stage.ID{stage.Client, stage.Network, stage.TLS, stage.FlowControl}

// suspectsIn lists the findings in stages that our runs share, and the warnings about time elsewhere.
func suspectsIn(member int, result Result) (suspects []suspect) {
	if result.Report == nil {
		return nil
	}
	for _, f := range result.Report.Findings {
		shared := slices.ContainsFunc(sharedByRuns, func(id stage.ID) bool { return f.Stage == id || slices.Contains(f.Candidates, string(id)) })
		switch {
		case f.Ignored || f.Hazard || f.SymptomOf != "":
		case f.Status == diagnose.Fail && result.Run.Version == "" && f.Stage != stage.FlowControl:
			// Our load cannot explain a server that never answered.
		case shared, f.Status == diagnose.Warn && f.Basis != diagnose.FromConfig:
			suspects = append(suspects, suspect{member, f, timeIn(result.Report, f.Stage)})
		}
	}
	return suspects
}

func timeIn(report *diagnose.Report, id stage.ID) time.Duration {
	for _, row := range report.Rows() {
		if row.ID == id && row.Seconds != nil {
			return time.Duration(*row.Seconds * float64(time.Second))
		}
	}
	return 0
}
