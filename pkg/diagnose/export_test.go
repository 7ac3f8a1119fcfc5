package diagnose

import (
	"reflect"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// JudgeShuffled judges a run several times on the same facts, with the checks in a new order each time.
// It reports whether that left the facts as they were.
func JudgeShuffled(run *evidence.Run, times int, shuffle func(int, func(i, j int))) (reports []*Report, factsKept bool) {
	in, list := checks.NewInput(run), slices.Clone(checks.All)
	for range times {
		shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		reports = append(reports, judge(in, list))
	}
	return reports, reflect.DeepEqual(in, checks.NewInput(run))
}

// ChecksInJudgeCases lists the findings that TestJudge asserts.
func ChecksInJudgeCases() (ids []string) {
	for _, c := range judgeCases {
		ids = append(ids, c.findings...)
	}
	return ids
}
