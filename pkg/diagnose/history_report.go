package diagnose

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
)

// History is the diagnosis of a range of time.
type History struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Status     Status `json:"status"`
	// Summary is the worst episode in one sentence.
	Summary string     `json:"summary"`
	Range   RangeFacts `json:"range"`
	// Strip is the worst state of any row, in each of 120 equal parts of the range.
	Strip  []Status     `json:"strip"`
	Stages []HistoryRow `json:"stages"`
	Gates  []HistoryRow `json:"gates"`
	// Episodes begin with the worst, and Marks with the earliest.
	Episodes []Episode `json:"episodes"`
	Marks    []Mark    `json:"marks"`
}

// RangeFacts says what was read, and at what cost.
type RangeFacts struct {
	Since         time.Time `json:"since"`
	Until         time.Time `json:"until"`
	Source        string    `json:"source"`
	Instances     []string  `json:"instances"`
	ScrapeSeconds float64   `json:"scrapeSeconds"`
	StepSeconds   float64   `json:"stepSeconds"`
	Queries       int       `json:"queries"`
	// Summary words the fields above in one line.
	Summary string `json:"summary"`
	// Limits says what could not be seen, and why.
	Limits []string `json:"limits"`
}

// HistoryRow is a stage or gate at its worst, and its state in each of 120 equal parts of the range.
type HistoryRow struct {
	Row
	Strip []Status `json:"strip"`
}

// Episode is one incident.
type Episode struct {
	Start time.Time `json:"start"`
	// End is absent while it lasts. BeganEarlier is true when it was there already as the data began.
	End          time.Time `json:"end,omitzero"`
	BeganEarlier bool      `json:"beganEarlier,omitempty"`
	// WithinSeconds is how far Start and End may be off.
	WithinSeconds float64   `json:"withinSeconds"`
	Instances     []string  `json:"instances"`
	Finding       Finding   `json:"finding"`
	Symptoms      []Finding `json:"symptoms"`
	// Queries are PromQL that shows it.
	Queries []string `json:"queries"`
	// Latency is the mean time of the culprit's calls, from before the episode until after it.
	Latency []LatencyPoint `json:"latency"`
	// Failures is their rate over the same time. It is empty for an episode that is only slow.
	Failures []FailurePoint `json:"failures"`
}

// FailurePoint is the rate of failed calls or requests at about one time.
type FailurePoint struct {
	Time      time.Time `json:"time"`
	PerSecond float64   `json:"perSecond"`
}

// LatencyPoint is the mean of the calls that ended at about one time.
type LatencyPoint struct {
	Time    time.Time `json:"time"`
	Seconds float64   `json:"seconds"`
}

// Mark is something that happened to the apiservers or to their scrapes.
type Mark struct {
	// Kind is "start", "restart", "upgrade" or "gap". Only a gap has an End.
	Kind    string    `json:"kind"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end,omitzero"`
	Summary string    `json:"summary"`
	// Instance is absent for a time without any data.
	Instance string `json:"instance,omitempty"`
}

// Reaches reports whether an episode that was not ignored is at least as bad as level.
func (h *History) Reaches(level Status) bool {
	if level == Unknown && h.Status == Unknown {
		return true
	}
	return slices.ContainsFunc(h.Episodes, func(e Episode) bool { return !e.Finding.Ignored && !finding.Worse(level, e.Finding.Status) })
}

// Incomplete reports a range for which Prometheus has nothing to judge.
func (h *History) Incomplete() bool {
	return h.Status == Unknown && !slices.ContainsFunc(h.Strip, func(s Status) bool { return s != Unknown })
}
