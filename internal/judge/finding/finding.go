// Package finding is what a check returns, and the order of what all checks found.
package finding

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Status is the state of a row, a finding or a whole report.
type Status string

// What was not seen is Unknown, never OK.
const (
	Unknown Status = "unknown"
	OK      Status = "ok"
	Warn    Status = "warn"
	Slow    Status = "slow"
	Fail    Status = "fail"
)

// Urgency orders statuses for a reader, from 0 for OK. Unknown comes next, since unseen is never healthy.
func (s Status) Urgency() int { return slices.Index([]Status{OK, Unknown, Warn, Slow, Fail}, s) }

// Worse reports whether a is worse than b.
func Worse(a, b Status) bool {
	order := []Status{Unknown, OK, Warn, Slow, Fail}
	return slices.Index(order, a) > slices.Index(order, b)
}

// Basis is the kind of evidence behind a finding.
type Basis string

// The kinds of evidence.
const (
	FromProbe   Basis = "probe"
	FromMetrics Basis = "metrics"
	FromConfig  Basis = "config"
	Inferred    Basis = "inferred"
)

// Impact ranks findings for the choice of the cause: the lowest wins.
type Impact int

// The impacts.
const (
	// StopsApply is a refusal of the user's object. After StopsPods, kubectl itself succeeds.
	StopsApply Impact = iota + 1
	StopsPods
	// Blocks and Slows are faults on the sampled path.
	Blocks
	Slows
	// BlocksOthers and SlowsOthers are faults off it: other kinds, namespaces or clients.
	BlocksOthers
	SlowsOthers
	// Degrades is a failure that lets requests pass, such as lost audit events.
	Degrades
	// Advises is a hazard, which hurts nothing yet.
	Advises
)

// Finding is one thing that is wrong, or may become so.
type Finding struct {
	ID       string
	Stage    stage.ID
	Status   Status
	Culprit  string
	Summary  string
	Basis    Basis
	Evidence []string
	Next     []command.Command
	// Stages and Suspects are the candidates, likeliest first, where the evidence cannot choose.
	Stages      []stage.ID
	Suspects    []string
	Policies    []Policy
	Mitigations []Mitigation
	// Explains are the probes whose failure or delay this accounts for.
	Explains []probeset.Purpose

	Impact Impact
	// Place is the position of the object in the user's input, and Took the delay. Both break ties between equal impacts.
	Place int
	Took  time.Duration
	// Brief is what the stage's row says.
	Brief string
	// Managed marks a hazard that the provider owns, or that a vendor ships.
	Managed bool
	Ignored bool
	// Unmet marks a warning about something that no object of the manifest meets.
	Unmet bool
	// Elsewhere marks one about something that the named request does not meet.
	Elsewhere bool
	// Nodes are those that it holds, in a drain of several.
	Nodes []string
	// Failed marks a warning about requests that failed, which no finding of slowness covers.
	Failed bool

	// Follows are the stages whose faults can set this finding off. Causes, if set, decides which findings are its own symptoms.
	Follows []stage.ID
	Causes  func(Finding) bool
	// CausedBy picks the origins of this finding, where it knows them better than they know it.
	CausedBy func(origin Finding) bool
	// SymptomOf is the id of the finding that explains this one.
	SymptomOf string
	// Danger marks harm that is worse than any outage. It comes first, and is never folded into another finding.
	Danger bool
}

// Policy is one policy, or one rule of it, inside a policy engine.
type Policy struct {
	Name, Rule, Message string
	Seconds             *float64
}

// Mitigation is a change that would relieve a fault. We never run it.
type Mitigation struct {
	Command, Undo command.Command
	Risk          string
}

// IsFault reports whether f could be the cause.
func (f Finding) IsFault() bool { return !f.Ignored && Worse(f.Status, Warn) }

// Unplaced reports a finding that only lists the stages that it may be in.
func (f Finding) Unplaced() bool { return len(f.Stages) > 0 }

// Candidates are the suspects, and then the ids of the stages.
func (f Finding) Candidates() []string {
	candidates := slices.Clone(f.Suspects)
	for _, id := range f.Stages {
		candidates = append(candidates, string(id))
	}
	return text.Distinct(candidates)
}

// Headline is a finding as a first line has it: what is wrong, and then where.
func (f Finding) Headline() string { return f.Summary + " [" + f.Where() + "]" }

// Where names the stage, or the stages that it may be.
func (f Finding) Where() string {
	if len(f.Stages) < 2 {
		return f.Stage.Title()
	}
	var names []string
	for _, id := range f.Stages {
		names = append(names, id.Name())
	}
	return text.Either(names)
}

// Among places f in one of several stages. With one it is settled, and otherwise no culprit is named.
func (f Finding) Among(stages []stage.ID) Finding {
	f.Stage = stages[0]
	if len(stages) > 1 {
		f.Stages, f.Culprit, f.Basis = stages, "", Inferred
	}
	return f
}
