package scenario

import (
	"cmp"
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
	return f.Finding() == Finding{cmp.Or(want.Check, f.ID), cmp.Or(want.Stage, f.Stage), cmp.Or(want.Culprit, f.Culprit)}
}

// MayBeTheNetwork reports whether the finding names the network, or lists it as a candidate.
func (f Reported) MayBeTheNetwork() bool {
	return f.Stage == stage.Network || slices.Contains(f.Candidates, string(stage.Network))
}

func (s Scenario) wantsACause() bool { return s.Cause != Finding{} || s.Candidates != nil }

func (s Scenario) isCause(f Reported) bool {
	unlisted := slices.ContainsFunc(s.Candidates, func(candidate string) bool { return !slices.Contains(f.Candidates, candidate) })
	return s.wantsACause() && s.Cause.fits(f) && !unlisted && (s.Candidates == nil || f.Culprit == "")
}

// Check returns what is wrong with a report, apart from its UnexpectedWarnings.
func (s Scenario) Check(r Report) (problems []string) {
	complain := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	switch {
	case !s.wantsACause() && !s.BlamesNoStage && r.Cause != nil:
		complain("false alarm: %s", r.Summary)
	case s.wantsACause() && (r.Cause == nil || !s.isCause(*r.Cause)):
		complain("want %v with candidates %v, got %s: %s", s.Cause, s.Candidates, r.Status, r.Summary)
	}
	for _, want := range s.Also {
		if !r.Has(want) {
			complain("no finding %v", want)
		}
	}
	for _, f := range r.Findings {
		if !f.IsWarning() && !s.expects(r, f) {
			complain("an innocent is blamed: %s", f)
		}
	}
	for _, phrase := range s.Says {
		if !strings.Contains(r.text, phrase) {
			complain("the report does not say %q", phrase)
		}
	}
	for _, phrase := range s.NeverSays {
		if strings.Contains(r.text, phrase) {
			complain("the report says %q", phrase)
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
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Reported) bool { return !f.IsWarning() || s.expects(r, f) })
}

func (s Scenario) expects(r Report, f Reported) bool {
	if s.BlamesNoStage && f.MayBeTheNetwork() {
		return true
	}
	stated := slices.ContainsFunc(slices.Concat(s.Also, s.Maybe), func(want Finding) bool { return want.fits(f) })
	return s.isCause(f) || stated || r.IsTrueSymptom(f)
}
