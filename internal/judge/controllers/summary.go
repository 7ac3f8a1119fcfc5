package controllers

import (
	"fmt"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Row is what shows that controllers act. It is empty if nothing does: objects that work may have been made long ago.
func (v *Verdict) Row() string {
	if len(v.Leases) == 0 {
		return ""
	}
	words := text.Count(len(v.Leases), "Lease") + " held"
	if underWay := facts.Where(v.stops, func(s workload.Stop) bool { return !s.Overdue }); len(underWay) > 0 {
		return fmt.Sprintf("%s, %d in progress", words, len(underWay))
	}
	if v.read.Working > 0 && !v.named() {
		return fmt.Sprintf("%s, %d up to date", words, v.read.Working)
	}
	return words
}

// State says how the named object fares when no finding does. It is empty for a kind that has nothing to show.
// A change that is under way is no fault, but one that takes a while is not known to work either.
func (v *Verdict) State() (finding.Status, string) {
	named := v.graph.Find(v.read.Named)
	switch {
	case named == nil:
		return finding.OK, ""
	case len(v.stops) == 0:
		return finding.OK, v.working(named)
	case v.stops[0].Overdue && len(v.allFindings()) > 0:
		return finding.Unknown, ""
	}
	stop := v.stops[0]
	progress := "in progress for " + text.Span(v.age(stop.Since))
	if !stop.Overdue && stop.Reason != workload.Failing && v.age(stop.Since) < workload.Patience {
		return finding.OK, workload.Title(stop.Root().ObjectRef) + " has been " + progress
	}
	state := "is not ready yet" + saying(stop.Says)
	switch {
	case stop.WaitsForController():
		state = lack(stop) + " yet"
	case stop.Reason == workload.Terminating:
		state = "is shutting down"
	}
	return finding.Unknown, progress + ": " + subject(stop) + " " + state
}

func (v *Verdict) working(named *evidence.LiveObject) string {
	title, words := workload.Title(named.ObjectRef), readiness(named)
	for _, summary := range []string{"Ready", "Available", "Complete", "ScalingActive", "Programmed", "Accepted"} {
		if words == "" && workload.Condition(named, summary).Status == "True" {
			words = title + " reports " + summary
		}
	}
	switch {
	case words == "" && named.Phase != "":
		words = title + " is " + wording.Excerpt(named.Phase)
	case words == "" && workload.KindOf(named.ObjectRef) == workload.Ingress && len(named.Needs) > 0:
		words = title + " and its Services report no trouble"
	case words == "" && !named.Due.IsZero():
		words = title + " has missed no run"
	}
	for _, o := range v.read.Objects {
		if changes := otherMutations(o.Pod); changes != "" && len(workload.Overwritten(o.Pod)) == 0 {
			return strings.TrimPrefix(words+"; "+changes, "; ")
		}
	}
	return words
}

// Limit says what was left unread. It is empty if nothing was.
func (v *Verdict) Limit() string {
	if len(v.read.Partial) == 0 {
		return ""
	}
	return "there are too many " + strings.Join(v.read.Partial, " and ") + " to read them all: name an object to follow it"
}
