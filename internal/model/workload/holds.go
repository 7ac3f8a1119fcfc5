package workload

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// blockingHold is a hold that keeps what was asked for from running.
func blockingHold(o *evidence.LiveObject) *Stop {
	for _, hold := range o.Holds {
		if blocks(o, hold) {
			return &Stop{Reason: Held, Hold: hold, Since: o.Changed, Overdue: true}
		}
	}
	return nil
}

func blocks(o *evidence.LiveObject, hold evidence.Hold) bool {
	switch hold.Kind {
	case evidence.HoldPaused:
		r := o.Replicas
		return KindOf(o.ObjectRef) == nil || o.Lacks != "" || r != nil && r.Updated < r.Wanted
	case evidence.HoldSuspended, evidence.HoldGated, evidence.HoldNoPort:
		return true
	default:
		return false
	}
}

// restingHold is a hold that explains why nothing more happens to an object that shows no other trouble.
func restingHold(o *evidence.LiveObject) *Stop {
	for _, hold := range o.Holds {
		switch hold.Kind {
		case evidence.HoldScheduler, evidence.HoldManagedBy:
		case evidence.HoldDeadline:
			return &Stop{Reason: Held, Hold: hold, Since: o.Changed, Overdue: true}
		default:
			return &Stop{Reason: Resting, Hold: hold, Since: o.Changed, Overdue: true}
		}
	}
	return nil
}

// Delegate is the hold by which an object names another controller or scheduler than Kubernetes's own, or nil.
func Delegate(o *evidence.LiveObject) *evidence.Hold {
	for i, hold := range o.Holds {
		if hold.Kind == evidence.HoldScheduler || hold.Kind == evidence.HoldManagedBy {
			return &o.Holds[i]
		}
	}
	return nil
}

// A failure that has ended is news for this long.
const recentFailure = time.Hour

// Routine reports a stop that any healthy namespace has: something was switched off, or failed long ago.
// It is told only to whoever names the object.
func Routine(stop Stop, now time.Time) bool {
	at := stop.At()
	ended := at.Pod != nil && at.Phase == "Failed" || Condition(at, "Failed").Status == "True" && KindOf(at.ObjectRef) == Job
	switch {
	case stop.Reason == Resting:
		return true
	case KindOf(at.ObjectRef) == Service && stop.Reason != Failing:
		// Many a Service is left without Pods on purpose, or for good.
		return now.Sub(at.Changed) > recentFailure
	case stop.Reason == Held:
		return stop.Hold.Kind == evidence.HoldSuspended && KindOf(at.ObjectRef) != Job
	default:
		return ended && KindOf(stop.Root().ObjectRef) != CronJob && now.Sub(stop.Since) > recentFailure
	}
}
