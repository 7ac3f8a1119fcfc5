package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/command"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const maxObjects = 5

// groups gathers equal faults.
type groups struct{ tally[groupKey, group] }

type groupKey struct {
	kind             classify.Kind
	stage            stage.ID
	culprit, pattern string
}

type group struct {
	fault   classify.Fault
	line    int
	period  period
	objects []string
	// fromAudit is set when nobody chose to paste the fault, so a refusal is likely an everyday one.
	fromAudit bool
	// waited is the time lost, for slowness.
	waited time.Duration
}

func (g *groups) note(fault classify.Fault, when timestamp, line int) *group {
	found := g.add(groupKey{fault.Kind, fault.Stage, fault.Culprit, fault.Pattern})
	if found.count == 1 {
		found.value = group{fault: fault, line: line, objects: []string{}}
	}
	found.value.include(when, fault.Object)
	return &found.value
}

func (g *group) include(when timestamp, object string) {
	g.period.include(when)
	if object != "" && len(g.objects) < maxObjects && !slices.Contains(g.objects, object) {
		g.objects = append(g.objects, object)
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
				settled.count += open.count
				settled.value.line = min(settled.value.line, open.value.line)
				settled.value.period.include(open.value.period.first)
				settled.value.period.include(open.value.period.last)
				delete(g.rows, open.key)
				break
			}
		}
	}
}

func (g *groups) explanations(flags []string) []Explanation {
	g.mergeOpenIntoSettled()
	rows := g.largest(maxRows)
	slices.SortStableFunc(rows, func(a, b *row[groupKey, group]) int {
		return cmp.Or(a.value.rank()-b.value.rank(), b.count-a.count, cmp.Compare(b.value.waited, a.value.waited))
	})
	explanations := make([]Explanation, len(rows))
	for i, row := range rows {
		explanations[i] = row.value.explanation(row.count, flags)
	}
	return explanations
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
	return Explanation{
		ID: fault.Kind, Stage: fault.Stage, Candidates: append([]stage.ID{}, fault.Candidates...), Culprit: fault.Culprit,
		Summary: summary, Detail: fault.Detail, Meaning: fault.Meaning,
		Count: count, First: g.period.first.written, Last: g.period.last.written, Line: g.line,
		Objects: g.objects, Webhooks: []Webhook{}, Next: command.Lines(flags, fault.Next...), NamesWebhook: fault.Webhook,
	}
}
