package finding

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Subject is what a finding is about. Findings of two runs or steps with equal subjects are the same fault,
// as when a slow webhook begins to time out.
type Subject struct {
	stage               stage.ID
	culprit, candidates string
	// check tells findings apart where the rest does not.
	check string
}

// These checks name other culprits or candidates for one fault, depending on how much was seen.
// A list storm's culprit is a client where those were sampled, and otherwise a resource.
var unstableCulprits = []string{"list-storm", "traffic-slow", "traffic-failing", "apiserver-silent"}

// NewSubject takes the fields of a finding as a report has them.
func NewSubject(check string, id stage.ID, culprit string, candidates []string, hazard bool) Subject {
	switch {
	case hazard || culprit == "" && len(candidates) == 0:
		// One webhook can have several hazards beside a fault.
		return Subject{stage: id, culprit: culprit, check: check}
	case slices.Contains(unstableCulprits, check):
		return Subject{check: check}
	case culprit == "":
		return Subject{stage: id, candidates: strings.Join(slices.Sorted(slices.Values(candidates)), ",")}
	default:
		return Subject{stage: id, culprit: culprit}
	}
}

// Subject is what f is about.
func (f Finding) Subject() Subject {
	return NewSubject(f.ID, f.Stage, f.Culprit, f.Candidates(), f.Impact == Advises)
}

// InEitherPhase drops the phase of admission. A webhook's error does not tell it, so runs that read different things may disagree on it.
func (s Subject) InEitherPhase() Subject {
	if s.stage == stage.Mutating {
		s.stage = stage.Validating
	}
	return s
}
