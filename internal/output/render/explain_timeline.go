package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/explain"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// timelineSection has a strip for each fault, the earliest first.
func timelineSection(axis explain.Timeline, explanations []explain.Explanation) section {
	const longestLabel = 76
	begins := func(e explain.Explanation) int {
		return slices.IndexFunc(e.Timeline, func(count int) bool { return count > 0 })
	}
	timed := slices.DeleteFunc(slices.Clone(explanations), func(e explain.Explanation) bool { return begins(e) < 0 })
	slices.SortStableFunc(timed, func(a, b explain.Explanation) int { return cmp.Compare(begins(a), begins(b)) })
	strips := table{Columns: []string{"When", "Count", "What"}}
	for _, e := range timed {
		strips.add(countStrip(e.Timeline), strconv.Itoa(e.Count), text.Shorten(e.Summary, longestLabel))
	}
	step := time.Duration(axis.StepSeconds) * time.Second
	end := axis.Start.Add(time.Duration(axis.Steps) * step)
	// Some logs have no year.
	title := fmt.Sprintf("Timeline, %s to %s UTC, %s a mark", axis.Start.Format(time.Stamp), end.Format(time.Stamp), text.Span(step))
	return titled(title, strips)
}

// countStrip draws each count against the largest.
func countStrip(counts []int) string {
	bars := []rune("·▁▂▃▄▅▆▇█")
	largest, levels := slices.Max(counts), len(bars)-1
	strip := make([]rune, len(counts))
	for i, count := range counts {
		strip[i] = bars[(count*levels+largest-1)/largest]
	}
	return string(strip)
}
