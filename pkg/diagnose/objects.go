package diagnose

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// The words for what would become of an object.
const (
	created   = "would be created"
	updated   = "would be updated"
	deleted   = "would be deleted"
	unchanged = "unchanged"
	notKnown  = "not known"
	accepted  = "refused and ignored"
)

var actionWords = map[evidence.Action]string{
	evidence.ActionCreate: created, evidence.ActionUpdate: updated, evidence.ActionDelete: deleted, evidence.ActionNone: unchanged,
}

// applyVerdict is the answer when nothing is slow or failing.
func (r reporter) applyVerdict(objects []ObjectResult) (Status, string) {
	apply := "the apply"
	switch release := r.Manifest.Release; {
	case release == nil:
	case len(objects) == 1 && r.Objects[0].Part == evidence.PartCommand:
		return Unknown, "Helm's dry run gave nothing to check: " + objects[0].Summary
	case release.Install:
		apply = "the install of " + release.Name
	default:
		apply = "the upgrade of " + release.Name
	}
	counts := map[string]int{}
	for _, o := range objects {
		switch o.Status {
		case Unknown:
			counts[notKnown]++
		case Fail:
			counts[accepted]++
		default:
			counts[actionWords[o.Action]]++
		}
	}
	status, verdict := OK, apply+" would pass: "
	if counts[notKnown]+counts[accepted] > 0 {
		status, verdict = Unknown, "nothing is known to stop "+apply+": "
	}
	all := text.Count(len(objects), "object")
	var parts []string
	for _, outcome := range []string{created, updated, deleted, unchanged, notKnown, accepted} {
		if counts[outcome] == len(objects) {
			return status, verdict + all + " " + outcome
		}
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], strings.TrimPrefix(outcome, "would be ")))
		}
	}
	line := verdict + strings.Join(parts, ", ")
	if status == OK && len(line) > healthyWidth {
		return status, fmt.Sprintf("%s%d of %s would change", verdict, len(objects)-counts[unchanged], all)
	}
	return status, line
}

// A report lists this many admitters that match and this many that do not, so that it does not grow with objects times webhooks.
const mostAdmittersListed = 10_000

// chainLister words the objects' chains while there is room for them.
type chainLister struct {
	// known has each link's wording, since most objects share their links.
	known            map[evidence.Link]Admitter
	matched, skipped int
}

// objectResults is nil for a run without a manifest.
func (r reporter) objectResults() []ObjectResult {
	if len(r.Objects) == 0 {
		return nil
	}
	results := make([]ObjectResult, len(r.Objects))
	var troubled, others []int
	for i, o := range r.Objects {
		if o.Trouble != nil {
			troubled = append(troubled, i)
		} else {
			others = append(others, i)
		}
	}
	admitters := &chainLister{known: map[evidence.Link]Admitter{}}
	for _, i := range append(troubled, others...) {
		o := r.Objects[i]
		worst := r.worstOf(o)
		result := ObjectResult{
			Source: o.Source, APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, Action: o.Action,
			Status: worst.Status, Summary: strings.Join(text.Distinct(append([]string{worst.Summary}, o.Notes...)), "; "),
			Stage: worst.Stage, Culprit: worst.Culprit, Evidence: text.Distinct(worst.Evidence), Next: r.lines(worst.Next...),
			Conflicts: []FieldConflict{}, Policies: publishPolicies(worst.Policies), WriteResult: r.writeResult(o.Own, admitters),
		}
		for _, c := range o.Conflicts {
			autoscaler, lastWrite := o.Owner(c)
			result.Conflicts = append(result.Conflicts, FieldConflict{c.Field, c.Manager, lastWrite, c.Live, c.Sent, autoscaler})
		}
		if o.Pod != nil {
			result.Pod = new(r.writeResult(o.Pod, admitters))
		}
		results[i] = result
	}
	return results
}

// unlistedNote is empty unless some object's chain is not listed whole.
func unlistedNote(objects []ObjectResult) string {
	short := facts.Where(objects, func(o ObjectResult) bool { return o.Unlisted > 0 || o.Pod != nil && o.Pod.Unlisted > 0 })
	if len(short) == 0 {
		return ""
	}
	return "the input is long, so the webhooks of " + text.Count(len(short), "object") + " are not all listed; the verdicts use them all"
}

// standInNote is empty unless objects were tried outside their own namespace.
func (r reporter) standInNote() string {
	var standIns []string
	for _, o := range r.Objects {
		if o.Own != nil && o.Own.StandIn != nil {
			standIns = append(standIns, o.Own.StandIn.Namespace)
		}
	}
	if len(standIns) == 0 {
		return ""
	}
	return "namespace " + wording.Few(standIns) + " stood in for a new one, for " + text.Count(len(standIns), "object") +
		": that cannot show the new one's quotas and LimitRanges, or rules that go by its name"
}

// uncheckedNote is empty unless the run ended with objects that it had not got to.
func (r reporter) uncheckedNote() string {
	unchecked := len(facts.Where(r.Objects, (*applyverdict.Object).Unchecked))
	switch {
	case unchecked == 0 || !r.Reached:
		return ""
	case len(r.Objects) == 1:
		return "; the object was not checked"
	case r.Cut == evidence.CutByDeadline:
		return fmt.Sprintf("; %d of %d objects were not checked: raise --timeout", unchecked, len(r.Objects))
	default:
		return fmt.Sprintf("; %d of %d objects were not checked", unchecked, len(r.Objects))
	}
}

// worstOf is the object's trouble, unless its time is worse news.
func (r reporter) worstOf(o *applyverdict.Object) finding.Finding {
	worst := finding.Finding{Status: OK, Summary: actionWords[o.Action]}
	if r.Request != nil {
		// Of a named workload, only the Pod is followed as an object.
		worst.Summary = "a new Pod would be admitted"
	}
	switch {
	case o.Trouble != nil:
		worst = o.Trouble.Finding
	case o.Own != nil && len(o.Own.Changes) > 0:
		worst.Summary += "; the server changes it"
	case o.Pod != nil && len(o.Pod.Changes) > 0:
		worst.Summary += "; the server changes its Pods"
	}
	if at := o.Explaining(r.found); at >= 0 {
		worst.Culprit, worst.Evidence = r.found[at].Culprit, nil
	}
	for _, w := range o.Writes() {
		s, what := w.Slowest, "it"
		if w == o.Pod {
			what = "a new Pod"
		}
		if status := r.Grade(s.Took); w.OK() && worst.Status != Unknown && finding.Worse(status, worst.Status) {
			summary := worst.Summary + "; " + what + " waits " + text.Duration(s.Took) + " for " + s.Culprit()
			worst = finding.Finding{Status: status, Stage: s.Stage, Culprit: s.Culprit(), Summary: summary}
		}
	}
	return worst
}

// writeResult takes nil for nothing sent.
func (r reporter) writeResult(w *applyverdict.Write, lister *chainLister) WriteResult {
	result := WriteResult{Admission: []Admitter{}, Skipped: []Admitter{}, Changes: []FieldChange{}, Warnings: []string{}}
	if w == nil || w.Withheld {
		return result
	}
	result.Reached, result.Seconds, result.Warnings = w.Stage, seconds(w.Elapsed), text.Distinct(w.Warnings)
	if w.OK() {
		result.Reached = stage.Validating
	}
	result.Unlisted = w.Unlisted
	// A list is whole or absent.
	listsMatched, listsSkipped := lister.matched < mostAdmittersListed, lister.skipped < mostAdmittersListed
	for _, link := range w.Chain {
		named := link.Name == w.Fault.Culprit && facts.StageOf(link.Phase) == w.Stage
		refused := named && (!link.Policy || strings.Contains(w.Message, "'"+link.Configuration+"'"))
		if refused {
			link.Match, link.Reason = string(match.Yes), ""
		}
		skipped := link.Match == string(match.No)
		if skipped && !listsSkipped || !skipped && !listsMatched {
			result.Unlisted++
			continue
		}
		if _, ok := lister.known[link]; !ok {
			lister.known[link] = r.admitter(link)
		}
		admitter := lister.known[link]
		if refused {
			admitter.Summary += "; refused it"
		}
		if skipped {
			result.Skipped = append(result.Skipped, admitter)
		} else {
			result.Admission = append(result.Admission, admitter)
		}
	}
	lister.matched += len(result.Admission)
	lister.skipped += len(result.Skipped)
	for _, c := range w.Changes {
		result.Changes = append(result.Changes, FieldChange{Path: c.Path, Sent: c.Sent, Stored: c.Stored, By: r.mutatorOf(w, c)})
	}
	return result
}

func (r reporter) admitter(link evidence.Link) Admitter {
	a := Admitter{
		Name: link.Name, Type: "webhook", Stage: facts.StageOf(link.Phase), Configuration: link.Configuration, Match: link.Match, Reason: link.Reason,
	}
	describe := r.describeWebhook
	if link.Policy {
		a.Type, describe = "policy", r.describePolicy
	}
	if link.Match != string(match.No) {
		describe(&a, link)
	}
	if link.Match == string(match.Maybe) {
		a.Summary += "; maybe: " + cmp.Or(link.Reason, "diagnose this object alone to see why")
	}
	return a
}

func (r reporter) describeWebhook(a *Admitter, link evidence.Link) {
	for _, w := range facts.Where(r.Webhooks, func(w evidence.Webhook) bool { return w.WebhookRef == link.WebhookRef }) {
		a.FailurePolicy, a.TimeoutSeconds = wording.FailurePolicy(w.FailOpen), w.Timeout.Seconds()
		a.Summary = "failurePolicy " + a.FailurePolicy + ", timeout " + text.Duration(w.Timeout)
	}
	if calls := r.WebhookCalls(link.Phase, link.Name).Histogram(); calls.Count > 0 {
		a.Calls, a.Seconds = whole(calls.Count), seconds(calls.Mean())
		a.Summary = text.Duration(calls.Mean()) + " a call, " + a.Summary
	} else if r.Measured {
		a.Summary = "not called, " + a.Summary
	}
}

// describePolicy has only the plugin's time to offer: the server records none for a policy that passes.
func (r reporter) describePolicy(a *Admitter, link evidence.Link) {
	for _, policy := range r.Manifest.Policies {
		if policy.Phase == link.Phase && policy.Name == link.Name && policy.Binding == link.Configuration {
			a.FailurePolicy = wording.FailurePolicy(policy.FailOpen)
			a.Summary = "policy with binding " + policy.Binding + ", failurePolicy " + a.FailurePolicy
			for _, action := range policy.Actions {
				a.Summary += ", " + string(action)
			}
		}
	}
	if runs := r.During.Of(evidence.PluginTime).In(link.Phase).Named(facts.PolicyPlugins[link.Phase]).Histogram(); runs.Count > 0 {
		a.Summary += "; all policies together take " + text.Duration(runs.Mean())
	}
}

// Each change names its possible authors, and hundreds of them would say nothing.
const mostMutatorsNamed = 10

// mutatorOf names what changed an object. Only the audit log records which mutator patched what.
func (r reporter) mutatorOf(w *applyverdict.Write, change evidence.Change) string {
	if change.Signed {
		return change.Plugin
	}
	names := append([]string{change.Plugin}, w.Matching(evidence.Mutating)...)
	if more := len(names) - mostMutatorsNamed; more > 1 {
		names = append(names[:mostMutatorsNamed], fmt.Sprintf("one of %d more mutators", more))
	}
	if !r.WebhooksKnown(evidence.Mutating) {
		names = append(names, "a webhook that you may not list")
	}
	if w.DefaultsUnread {
		names = append(names, "a default of the CRD")
	}
	return cmp.Or(text.Either(text.Distinct(names)), "the apiserver itself")
}
