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
	goodCondition    = regexp.MustCompile(`(Ready|Available|Healthy|Synced|Established|Accepted|Programmed|Reconciled|Succeeded|Valid|Resolved(Refs)?)$`)
	badConditionType = regexp.MustCompile(`(Stalled|Degraded|Failed|Failure|Failing|Errors?|Invalid|Unhealthy|NotReady|Pressure|Unavailable|Deadlock)$`)
	negated          = regexp.MustCompile(`^No[A-Z]`)
	troubleWords     = regexp.MustCompile(`(?i)fail|error|invalid|denied|forbidden|not ?found|missing|unable|exceeded|backoff|degraded|unhealthy|lost`)
	waitingPhase     = regexp.MustCompile(`(?i)^(pending|waiting|creating|initiali|provisioning|progressing|starting|reconciling|not ?ready|unknown)`)
)

// statusStop is the trouble that an object reports of itself.
func (g *Graph) statusStop(o *evidence.LiveObject) *Stop {
	kind := KindOf(o.ObjectRef)
	if kind == nil {
		return mostUrgent(g.conventionalCondition(o), g.phase(o), g.unansweredEvent(o))
	}
	var own, warned *Stop
	switch {
	case kind == Claim && o.Phase != "Bound":
		return g.claimStop(o)
	case kind == Service && o.Phase != "":
		own = g.phase(o)
	default:
		own = g.failingCondition(o, kind)
	}
	if kind.TellsByEvent && o.Event != nil && isComplaint(o.Event.Reason, kind) {
		warned = g.unansweredEvent(o)
	}
	return mostUrgent(warned, own)
}

func (g *Graph) failingCondition(o *evidence.LiveObject, kind *Kind) *Stop {
	for _, c := range o.Conditions {
		// An autoscaler leaves a workload that was scaled to zero alone.
		if slices.Contains(kind.failing, c.Type+"="+c.Status) && c.Reason != "ScalingDisabled" {
			if kind == Pod {
				// Its reasons mean nothing without the type.
				return g.after(kind.grace, c.Since, conditionStop(c))
			}
			return g.after(kind.grace, c.Since, Stop{Reason: Failing, Says: Says(c.Reason, c.Message)})
		}
	}
	return nil
}

// isComplaint is false of an Event after which a controller goes on.
func isComplaint(reason string, kind *Kind) bool {
	if kind == CronJob {
		return !slices.Contains([]string{"UnexpectedJob", "TooManyMissedTimes", "UnsupportedSchedule"}, reason)
	}
	return kind == Ingress || troubleWords.MatchString(reason)
}

func isBad(c evidence.StatusCondition) bool {
	return badConditionType.MatchString(c.Type) && !negated.MatchString(c.Type)
}

func conditionStop(c evidence.StatusCondition) Stop {
	return Stop{Reason: Failing, Says: strings.TrimSuffix(c.Type+"="+c.Status+", "+Says(c.Reason, c.Message), ", ")}
}

// badCondition is the first true condition whose name is that of a trouble. It catches what a kind's own rules leave.
func (g *Graph) badCondition(o *evidence.LiveObject) *Stop {
	for _, c := range o.Conditions {
		if isBad(c) && c.Status == "True" {
			return g.after(0, latest(c.Since, o.Changed), conditionStop(c))
		}
	}
	return nil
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
		stop, since := conditionStop(c), latest(c.Since, o.Changed)
		switch bad := isBad(c); {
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
