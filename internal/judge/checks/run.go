// Package checks has a file for each stage, with its checks and its row of the report. list.go lists them all.
// A check only reads its input.
package checks

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Input is all that a check may read.
type Input struct {
	*facts.Facts
	Shares attribution.Shares
	// Objects are the verdicts on the user's objects. There are none without -f.
	Objects applyverdict.Objects
	// Controllers is the verdict on what should have followed from stored objects.
	Controllers *controllers.Verdict
}

// NewInput derives the input from a run.
func NewInput(run *evidence.Run) Input {
	f := facts.New(run)
	shares := attribution.Attribute(f)
	return Input{f, shares, applyverdict.Judge(f, shares), controllers.Judge(f)}
}

// Finding is what a check returns. The basis defaults to a probe, and the impact to the usual one for the status.
type Finding = finding.Finding

var usualImpact = map[finding.Status]finding.Impact{finding.Fail: finding.Blocks, finding.Slow: finding.Slows, finding.Warn: finding.Advises}

// Check is one kind of finding. Its ID is stable, and has a section in docs/checks.md.
type Check struct {
	ID string
	// brief is what the stage's row says when the check finds something.
	brief string
	find  func(Input) []Finding
	scope facts.Scope
	// follows are the stages whose faults also set this check off.
	follows []stage.ID
	// A fallback's finding is kept only if no other failure explains its probes.
	// One without probes is kept only if all other findings are hazards.
	fallback bool
}

// check makes one that runs only in a live run.
func check(id, brief string, find func(Input) []Finding) Check {
	return Check{ID: id, brief: brief, find: find, scope: facts.ThisRun}
}

func (c Check) in(scope facts.Scope) Check {
	c.scope = scope
	return c
}

func (c Check) symptomOf(stages ...stage.ID) Check {
	c.follows = stages
	return c
}

func (c Check) lastResort() Check {
	c.fallback = true
	return c
}

// Run returns the findings of the checks that are in scope, the cause first.
func Run(in Input, checks []Check) []Finding {
	var found, fallbacks []Finding
	var explained Finding
	for _, c := range checks {
		if c.scope&in.Scope == 0 {
			continue
		}
		for _, f := range c.find(in) {
			f.ID, f.Follows = c.ID, slices.Concat(c.follows, f.Follows)
			f.Brief = cmp.Or(f.Brief, c.brief)
			f.Basis = cmp.Or(f.Basis, finding.FromProbe)
			f.Impact = cmp.Or(f.Impact, usualImpact[f.Status])
			f.Ignored = ignored(f, in.Settings.Ignore)
			if c.fallback {
				fallbacks = append(fallbacks, f)
			} else {
				found = append(found, f)
			}
			if !c.fallback && f.Status == finding.Fail {
				explained.Explains = append(explained.Explains, f.Explains...)
			}
		}
	}
	hurts := slices.ContainsFunc(found, func(f Finding) bool { return f.Impact != finding.Advises })
	for _, f := range fallbacks {
		if !f.ExplainedBy(explained) || len(f.Explains) == 0 && !hurts {
			found = append(found, f)
		}
	}
	found = in.Objects.Lead(found)
	found = aroundRequest(in, found)
	found = aboutWebhookServers(in, found)
	found = withOrigins(in, found)
	return finding.Rank(withHeldNodes(in, found))
}

// ignored matches CHECK, and CHECK=NAME for the culprit or any suspect.
func ignored(f Finding, ignore []string) bool {
	return slices.ContainsFunc(ignore, func(entry string) bool {
		id, name, named := strings.Cut(entry, "=")
		return id == f.ID && (!named || name == f.Culprit || slices.Contains(f.Suspects, name))
	})
}

func one(f Finding) []Finding { return []Finding{f} }

func next(commands ...command.Command) []command.Command { return commands }

// Commands that many checks suggest.
var (
	WatchLonger    = command.New(command.DiagnoseWindow)
	TryWriting     = command.New(command.DiagnoseWrite)
	showKubeconfig = command.New(command.ShowKubeconfig)
)

// serverLog reads the apiserver's log where it runs as a pod; managed clusters keep it with the provider.
func serverLog(pattern string) command.Command {
	return command.New("kubectl -n kube-system logs -l component=kube-apiserver --tail=2000 | grep -i %s", pattern)
}
