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

// Once so many delays of one kind in a row have come again, the longer ones of that kind are taken to be real too.
const enoughConfirmed = 2

// doubt is a finding that runs side by side may have caused themselves.
type doubt struct {
	member  int
	finding diagnose.Finding
	took    time.Duration
}

// checkAlone examines again, one at a time and the mildest first, the contexts with a delay that may be our own.
// The new run replaces the old.
func checkAlone(ctx context.Context, members []Member, results []Result, progress func(string)) {
	var doubts []doubt
	for i, result := range results {
		doubts = append(doubts, doubtsAbout(i, result)...)
	}
	slices.SortStableFunc(doubts, func(a, b doubt) int { return cmp.Compare(a.took, b.took) })

	type kind struct {
		check  string
		status diagnose.Status
	}
	confirmed, checked := map[kind]int{}, map[int]bool{}
	for _, d := range doubts {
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

// doubtsAbout lists the trouble in what our runs share, and the delays elsewhere that are only warnings.
func doubtsAbout(member int, result Result) (doubts []doubt) {
	if result.Report == nil {
		return nil
	}
	for _, f := range result.Report.Findings {
		shared := slices.ContainsFunc(sharedByRuns, func(id stage.ID) bool { return f.Stage == id || slices.Contains(f.Candidates, string(id)) })
		switch {
		case f.Ignored || f.Hazard || f.SymptomOf != "":
		case f.Status == diagnose.Fail && result.Run.Version == "" && f.Stage != stage.FlowControl:
			// No load of ours keeps a server from ever answering.
		case shared, f.Status == diagnose.Warn && f.Basis != diagnose.FromConfig:
			doubts = append(doubts, doubt{member, f, timeIn(result.Report, f.Stage)})
		}
	}
	return doubts
}

func timeIn(report *diagnose.Report, id stage.ID) time.Duration {
	for _, row := range report.Rows() {
		if row.ID == id && row.Seconds != nil {
			return time.Duration(*row.Seconds * float64(time.Second))
		}
	}
	return 0
}
