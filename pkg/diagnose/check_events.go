package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Controllers retry within 17 minutes, so an event older than this is about something that has ended.
const recentEvent = time.Hour

func failedCreate(v *view) (findings []Finding) {
	events := slices.Clone(v.FailedCreates)
	slices.SortStableFunc(events, func(a, b evidence.FailedCreate) int { return b.Last.Compare(a.Last) })
	const maxFindings, maxOwners = 5, 3
	at := map[string]int{}
	for _, event := range events {
		fault, known := classify.Message(event.Message)
		age := v.now.Sub(event.Last)
		if !known || len(fault.Stages()) == 0 || age > recentEvent {
			continue
		}
		owner := event.Kind + " " + event.Name
		line := fmt.Sprintf("%s failed %s, last %s ago", owner, text.Count(event.Count, "time"), text.Span(age))
		if i, seen := at[fault.Pattern]; seen {
			if len(findings[i].Evidence) <= maxOwners {
				findings[i].Evidence = append(findings[i].Evidence, line)
			}
			continue
		}
		if len(findings) == maxFindings {
			continue
		}
		at[fault.Pattern] = len(findings)
		findings = append(findings, Finding{
			Stage: v.stageOfFault(fault), Status: Warn, Culprit: fault.Culprit, Basis: FromConfig, impact: advises,
			Summary:  fmt.Sprintf("%s could not create its objects %s ago: %s", owner, text.Span(age), fault.Summary),
			Evidence: []string{text.Shorten(event.Message, 400), line},
			Next:     []string{text.Kubectl("-n", v.Target.Namespace, "describe", strings.ToLower(event.Kind), event.Name)},
		})
	}
	return findings
}

// stageOfFault is the likeliest stage of a classified error, with a webhook's phase looked up.
func (v *view) stageOfFault(fault classify.Fault) stage.ID {
	for _, phase := range phases {
		if fault.Webhook && v.webhook(phase, fault.Culprit) != nil {
			return stageOf(phase)
		}
	}
	if stages := fault.Stages(); len(stages) > 0 {
		return stages[0]
	}
	return stage.Network
}
