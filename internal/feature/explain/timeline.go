package explain

import "time"

// mostSteps lets a timeline fit beside its label in 80 columns.
const mostSteps = 30

// roundSteps are in seconds. Each divides the next, so counts can be merged as a log goes on.
var roundSteps = []int64{1, 5, 10, 30, 60, 5 * 60, 10 * 60, 30 * 60, 3600, 2 * 3600, 6 * 3600, 12 * 3600, 24 * 3600}

// stepFor is the finest step that covers a period in at most mostSteps.
func stepFor(p period) int64 {
	first, last := p.first.at.Unix(), p.last.at.Unix()
	step := roundSteps[0]
	for next := 1; last/step-first/step >= mostSteps; next++ {
		if next < len(roundSteps) {
			step = roundSteps[next]
		} else {
			step *= 2
		}
	}
	return step
}

// history counts a fault over time, in bounded memory.
type history struct {
	period
	step int64
	// counts are by the second at which each step starts.
	counts map[int64]int
}

func (h *history) add(when timestamp, count int) {
	if when.written == "" {
		return
	}
	h.include(when)
	if step := stepFor(h.period); step != h.step {
		h.counts, h.step = h.merged(step), step
	}
	h.counts[when.at.Unix()/h.step*h.step] += count
}

func (h *history) merged(step int64) map[int64]int {
	counts := make(map[int64]int, len(h.counts))
	for start, count := range h.counts {
		counts[start/step*step] += count
	}
	return counts
}

func (h *history) absorb(other *history) {
	h.add(other.first, 0)
	h.add(other.last, 0)
	for start, count := range other.merged(max(h.step, 1)) {
		h.counts[start] += count
	}
}

// timelineOf covers a period, or is nil if that has no length.
func timelineOf(p period) *Timeline {
	step := stepFor(p)
	first, last := p.first.at.Unix()/step, p.last.at.Unix()/step
	if first == last {
		return nil
	}
	return &Timeline{Start: time.Unix(first*step, 0).UTC(), StepSeconds: step, Steps: int(last-first) + 1}
}

// along lays the counts on a timeline that covers them.
func (h *history) along(t *Timeline) []int {
	if t == nil || h.counts == nil {
		return []int{}
	}
	counts := make([]int, t.Steps)
	for start, count := range h.merged(t.StepSeconds) {
		counts[(start-t.Start.Unix())/t.StepSeconds] += count
	}
	return counts
}
