package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// requestVerdict is the answer about a named request when nothing is slow or failing. It says what was tried.
func (r reporter) requestVerdict(objects []ObjectResult) (Status, string) {
	request := r.Request
	switch {
	case request.NotSent != "":
		return Unknown, fmt.Sprintf("the %s of %s was not tried: %s", request.Verb, request.Title, wording.Excerpt(request.NotSent))
	case len(r.Deletions) > 0 && request.Verb != evidence.VerbDrain && (r.Deletions[0].Gone || !r.Deletions[0].Due.IsZero()):
		return r.terminatingVerdict(r.Deletions[0])
	case request.Verb == evidence.VerbDrain:
		return r.drainVerdict()
	case request.Verb == evidence.VerbLogs || request.Verb == evidence.VerbExec:
		return r.kubeletVerdict()
	case request.Verb == evidence.VerbGet || request.Verb == evidence.VerbList:
		return r.readVerdict()
	default:
		return r.writeVerdict(objects)
	}
}

// unsettled words a probe that neither passed nor is a fault. It takes nil for one that was not sent.
func unsettled(a *facts.Attempts) string {
	switch {
	case a == nil:
		return "the run ended before the request was answered"
	case probeset.Forbidden(a.Probe):
		return a.One() + " cannot be tried: that needs " + wording.Permission(a.Access)
	default:
		return a.One() + " did not pass: " + wording.Excerpt(a.Message)
	}
}

func (r reporter) terminatingVerdict(d evidence.Deletion) (Status, string) {
	switch {
	case d.Gone:
		return OK, d.Title + " was being deleted, and is gone now"
	case d.Due.After(r.Now):
		return OK, d.Title + " is shutting down, with " + text.Span(d.Due.Sub(r.Now)) + " of its grace period left"
	}
	summary := d.Title + " has been Terminating for " + text.Span(r.Now.Sub(d.Due))
	if len(d.Conditions) > 0 {
		return Unknown, summary + ", and its controller says: " + wording.Excerpt(d.Conditions[0].Message)
	}
	return Unknown, summary + "; ask again if it stays"
}

func (r reporter) writeVerdict(objects []ObjectResult) (Status, string) {
	writes := facts.Where(r.With(probeset.OfRequest), func(a *facts.Attempts) bool { return a.Has(probeset.DryRun) })
	var passed, open, awaited []string
	for _, d := range r.Deletions {
		for _, finalizer := range d.Finalizers {
			awaited = append(awaited, finalizer.Name)
			writes = slices.DeleteFunc(writes, func(a *facts.Attempts) bool { return a.Subject == finalizer.Removal })
		}
	}
	for _, a := range writes {
		if a.OK() {
			passed = append(passed, a.One())
		} else {
			open = append(open, unsettled(a))
		}
	}
	// The first is the user's own request, and the others follow from it.
	passed = passed[:min(len(passed), 1)]
	for _, o := range objects {
		if o.Status == Unknown || o.Status == Fail {
			open = append(open, o.Summary)
		} else if o.Pod != nil && o.Pod.Reached != "" && r.Objects[0].Pod.OK() {
			passed = append(passed, "a new Pod")
		}
	}
	if len(writes) == 0 {
		open = append(open, unsettled(cmp.Or(r.Find(evidence.ProbeNamedRead), r.Find(evidence.ProbeTargetRead))))
	}
	status, parts := OK, open
	if len(open) > 0 {
		status = Unknown
	}
	fares, state := r.Controllers.State()
	switch {
	case len(passed) == 0:
	case state != "" && len(open) == 0:
		parts = []string{"dry-run writes pass"}
	case len(passed) == 1:
		parts = slices.Insert(parts, 0, passed[0]+" passes as a dry run")
	default:
		parts = slices.Insert(parts, 0, strings.Join(passed, " and ")+" pass as dry runs")
	}
	if state != "" || fares == Unknown {
		parts = text.Distinct(slices.Insert(parts, 0, state))
		if fares == Unknown {
			status = Unknown
		}
	}
	if len(awaited) > 0 {
		parts = append(parts, "the real one would then wait for finalizer "+wording.Few(awaited))
	}
	return status, strings.Join(parts, "; ")
}

func (r reporter) drainVerdict() (Status, string) {
	lists := facts.Where(r.All(evidence.ProbeNamedRead), func(a *facts.Attempts) bool { return a.Access.Resource == "pods" })
	if len(lists) < max(len(r.Request.Nodes), 1) {
		return Unknown, unsettled(nil)
	}
	if failed := facts.Where(lists, func(a *facts.Attempts) bool { return !a.OK() }); len(failed) > 0 {
		return Unknown, unsettled(failed[0])
	}
	evictable := facts.Where(r.Request.Evictions, func(e evidence.Eviction) bool { return !e.DaemonSet })
	sent := facts.Where(r.All(evidence.ProbeNamedWrite), func(a *facts.Attempts) bool { return a.Access.Subresource == "eviction" })
	// A Pod that is gone needs no eviction.
	open := facts.Where(sent, func(a *facts.Attempts) bool { return !a.OK() && a.Code != http.StatusNotFound })
	pods := text.Count(len(evictable), "Pod") + " on " + r.Request.Title
	status, summary := OK, "dry-run evictions pass for "+pods
	switch {
	case len(evictable) == 0:
		summary = "there is no Pod to evict on " + r.Request.Title
	case len(open) > 0 && probeset.DefersEviction(open[0].Probe):
		status, summary = Unknown, fmt.Sprintf("dry-run evictions pass for %d of %s", len(sent)-len(open), pods)
	case len(open) > 0:
		status, summary = Unknown, fmt.Sprintf("dry-run evictions pass for %d of %s; %s", len(sent)-len(open), pods, unsettled(open[0]))
	case len(sent) < len(evictable):
		status, summary = Unknown, fmt.Sprintf("dry-run evictions pass for %d of %s; raise --timeout to try the rest", len(sent), pods)
	}
	if daemons := len(r.Request.Evictions) - len(evictable); daemons > 0 {
		summary += "; --ignore-daemonsets leaves " + text.Count(daemons, "other")
	}
	return status, summary
}

// heldNote is empty unless faults hold some of several Nodes.
func (r reporter) heldNote() string {
	var held []string
	faults := facts.Where(r.found, func(f finding.Finding) bool { return f.IsFault() && len(f.Nodes) > 0 })
	for _, f := range faults {
		held = append(held, f.Nodes...)
	}
	if len(faults) < 2 {
		return ""
	}
	return fmt.Sprintf("; %d of %s cannot be drained", len(text.Distinct(held)), r.Request.Title)
}

// requestTried is false if nothing was learnt about the named request, or a drain had no time for some Pods.
func (r reporter) requestTried() bool {
	if r.Request.NotSent != "" || r.untriedEvictions() != "" {
		return false
	}
	return len(r.Deletions) > 0 || slices.ContainsFunc(r.With(probeset.OfRequest), func(a *facts.Attempts) bool {
		return a.Answered() && !probeset.Forbidden(a.Probe) && a.Fault.Kind != classify.WebhookNoDryRun
	})
}

// untriedEvictions is empty unless a drain ran out of time.
func (r reporter) untriedEvictions() string {
	if r.Request == nil || r.Request.Verb != evidence.VerbDrain {
		return ""
	}
	sent := map[string]bool{}
	for _, p := range r.Sent {
		sent[p.Subject] = true
	}
	untried := facts.Where(r.Request.Evictions, func(e evidence.Eviction) bool { return !e.DaemonSet && !sent[e.Subject] })
	if len(untried) == 0 || r.Request.NotSent != "" {
		return ""
	}
	return "there was no time to try the eviction of " + text.Count(len(untried), "Pod") + ": raise --timeout"
}

func (r reporter) kubeletVerdict() (Status, string) {
	request, read, kubelet := r.Request, r.KubeletRead(), "its kubelet"
	if request.Node != nil {
		kubelet = "the kubelet of node " + request.Node.Name
	}
	status, summary := Unknown, unsettled(read)
	switch {
	case read != nil && read.OK():
		status, summary = OK, kubelet+" answers "+read.One()+" in "+text.Duration(read.Elapsed)
	case read != nil && read.Code == http.StatusBadRequest && !strings.Contains(read.Message, `" in pod "`):
		// Only the kubelet words a refusal as: container "c" in pod "p" is ...
		summary = kubelet + " was not asked, since the apiserver says: " + wording.Excerpt(read.Message)
	case read != nil && read.Code == http.StatusBadRequest:
		summary = kubelet + " answers, but " + wording.Excerpt(read.Message)
	}
	if request.Verb == evidence.VerbLogs {
		return status, summary
	}
	if !slices.ContainsFunc(r.Permissions, func(p evidence.Permission) bool { return p.Access.Subresource == "exec" && p.Allowed }) {
		return Unknown, "no review says that you may exec in " + request.Title + "; " + summary
	}
	summary = "you may exec in " + request.Title + ", and no command was run; " + summary
	var webhooks []string
	for _, ref := range request.Webhooks {
		webhooks = append(webhooks, ref.Name)
	}
	if len(webhooks) > 0 {
		return Unknown, summary + "; only a real exec shows what webhook " + wording.Few(webhooks) + " says"
	}
	return status, summary
}

func (r reporter) readVerdict() (Status, string) {
	read, page := r.Find(evidence.ProbeNamedRead), r.Request.Page
	if read == nil || !read.OK() {
		return Unknown, unsettled(read)
	}
	// Of Secrets only names and metadata are fetched, so the size would mislead.
	cost := func(pages float64) string {
		took := text.Duration(time.Duration(pages * float64(read.Elapsed)))
		if r.Request.Resource == "secrets" {
			return took
		}
		return took + " for " + text.Bytes(int64(pages*float64(read.Bytes)))
	}
	summary := read.One() + " takes " + cost(1)
	switch {
	case page == nil:
		return OK, summary
	case !page.More:
		return OK, summary + ", with " + text.Count(float64(page.Objects), "object")
	case page.Remaining == 0 || page.Objects == 0:
		return OK, fmt.Sprintf("%s, for the first %d objects", summary, page.Objects)
	default:
		all := page.Objects + page.Remaining
		return OK, fmt.Sprintf("listing all %d %s would take about %s", all, r.Request.Title, cost(float64(all)/float64(page.Objects)))
	}
}
