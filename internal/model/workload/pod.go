package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A container in a crash loop runs between its crashes, which the kubelet spaces up to five minutes apart.
	crashLoopRestarts, crashLoopPeriod = 3, 6 * time.Minute
)

// The scheduler ends its reasons with why it could not make room either.
var afterthoughts = regexp.MustCompile(`\.? (no new claims to deallocate,|preemption:).*`)

// podStop reads a Pod's status, which says where it is between the scheduler and readiness.
func (g *Graph) podStop(o *evidence.LiveObject) *Stop {
	scheduled, ready := Condition(o, "PodScheduled"), Condition(o, "Ready")
	switch {
	case o.Phase == "Succeeded":
		return nil
	case o.Phase == "Failed" && o.Reason != "":
		return g.after(0, latest(o.Changed, o.StatusWritten), Stop{Reason: Failing, Says: Says(o.Reason, o.Message)})
	case o.Pod.Node == "" && scheduled.Status == "False" && scheduled.Reason != "SchedulingGated":
		return g.after(0, scheduled.Since, Stop{Reason: Failing, Says: Says(scheduled.Reason, afterthoughts.ReplaceAllString(scheduled.Message, ""))})
	case o.Pod.Node == "" && o.Phase != "Failed":
		return g.after(Patience, o.Changed, Stop{Reason: Unobserved})
	}
	for i := range o.Pod.Containers {
		if says := g.containerTrouble(o.Pod.Containers[i]); says != "" {
			return g.after(0, latest(o.Changed, ready.Since), Stop{Reason: Failing, Says: says, Container: &o.Pod.Containers[i]})
		}
	}
	if o.Phase == "Failed" {
		return g.after(0, latest(o.Changed, o.StatusWritten), Stop{Reason: Failing, Says: Says(o.Phase, o.Message)})
	}
	if ready.Status == "True" {
		return cmp.Or(g.statusStop(o), g.badCondition(o))
	}
	return g.unreadyPod(o, ready)
}

func (g *Graph) unreadyPod(o *evidence.LiveObject, ready evidence.StatusCondition) *Stop {
	stop, patience := Stop{Reason: NotReady, Says: Says(ready.Reason, ready.Message)}, readyPatience
	if at := slices.IndexFunc(o.Pod.Containers, func(c evidence.ContainerState) bool { return !c.Ready }); at >= 0 {
		stop.Container = &o.Pod.Containers[at]
		if stop.Container.Waiting != "" {
			stop.Says = Says(stop.Container.Waiting, stop.Container.Message)
		}
	}
	if len(o.Pod.Containers) == 0 {
		stop.Says = "the kubelet of node " + o.Pod.Node + " has reported no container"
	} else if stop.Container != nil && stop.Container.Waiting != "" {
		patience = startPatience
	}
	// The scheduler's complaint is over, since the Pod has a Node.
	if event := g.recentEvent(o); event != nil && event.Reason != "FailedScheduling" {
		stop.Reason, stop.Says, patience = Failing, Says(event.Reason, event.Message), Patience
	}
	if o.Phase == "Running" {
		patience += o.Delay
	}
	return g.after(patience, latest(o.Changed, Condition(o, "PodScheduled").Since, ready.Since), stop)
}

// containerTrouble is empty for a container that runs, has finished, or is being started.
func (g *Graph) containerTrouble(c evidence.ContainerState) string {
	exit := ""
	if c.Exit != nil {
		exit = Says(c.Exit.Reason, fmt.Sprintf("exit code %d", c.Exit.Code))
	}
	switch {
	case c.Waiting == "ContainerCreating" || c.Waiting == "PodInitializing":
		return ""
	case c.Waiting == "CrashLoopBackOff" && exit != "":
		return c.Waiting + " after " + exit
	case c.Waiting != "":
		return Says(c.Waiting, c.Message)
	case c.Exit == nil:
		return ""
	case !c.Running && c.Exit.Code != 0:
		return exit
	case c.Restarts >= crashLoopRestarts && g.now.Sub(c.Exit.At) < crashLoopPeriod && (c.Running || !c.Ready):
		return fmt.Sprintf("restarted %d times, lately after %s", c.Restarts, exit)
	default:
		return ""
	}
}
