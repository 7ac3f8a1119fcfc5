package controllers

import (
	"fmt"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// known is the object by which people know a stop. A Pod's own name changes each time that it is replaced.
func known(stop workload.Stop) evidence.ObjectRef {
	if root := stop.Root(); root.Pod != nil && root.Owner.Name != "" {
		return root.Owner
	}
	return stop.Root().ObjectRef
}

// subject begins a sentence about where a walk stopped.
func subject(stop workload.Stop) string {
	if len(stop.Path) == 1 {
		return workload.Title(stop.At().ObjectRef)
	}
	return workload.Title(stop.Root().ObjectRef) + " waits for " + workload.Title(stop.At().ObjectRef) + ", which"
}

// saying ends a sentence with the status's own words, if there are any.
func saying(words string) string {
	if words == "" {
		return ""
	}
	return ": " + wording.Excerpt(words)
}

// inFull is a line of evidence for words that a sentence had to cut, and is otherwise empty.
func inFull(words string) string {
	if wording.Excerpt(words) == text.Inert(words) {
		return ""
	}
	return "in full: " + wording.Quote(words)
}

// readiness is empty for an object that runs no Pods.
func readiness(o *evidence.LiveObject) string {
	r := o.Replicas
	if r == nil || r.Wanted == 0 {
		return ""
	}
	pods := text.Count(int(r.Wanted), "Pod")
	if r.Updated < min(r.Existing, r.Wanted) {
		return fmt.Sprintf("%s has updated %d of %s", workload.Title(o.ObjectRef), r.Updated, pods)
	}
	if r.Updated < r.Existing && r.Ready < r.Wanted {
		pods = text.Count(int(r.Wanted), "new Pod")
	}
	return fmt.Sprintf("%s has %d of %s ready", workload.Title(o.ObjectRef), min(r.Ready, r.Wanted), pods)
}

// typeOf is an object's type as kubectl takes it.
func typeOf(o *evidence.LiveObject) string {
	if workload.KindOf(o.ObjectRef) != nil {
		return strings.ToLower(o.Kind)
	}
	return strings.TrimSuffix(o.Resource+"."+o.Group, ".")
}

func describe(o *evidence.LiveObject) command.Command {
	return command.Kubectl(o.Namespace, "describe %s %s", typeOf(o), o.Name)
}

func componentLog(component string) command.Command {
	if component == workload.Scheduler {
		return command.New("kubectl -n kube-system logs -l component=kube-scheduler --tail=100")
	}
	return command.New("kubectl -n kube-system logs -l component=kube-controller-manager --tail=100")
}

func commands(list ...command.Command) []command.Command { return list }
