package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const maxObjects = 5

// groups gathers equal faults.
type groups struct {
	tally[groupKey, group]
	// noted counts the faults, and lostLease is its value at the last lost Lease, or 0.
	noted, lostLease int
}

// A process that has lost its Lease logs at most about this many more errors as it exits.
const errorsOnExit = 10

type groupKey struct {
	kind             classify.Kind
	stage            stage.ID
	culprit, pattern string
}

type group struct {
	fault   classify.Fault
	line    int
	history history
	objects []string
	// fromAudit is set when nobody chose to paste the fault, so a refusal is likely an everyday one.
	fromAudit bool
	// waited is the time lost, for slowness.
	waited time.Duration
	// longest is the slowest operation that the messages report.
	longest time.Duration
}

func (g *groups) note(fault classify.Fault, when timestamp, line int) *group {
	if g.noted++; fault.Kind == classify.LeaseLost {
		g.lostLease = g.noted
	}
	found := g.add(groupKey{fault.Kind, fault.Stage, fault.Culprit, fault.Pattern})
	if found.count == 1 {
		found.value = group{fault: fault, line: line, objects: []string{}}
	}
	found.value.include(when, fault.Object)
	found.value.longest = max(found.value.longest, fault.Took)
	found.value.addPolicies(fault.Policies)
	return &found.value
}

func (g *group) include(when timestamp, object string) {
	g.history.add(when, 1)
	if object != "" && len(g.objects) < maxObjects && !slices.Contains(g.objects, object) {
		g.objects = append(g.objects, object)
	}
}

// addPolicies keeps the rules that only later denials list.
func (g *group) addPolicies(policies []classify.Policy) {
	known := g.fault.Policies
	for _, policy := range policies {
		listed := slices.ContainsFunc(known, func(p classify.Policy) bool { return p.Name == policy.Name && p.Rule == policy.Rule })
		if !listed && len(g.fault.Policies) < classify.MostPolicies {
			g.fault.Policies = append(slices.Clip(g.fault.Policies), policy)
			g.fault.Next = append(slices.Clip(g.fault.Next), policy.Next)
		}
	}
}

// rank puts first what is likeliest to be the reason for asking.
func (g *group) rank() int {
	switch {
	case g.fault.Routine:
		return 3
	case g.fault.Refusal && g.fromAudit:
		return 2
	case g.fault.Vague:
		return 1
	}
	return 0
}

// mergeOpenIntoSettled lets one line settle the stage for its equals, as when kubectl logs
// a 401 from discovery before its own "You must be logged in".
func (g *groups) mergeOpenIntoSettled() {
	for key, open := range g.rows {
		for _, candidate := range open.value.fault.Candidates {
			key.stage = candidate
			if settled := g.rows[key]; settled != nil && !open.value.fromAudit {
				g.absorb(settled, open)
				break
			}
		}
	}
}

func (g *groups) absorb(into, other *row[groupKey, group]) {
	into.count += other.count
	into.value.line = min(into.value.line, other.value.line)
	into.value.history.absorb(&other.value.history)
	delete(g.rows, other.key)
}

func (g *groups) explanations(flags []string) ([]Explanation, *Timeline) {
	g.mergeOpenIntoSettled()
	g.mergeBursts()
	rows := g.largest(maxRows)
	var all period
	for _, row := range rows {
		all.include(row.value.history.first)
		all.include(row.value.history.last)
	}
	timeline := timelineOf(all)
	rank := func(r *row[groupKey, group]) int {
		// A log that ends in a lost Lease was read for that.
		if r.key.kind == classify.LeaseLost && g.noted-g.lostLease <= errorsOnExit {
			return -1
		}
		return r.value.rank()
	}
	slices.SortStableFunc(rows, func(a, b *row[groupKey, group]) int {
		return cmp.Or(rank(a)-rank(b), b.count-a.count, cmp.Compare(b.value.waited, a.value.waited))
	})
	explanations := make([]Explanation, len(rows))
	for i, row := range rows {
		explanations[i] = row.value.explanation(row.count, flags)
		explanations[i].Timeline = row.value.history.along(timeline)
	}
	return explanations, timeline
}

func (g *group) explanation(count int, flags []string) Explanation {
	fault := g.fault
	summary := fault.Summary
	if len(g.objects) > 1 {
		summary = fault.Pattern
	}
	if g.waited > 0 {
		summary = fmt.Sprintf("%s took %s in %s", summary, text.Duration(g.waited), text.Count(count, "slow request"))
	}
	switch {
	case g.longest > 0 && count > 1:
		summary += ": up to " + text.Duration(g.longest)
	case g.longest > 0:
		summary += ": " + text.Duration(g.longest)
	}
	policies := []Policy{}
	for _, p := range fault.Policies {
		policies = append(policies, Policy{p.Name, p.Rule, p.Message, p.Next.For(flags)})
	}
	return Explanation{
		ID: fault.Kind, Stage: fault.Stage, Candidates: append([]stage.ID{}, fault.Candidates...), Culprit: fault.Culprit,
		Summary: summary, Detail: fault.Detail, Meaning: fault.Meaning, Policies: policies,
		Count: count, First: g.history.first.written, Last: g.history.last.written, Line: g.line,
		Objects: g.objects, Webhooks: []Webhook{}, Next: command.Lines(flags, fault.Next...), NamesWebhook: fault.Webhook,
	}
}
