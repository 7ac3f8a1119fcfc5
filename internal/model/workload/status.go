package workload

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The API conventions leave the names of conditions and phases open. These are the usual ones.
var (
	goodCondition = regexp.MustCompile(`(Ready|Available|Healthy|Synced|Established|Accepted|Programmed|Reconciled|Succeeded|Valid|Resolved(Refs)?)$`)
	badCondition  = regexp.MustCompile(`(Stalled|Degraded|Failed|Failure|Failing|Errors?|Invalid|Unhealthy|NotReady)$`)
	negated       = regexp.MustCompile(`^No[A-Z]`)
	troubleWords  = regexp.MustCompile(`(?i)fail|error|invalid|denied|forbidden|not ?found|missing|unable|exceeded|backoff|degraded|unhealthy|lost`)
	waitingPhase  = regexp.MustCompile(`(?i)^(pending|waiting|creating|initiali|provisioning|progressing|starting|reconciling|not ?ready|unknown)`)
)

// statusStop is the trouble that an object other than a Pod reports of itself.
func (g *Graph) statusStop(o *evidence.LiveObject) *Stop {
	switch kind := KindOf(o.ObjectRef); kind {
	case nil:
		return mostUrgent(g.conventionalCondition(o), g.phase(o), g.unansweredEvent(o))
	case Claim:
		return g.claimStop(o)
	case Service:
		if o.Phase == "" {
			return nil
		}
		return mostUrgent(g.unansweredEvent(o), g.phase(o))
	case CronJob:
		if o.Event != nil && slices.Contains([]string{"UnexpectedJob", "TooManyMissedTimes", "UnsupportedSchedule"}, o.Event.Reason) {
			// It goes on after these.
			return nil
		}
		return g.unansweredEvent(o)
	default:
		for _, c := range o.Conditions {
			// An autoscaler leaves a workload that was scaled to zero alone.
			if slices.Contains(kind.failing, c.Type+"="+c.Status) && c.Reason != "ScalingDisabled" {
				return g.after(kind.grace, c.Since, Stop{Reason: Failing, Says: Says(c.Reason, c.Message)})
			}
		}
		return nil
	}
}

// Says joins a reason and its message.
func Says(reason, message string) string {
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}

// Condition is the zero value if the object has none of the type.
func Condition(o *evidence.LiveObject, conditionType string) evidence.StatusCondition {
	for _, c := range o.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return evidence.StatusCondition{}
}

// claimsToWork reports the summary that the conventions ask of a status.
func claimsToWork(o *evidence.LiveObject) bool {
	return cmp.Or(Condition(o, "Ready").Status, Condition(o, "Available").Status, Condition(o, "Succeeded").Status) == "True"
}

func (g *Graph) conventionalCondition(o *evidence.LiveObject) (first *Stop) {
	for _, c := range o.Conditions {
		stop := Stop{Reason: Failing, Says: strings.TrimSuffix(c.Type+"="+c.Status+", "+Says(c.Reason, c.Message), ", ")}
		since := latest(c.Since, o.Changed)
		switch bad := badCondition.MatchString(c.Type) && !negated.MatchString(c.Type); {
		case bad && c.Status == "True":
			first = mostUrgent(first, g.after(0, since, stop))
		case bad || c.Status == "True" || claimsToWork(o) && c.Type != "Synced":
			// Some conditions are false on an object that works. Synced is about its latest spec, and Ready may not be.
		case troubleWords.MatchString(c.Reason) && !strings.HasPrefix(c.Reason, "No"):
			first = mostUrgent(first, g.after(0, since, stop))
		case goodCondition.MatchString(c.Type):
			stop.Reason = NotReady
			first = mostUrgent(first, g.after(readyPatience, since, stop))
		}
	}
	return first
}

func (g *Graph) phase(o *evidence.LiveObject) *Stop {
	says, since := Says(o.Phase, Says(o.Reason, o.Message)), latest(o.Changed, o.StatusWritten)
	switch {
	case troubleWords.MatchString(o.Phase):
		return g.after(0, since, Stop{Reason: Failing, Says: says})
	case waitingPhase.MatchString(o.Phase) && !claimsToWork(o):
		return g.after(readyPatience, o.Changed, Stop{Reason: NotReady, Says: says})
	default:
		return nil
	}
}

// unansweredEvent is a Warning after which the controller has reported no success.
func (g *Graph) unansweredEvent(o *evidence.LiveObject) *Stop {
	event := g.recentEvent(o)
	if event == nil || o.StatusWritten.After(event.Last) || claimsToWork(o) && !event.Last.After(o.StatusWritten.Add(time.Second)) {
		return nil
	}
	return g.after(0, event.Last, Stop{Reason: Failing, Says: Says(event.Reason, event.Message)})
}

func (g *Graph) claimStop(o *evidence.LiveObject) *Stop {
	event := g.recentEvent(o)
	switch {
	case o.Phase == "Lost":
		return g.after(0, o.StatusWritten, Stop{Reason: Failing, Says: "Lost: its volume is gone"})
	case o.Phase != "Pending" || len(o.Holds) > 0:
		return nil
	case event == nil:
		return g.after(readyPatience, o.Changed, Stop{Reason: NotReady, Says: o.Phase})
	case troubleWords.MatchString(event.Reason):
		return g.after(0, o.Changed, Stop{Reason: Failing, Says: Says(event.Reason, event.Message)})
	default:
		return g.after(readyPatience, o.Changed, Stop{Reason: NotReady, Says: Says(event.Reason, event.Message)})
	}
}
