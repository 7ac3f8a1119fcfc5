package checks

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// requestRow stands in for the rows of applyverdict.Stages, since a named request is sent in place of the samples.
// Its other checks are in the request_ files.
func requestRow(in Input, id stage.ID) Row {
	own := in.With(probeset.OfRequest)
	writes := facts.Where(own, func(a *facts.Attempts) bool { return a.Has(probeset.DryRun) })
	validated := func(a *facts.Attempts) bool { return in.Entered(a, evidence.Validating) }
	switch {
	case id == stage.Concurrency && in.Find(evidence.ProbeStale) != nil:
		return concurrencyRow(in)
	case id == stage.Schema && slices.ContainsFunc(own, validated):
		return works("the request passed")
	case id == stage.Concurrency || len(own) == 0 || len(writes) == 0 && id != stage.Schema:
		return unseen("not on this request's path")
	}
	for _, phase := range facts.Phases {
		entered := facts.Where(writes, func(a *facts.Attempts) bool { return in.Entered(a, phase) })
		if facts.StageOf(phase) != id || len(entered) == 0 {
			continue
		}
		var met []string
		for _, a := range entered {
			met = append(met, facts.Matching(a.Probe, phase)...)
		}
		switch {
		case !in.WebhooksKnown(phase):
			return works(text.Count(len(entered), "dry run") + " passed")
		case len(met) == 0:
			return works("passed; no webhook matches")
		default:
			return works("passed " + text.Count(len(text.Distinct(met)), "webhook"))
		}
	}
	return unseen(wording.NotReached)
}

// aroundRequest makes a warning of a fault in a webhook, CRD or APIService that the named request does not meet.
func aroundRequest(in Input, found []Finding) []Finding {
	if in.Request == nil {
		return found
	}
	own := in.With(probeset.OfRequest | probeset.OfManifest)
	writes := slices.ContainsFunc(own, func(a *facts.Attempts) bool { return a.Has(probeset.DryRun) })
	note := "it does not affect this request"
	if deletesNamespace(in) {
		note += ", but may affect the objects in the namespace"
	}
	for i, f := range found {
		particular := slices.Contains(applyverdict.Stages, f.Stage) || f.Stage == stage.Aggregation
		// Our reviews pass admission, where a read does not.
		offPath := f.Impact >= finding.BlocksOthers || !writes && len(f.Explains) > 0
		if particular && offPath && f.Status != finding.Warn && !meetsRequest(in, own, f) && !f.HasSymptomAmong(found) {
			found[i].Status, found[i].Evidence = finding.Warn, append(slices.Clip(f.Evidence), note)
			found[i].Elsewhere = !deletesNamespace(in)
		}
	}
	return found
}

func deletesNamespace(in Input) bool {
	return in.Request.Verb == evidence.VerbDelete && in.Request.Resource == "namespaces"
}

func meetsRequest(in Input, own []*facts.Attempts, f Finding) bool {
	// The namespace controller does not finish while any API is missing from discovery.
	if f.ID == namespaceStuckID || deletesNamespace(in) && f.Stage == stage.Aggregation {
		return true
	}
	met := []string{in.Request.Resource, in.Request.APIService}
	refs := slices.Clone(in.Request.Webhooks)
	for _, a := range own {
		if slices.Contains(f.Explains, probeset.PurposeOf(a.Probe)) {
			return true
		}
		refs = append(refs, a.Matches...)
	}
	for _, ref := range refs {
		met = append(met, ref.Name)
	}
	return slices.ContainsFunc(text.Distinct(met), func(name string) bool { return name == f.Culprit || slices.Contains(f.Suspects, name) })
}

// probeAbout is the probe of a named request that has a subject, or nil.
func probeAbout(in Input, subject string) *facts.Attempts {
	for _, a := range in.Probed {
		if a.Subject == subject && a.Has(probeset.OfRequest) {
			return a
		}
	}
	return nil
}

// groupBy keeps the order in which each key first appears.
func groupBy[T any](items []T, key func(T) string) (groups [][]T) {
	places := map[string]int{}
	for _, item := range items {
		at, seen := places[key(item)]
		if !seen {
			at, groups = len(groups), append(groups, nil)
			places[key(item)] = at
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}

// refusedByRule reports a no that the real request would get too.
func refusedByRule(a *facts.Attempts) bool {
	switch {
	case !a.Answered() || a.OK() || a.Failed() && !a.Fault.Refusal || a.Fault.Kind == classify.WebhookNoDryRun:
		return false
	case probeset.DefersEviction(a.Probe):
		return false
	case a.Code == http.StatusNotFound || a.Code == http.StatusConflict:
		// The object changed or went away during the run.
		return a.Fault.Webhook
	case a.Kind == evidence.ProbeControllerWrite:
		// The controller has permissions of its own. A bare 422 is a patch that no longer fits.
		outdated := a.Fault.Vague && a.Code == http.StatusUnprocessableEntity
		return !probeset.Forbidden(a.Probe) && !outdated
	default:
		return true
	}
}

func requestRefused(in Input) (findings []Finding) {
	refused := facts.Where(in.With(probeset.OfRequest), func(a *facts.Attempts) bool {
		if a.Kind == evidence.ProbeKubelet {
			return in.Request.Verb == evidence.VerbLogs && lacksLogPermission(a)
		}
		return refusedByRule(a)
	})
	for _, same := range groupBy(refused, func(a *facts.Attempts) string { return string(a.Fault.Kind) + a.Fault.Culprit }) {
		findings = append(findings, refusal(in, same))
	}
	if r := in.Request; r != nil && r.Refused.Verb != "" {
		user := cmp.Or(in.User, &evidence.User{Name: "you"}).Name
		step := string(r.Verb)
		if r.Verb == evidence.VerbDrain {
			step = "cordon"
		}
		findings = append(findings, Finding{
			Stage: stage.Authz, Status: finding.Fail, Culprit: user,
			Summary:  "the " + step + " of " + r.Title + " is refused: " + user + " may not " + r.Refused.String(),
			Evidence: []string{"an access review says no"}, Explains: facts.Purposes(in.All(evidence.ProbePermission)...),
			Next: next(askWhy(in, r.Refused)),
		})
	} else if r != nil && r.NotRunning != "" {
		findings = append(findings, Finding{
			Stage: stage.Watch, Status: finding.Fail, Culprit: r.Title, Basis: finding.FromConfig,
			Summary: "an exec in " + r.Title + " would fail: " + r.NotRunning,
			Next:    next(command.Kubectl(r.Namespace, "describe pod %s", r.Name)),
		})
	}
	return findings
}

func refusal(in Input, same []*facts.Attempts) Finding {
	a := same[0]
	why := errorSummary(a)
	if a.Fault.Detail != "" {
		why += ": " + wording.Excerpt(a.Fault.Detail)
	}
	if a.Kind == evidence.ProbeControllerWrite && a.Fault.Object != "" {
		// Its name is one that we made up.
		why = strings.Replace(why, a.Fault.Object, "it", 1)
	}
	f := failed(Finding{Summary: a.One() + " is refused: " + why}, same)
	if a.Fault.Kind == classify.QuotaExceeded {
		f.Next = next(command.Kubectl(in.Target.Namespace, "describe resourcequota %s", a.Fault.Culprit))
	}
	f.Impact = finding.Blocks
	if a.Kind == evidence.ProbeControllerWrite {
		f.Evidence = append(f.Evidence, "we sent it as you: a rule that looks at the user may treat its controller otherwise")
		if !slices.ContainsFunc(same, func(a *facts.Attempts) bool { return neededNow(in, a) }) {
			f.Status, f.Impact, f.Summary = finding.Warn, finding.Advises, a.One()+" would be refused later: "+why
		}
	}
	if !a.Fault.Webhook {
		if probeset.Forbidden(a.Probe) && in.Request != nil && in.Request.Namespace == "" {
			// The error's own suggestion would ask about one namespace.
			f.Next = next(askWhy(in, a.Access))
		}
		stages := a.Fault.Stages()
		if len(stages) == 0 {
			stages = attribution.OfFailure(in.Facts, a)
		}
		return placed(f, stages, a)
	}
	phase, certain := in.PhaseOf(a)
	if !certain {
		f.Basis = finding.Inferred
		f.Evidence = append(f.Evidence, "it may be in the other phase of admission: neither the error nor the configurations tell")
	}
	return advice.AboutWebhook(in.Facts, f, phase, a.Fault.Culprit)
}

// neededNow is false for a controller's write that only a later rollout or delete calls for.
func neededNow(in Input, a *facts.Attempts) bool {
	for _, write := range in.ControllerWrites {
		if write.Subject == a.Subject {
			return write.Awaited
		}
	}
	return !slices.ContainsFunc(allDeletions(in), func(d evidence.Deletion) bool {
		return !overdue(in, d) && slices.ContainsFunc(d.Finalizers, func(f evidence.Finalizer) bool { return f.Removal == a.Subject })
	})
}

// askWhy is the question that shows the near misses of a permission.
func askWhy(in Input, access evidence.Access) command.Command {
	return askAbout(access, in.Target.As, cmp.Or(in.Request, &evidence.Request{}).Namespace)
}

// askAbout is about the caller if user is empty, and about all namespaces if namespace is.
func askAbout(access evidence.Access, user, namespace string) command.Command {
	resource := strings.TrimSuffix(access.Resource+"."+access.Group, ".")
	ask := command.New("kubectl reqpath whoami-can %s %s", access.Verb, resource)
	if access.Subresource != "" {
		ask = ask.Then("--subresource %s", access.Subresource)
	}
	if user != "" {
		ask = ask.Then("--as %s", user)
	}
	if namespace == "" {
		return ask.Then("-A")
	}
	return ask.Then("-n %s", namespace)
}
