// Package monitor diagnoses clusters again and again, and tells when a finding begins, changes or ends.
package monitor

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Step is what happened to a finding.
type Step string

// The steps.
const (
	Began   Step = "began"
	Changed Step = "changed"
	Ended   Step = "ended"
)

// Change is one line of the monitor's output.
type Change struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Time       time.Time `json:"time"`
	Context    string    `json:"context"`
	Step       Step      `json:"change"`
	// Since is when the finding began.
	Since time.Time `json:"since"`
	// Finding is as it was last announced, once it has ended.
	Finding diagnose.Finding `json:"finding"`
	// Saved is the file that holds Run, if any does.
	Saved string `json:"saved,omitempty"`
	// Run is the evidence for the finding. It is nil once that has ended.
	Run *evidence.Run `json:"-"`
}

// State is what is known of one context after a cycle.
type State struct {
	Context  string `json:"context"`
	Cycles   int    `json:"cycles"`
	Requests int    `json:"requests"`
	// Stored counts the dry runs that took effect, because something on the way dropped their dryRun.
	Stored int `json:"stored,omitempty"`
	// Strays counts the cycles that met a failure or a long wait which was not announced.
	Strays int `json:"strays"`
	// Limits says what the last full run could not see.
	Limits []string `json:"limits"`
	// Error says why the context cannot be used. It is tried again in each cycle.
	Error string `json:"error,omitempty"`

	Rows []diagnose.Row `json:"-"`
	// Unexercised are the webhooks that nothing called in the last full run.
	Unexercised []diagnose.WebhookStatus `json:"-"`
	// Findings have begun and not ended.
	Findings  []diagnose.Finding `json:"-"`
	LastCycle time.Time          `json:"-"`
	// Unconfirmed is the cause that the latest run found, if it has not been announced.
	Unconfirmed string `json:"-"`
	// Interval is longer than was asked for while the cluster answers 429 or 5xx.
	Interval time.Duration `json:"-"`
}

// Summary ends the monitor's output.
type Summary struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Status is the worst that was announced.
	Status   diagnose.Status `json:"status"`
	Summary  string          `json:"summary"`
	Started  time.Time       `json:"started"`
	Seconds  float64         `json:"seconds"`
	Contexts []State         `json:"contexts"`
	// Episodes are in the order of their beginning. Omitted counts older ones that had ended.
	Episodes []Episode `json:"episodes"`
	Omitted  int       `json:"omitted,omitempty"`
}

// Episode is one finding from its beginning to its end, at its worst.
type Episode struct {
	Context string    `json:"context"`
	Start   time.Time `json:"start"`
	// End is absent while it lasts.
	End     time.Time        `json:"end,omitzero"`
	Finding diagnose.Finding `json:"finding"`
	Saved   string           `json:"saved,omitempty"`
}
