package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func (r reporter) runFacts() RunFacts {
	run := RunFacts{
		Context: r.Target.Context, Server: r.Target.Server, Version: r.Version, Namespace: r.Target.Namespace,
		Started: r.Started, Seconds: *seconds(r.Elapsed), Requests: r.Requests, APIServers: r.APIServers(), Limits: text.Distinct(r.limits()),
		Writes: len(facts.Where(r.Sent, func(p evidence.Probe) bool { return probeset.Has(p.Kind, probeset.Stores) && p.OK() })),
	}
	run.Platform = r.Platform.Name
	who := cmp.Or(run.Context, r.Server.Host)
	if run.APIServers > 1 {
		who += fmt.Sprintf(" (%s, %d apiservers seen)", cmp.Or(r.Version, "version unknown"), run.APIServers)
	} else if r.Version != "" {
		who += " (" + r.Version + ")"
	}
	if r.User != nil {
		run.User, run.Groups = r.User.Name, r.User.Groups
		who += " as " + run.User
	}
	run.Stored = r.DryRuns.Stored
	run.Summary = fmt.Sprintf("%s in %s, %s in %s, %s", who, run.Namespace, text.Count(r.Requests, "request"), text.Duration(r.Elapsed),
		text.Written(run.Writes, len(run.Stored)))
	return run
}

// limits says what the run could not see, and why.
func (r reporter) limits() (limits []string) {
	note := func(applies bool, limit string) {
		if applies {
			limits = append(limits, limit)
		}
	}
	note(r.Cut == evidence.CutByDeadline, "the run was cut short by --timeout="+r.Settings.Timeout.String())
	note(r.Cut == evidence.CutByInterrupt, "the run was interrupted")
	if !r.Reached {
		return limits
	}
	if r.Metrics != nil {
		note(r.Metrics.Gap != "", "metrics could not be subtracted: "+r.Metrics.Gap)
	} else if r.Confined() {
		note(true, "without cluster-wide access, times are estimates and other clients unseen")
	} else if scrape := r.Lookup("get", "/metrics"); scrape != nil {
		why := wording.Obstacle(scrape)
		if why == wording.NotReached {
			why = wording.Excerpt(wording.Outcome(*scrape))
		}
		note(true, "no metrics ("+why+"): times are estimates, and other clients are unseen")
	}
	note(r.Settings.Window > 0 && r.traffic() == nil, "--window was skipped, since it needs the metrics")
	measured := len(r.ByAPIServer())
	note(r.Measured && measured < r.APIServers(), fmt.Sprintf("the metrics are those of %d of the %d apiservers", measured, r.APIServers()))
	reached := max(r.APIServers(), 1)
	note(r.ServerLeases > reached, fmt.Sprintf("Leases show %d apiservers, and this run reached %d: the others were not tried", r.ServerLeases, reached))
	limits = append(limits, r.stallNote())
	needed := r.neededPermissions()
	if r.Confined() {
		const named = 2
		note(len(needed) > 0, "a fuller view needs: "+text.List(needed, named))
	} else {
		note(len(needed) > 0 && checks.Anonymous(r.Input) == nil, "a fuller view needs: "+strings.Join(needed, ", "))
	}
	note(r.Manifest != nil && r.Manifest.PoliciesUnread != "" && !r.Confined(),
		"admission policies could not be listed, so they are missing from each object's chain")
	note(r.Shed, "workloads and watches were not read, to spare the apiserver: add --deep")
	note(r.EventsUnread > 0, text.Count(r.EventsUnread, "Event")+" were not searched for failed creates, to spare etcd: add --deep")
	for _, p := range r.Probes {
		if p.Kind == evidence.ProbeLookup && p.Withheld {
			note(true, wording.Permission(p.Access)+" was given up: "+wording.Excerpt(p.Message))
		}
	}
	limits = append(limits, r.refusedByPolicy(), r.untriedEvictions())
	limits = append(limits, r.standInNote(), r.Controllers.Limit())
	if r.Manifest != nil && r.Manifest.Release != nil {
		limits = append(limits, r.Manifest.Release.Limits...)
	}
	limits = append(limits, r.sideEffects()...)
	for _, canary := range r.Canaries {
		note(canary.Skipped != "", "no canary in "+canary.Resource+": "+wording.Excerpt(canary.Skipped))
	}
	for _, h := range r.Handlers {
		note(h.Problem != "" && h.Source != "", "the metrics of webhook "+h.Webhook+" at "+h.Source+" were not read: "+wording.Excerpt(h.Problem))
	}
	return limits
}

// stalled are the slow requests that no finding accounts for, since no repeat was as slow.
func (r reporter) stalled() (slow []evidence.Probe) {
	for _, a := range r.With(probeset.TestsPath) {
		// A first try may take a few times the delay of a finding, while it fills caches.
		const coldFactor = 5
		slow = append(slow, facts.Where(a.Tries, func(p evidence.Probe) bool {
			explains := func(f finding.Finding) bool {
				return f.Status == Fail && (p.Pending || probeset.Failed(p) || slices.Contains(f.Explains, probeset.PurposeOf(p))) || coldFactor*f.Took >= r.Net(p)
			}
			return r.Net(p) >= r.SlowAfter && !slices.ContainsFunc(r.found, explains)
		})...)
	}
	return slow
}

// stallNote is empty if nothing stalled.
func (r reporter) stallNote() string {
	slow := r.stalled()
	if len(slow) == 0 {
		return ""
	}
	longest := slices.MaxFunc(slow, func(a, b evidence.Probe) int { return cmp.Compare(a.Elapsed, b.Elapsed) })
	return fmt.Sprintf("%s stalled, for up to %s (%s), and no repeat confirmed it",
		text.Count(len(slow), "request"), text.Duration(longest.Elapsed), probeset.Name(longest))
}

// refusedSample is a test object that a policy refuses, which is no fault. It is nil if there is none.
func (r reporter) refusedSample() *facts.Attempts {
	for _, a := range r.All(evidence.ProbeCreate) {
		explained := slices.ContainsFunc(r.found, finding.Finding{Explains: facts.Purposes(a)}.ExplainedBy)
		if a.Fault.Refusal && !explained && a.Fault.Stage != stage.Authz && a.Fault.Stage != stage.Authn {
			return a
		}
	}
	return nil
}

// refusedByPolicy tells why samples stopped early. It is empty if none did.
func (r reporter) refusedByPolicy() string {
	a := r.refusedSample()
	if a == nil {
		return ""
	}
	why := wording.Excerpt(a.Message)
	if len(a.Fault.Policies) > 0 {
		why = a.Fault.Summary
	}
	return "a policy refuses our test " + a.Noun() + ", which is no fault (" + why + "); -f tries your own objects"
}

// sideEffects qualifies "nothing written", for the webhooks that act on a dry run.
func (r reporter) sideEffects() (effects []string) {
	note := func(webhook evidence.WebhookRef, p evidence.Probe) {
		vendor := probeset.VendorOf(webhook.Name)
		meetsNoPolicy := vendor.Engine && (vendor.Owns(p.Access.Group) || !probeset.Has(p.Kind, probeset.Sample))
		if vendor.SideEffect != "" && !meetsNoPolicy && (p.OK() || probeset.FaultOf(p).Refusal) {
			effects = append(effects, vendor.Name+" "+vendor.SideEffect)
		}
	}
	for _, p := range r.Sent {
		if probeset.Has(p.Kind, probeset.DryRun) {
			for _, webhook := range p.Matches {
				note(webhook, p)
			}
		}
	}
	if r.Manifest == nil {
		return effects
	}
	for _, object := range r.Manifest.Objects {
		var chain []evidence.Link
		if object.Write != nil {
			chain = object.Write.Chain
		}
		if object.Pods != nil {
			chain = slices.Concat(chain, object.Pods.Chain)
		}
		for _, link := range chain {
			if vendor := probeset.VendorOf(link.Name); link.Match != string(match.No) && vendor.SideEffect != "" {
				effects = append(effects, vendor.Name+" "+vendor.SideEffect)
			}
		}
	}
	return effects
}

// neededPermissions has, for a confined user, only the reads of their own namespace: they will never be given more.
func (r reporter) neededPermissions() (needed []string) {
	confined := r.Confined()
	for _, p := range r.Permissions {
		if !p.Optional && !confined && r.Denied(p.Access) {
			needed = append(needed, wording.Permission(p.Access))
		}
	}
	for _, p := range r.Sent {
		ownRead := p.Method == http.MethodGet && strings.Contains(p.Path, "/namespaces/"+r.Target.Namespace+"/")
		if confined && !ownRead {
			continue
		}
		// Most apiservers do not serve /flagz, and refuse it before they say so.
		if !probeset.Has(p.Kind, probeset.OffPath) && p.Access.URL != "/flagz" && probeset.Forbidden(p) && !r.idleSearch(p) {
			needed = append(needed, wording.Permission(p.Access))
		}
	}
	slices.Sort(needed)
	return text.Distinct(needed)
}

// idleSearch is true of a search for a hot loop among objects that changed too slowly during the run to hide one.
func (r reporter) idleSearch(p evidence.Probe) bool {
	if p.Kind != evidence.ProbeReplay || r.Request != nil || r.Manifest != nil {
		return false
	}
	return revision.ChangeRates(&r.Run)[clientload.Resource(p.Access)] < revision.LoopingRate
}

func (r reporter) webhookStatuses() []WebhookStatus {
	statuses := []WebhookStatus{}
	for _, w := range r.Webhooks {
		status := WebhookStatus{
			Name: w.Name, Configuration: w.Configuration, Stage: facts.StageOf(w.Phase),
			FailurePolicy: wording.FailurePolicy(w.FailOpen), TimeoutSeconds: w.Timeout.Seconds(),
		}
		status.Exercised, status.Summary = r.Exercised(w)
		if calls := r.WebhookCalls(w.Phase, w.Name).Histogram(); calls.Count > 0 {
			status.Calls, status.Seconds = whole(calls.Count), seconds(calls.Mean())
		}
		if handler, mean := r.Handler(w.Phase, w.Name); handler.Calls > 0 {
			status.HandlerSeconds = seconds(mean)
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func (r reporter) probeResults() []ProbeResult {
	results := []ProbeResult{}
	for _, p := range r.Probes {
		results = append(results, ProbeResult{
			Name: probeset.Name(p), Method: p.Method, Path: p.Path, Started: p.Start, Seconds: *seconds(p.Elapsed), Code: p.Code, AuditID: p.AuditID,
		})
	}
	return results
}
