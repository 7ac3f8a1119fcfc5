package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// A monitor may run for months, so the summary forgets the oldest episodes that have ended beyond this many.
const maxEpisodes = 200

// episodes is the record behind the summary.
type episodes struct {
	kept    []Episode
	omitted int
	// worst is the worst finding that was announced, and the first of its kind.
	worst Episode
}

func (e *episodes) note(c Change) {
	at := slices.IndexFunc(e.kept, func(open Episode) bool {
		return open.End.IsZero() && open.Context == c.Context && keyOf(open.Finding) == keyOf(c.Finding)
	})
	switch {
	case at < 0:
		at, e.kept = len(e.kept), append(e.kept, Episode{Context: c.Context, Start: c.Time, Finding: c.Finding, Saved: c.Saved})
	case c.Step == Ended:
		e.kept[at].End = c.Time
	case worse(c.Finding.Status, e.kept[at].Finding.Status):
		e.kept[at].Finding, e.kept[at].Saved = c.Finding, c.Saved
	}
	if worse(c.Finding.Status, e.worst.Finding.Status) {
		e.worst = e.kept[at]
	}
	if oldest := slices.IndexFunc(e.kept, func(old Episode) bool { return !old.End.IsZero() }); len(e.kept) > maxEpisodes && oldest >= 0 {
		e.kept = slices.Delete(e.kept, oldest, oldest+1)
		e.omitted++
	}
}

func (e *episodes) summary(started time.Time, states []State) *Summary {
	took := time.Since(started)
	s := &Summary{
		APIVersion: evidence.APIVersion, Kind: "Summary", Status: cmp.Or(e.worst.Finding.Status, diagnose.OK), Started: started,
		Seconds: took.Round(time.Millisecond).Seconds(), Contexts: states, Episodes: append([]Episode{}, e.kept...), Omitted: e.omitted,
	}
	s.Summary = "nothing was slow or failing in " + text.Span(took) + " of probes"
	if n := len(e.kept) + e.omitted; n > 0 {
		s.Summary = e.worst.Finding.Summary
		if len(states) > 1 {
			s.Summary = e.worst.Context + ": " + s.Summary
		}
		s.Summary += fmt.Sprintf("; %s in %s, %s", text.Count(n, "finding"), text.Span(took), e.ongoing())
	}
	var unseen []string
	for _, state := range states {
		if state.Cycles == 0 {
			unseen = append(unseen, state.Context)
		}
		if state.Error != "" {
			s.Status = diagnose.Fail
		}
	}
	const named = 3
	if at := slices.IndexFunc(states, func(state State) bool { return state.Unconfirmed != "" }); at >= 0 && s.Status == diagnose.OK {
		s.Status = diagnose.Unknown
		s.Summary = states[at].Unconfirmed + "; seen once in " + states[at].Context + ", and not confirmed before the monitor stopped"
		return s
	}
	switch {
	case len(unseen) == len(states):
		s.Summary = "no cycle was finished, so nothing is known"
	case len(unseen) > 0:
		s.Summary += "; nothing is known of " + text.List(unseen, named)
	}
	if len(unseen) > 0 && s.Status == diagnose.OK {
		s.Status = diagnose.Unknown
	}
	return s
}

// ongoing says how many episodes have not ended.
func (e *episodes) ongoing() string {
	n := 0
	for _, episode := range e.kept {
		if episode.End.IsZero() {
			n++
		}
	}
	if n == 0 {
		return "now over"
	}
	return fmt.Sprintf("%d ongoing", n)
}

// Reaches reports whether something at least as bad as level was announced, or a context could not be used.
func (s *Summary) Reaches(level diagnose.Status) bool { return !worse(level, s.Status) }
