package scenario

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Report is the JSON of diagnose, as a runbook reads it.
type Report struct {
	Status, Summary string
	Cause           *Reported
	Findings        []Reported
	Stages, Gates   []struct{ ID stage.ID }

	text string
}

// Reported is a finding of a Report.
type Reported struct {
	ID                                  string
	Stage                               stage.ID
	Status, Culprit, Summary, SymptomOf string
	Candidates                          []string
}

// ParseReport reads the output of diagnose -o json.
func ParseReport(text string) (Report, error) {
	report := Report{text: text}
	err := json.Unmarshal([]byte(text), &report)
	return report, err
}

func (f Reported) String() string {
	return fmt.Sprintf("%s %s (%s, %q): %s", f.Status, f.ID, f.Stage, f.Culprit, f.Summary)
}

// IsWarning reports whether the finding is less than slow or failing.
func (f Reported) IsWarning() bool { return f.Status == "warn" }

// Finding is what a scenario would state in order to expect f.
func (f Reported) Finding() Finding { return Finding{f.ID, f.Stage, f.Culprit} }

// Has reports whether one of the findings fits.
func (r Report) Has(want Finding) bool { return slices.ContainsFunc(r.Findings, want.fits) }

func (want Finding) fits(f Reported) bool {
	return f.ID == want.Check && f.Stage == want.Stage && (want.Culprit == "" || f.Culprit == want.Culprit)
}

// Check returns what is wrong with a report, apart from its UnexpectedWarnings.
func (s Scenario) Check(r Report) (problems []string) {
	complain := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	switch {
	case s.Cause == Finding{} && r.Cause != nil:
		complain("false alarm: %s", r.Summary)
	case s.Cause != Finding{} && (r.Cause == nil || !s.Cause.fits(*r.Cause)):
		complain("want %v, got %s: %s", s.Cause, r.Status, r.Summary)
	}
	for _, want := range s.Also {
		if !r.Has(want) {
			complain("no finding %v", want)
		}
	}
	for _, f := range r.Findings {
		if !f.IsWarning() && !s.expects(f) {
			complain("an innocent is blamed: %s", f)
		}
	}
	for _, phrase := range s.Says {
		if !strings.Contains(r.text, phrase) {
			complain("the report does not say %q", phrase)
		}
	}
	hasNull := strings.Contains(strings.Replace(r.text, `"cause": null`, "", 1), ": null")
	if len(r.Stages)+len(r.Gates) != len(stage.All()) || hasNull {
		complain("the report lacks a row, or has null for a list:\n%s", r.text)
	}
	return problems
}

// UnexpectedWarnings returns the warnings that the scenario does not state.
func (s Scenario) UnexpectedWarnings(r Report) []Reported {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Reported) bool { return !f.IsWarning() || s.expects(f) })
}

func (s Scenario) expects(f Reported) bool {
	stated := slices.Concat([]Finding{s.Cause}, s.Also, s.Maybe)
	return f.SymptomOf != "" || slices.ContainsFunc(stated, func(want Finding) bool { return want.fits(f) })
}
