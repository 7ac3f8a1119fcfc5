package checks

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// withOrigins takes each finding one step further, to the object that has to change. Ids and culprits stay as they are.
func withOrigins(in Input, found []Finding) (traced []Finding) {
	for _, f := range found {
		toldByAnother := func(other Finding) bool {
			return other.ID != f.ID && other.Stage == f.Stage && other.Culprit == f.Culprit
		}
		if f.ID == quotaExhaustedID && slices.ContainsFunc(found, toldByAnother) {
			if f.Basis != finding.FromConfig {
				traced = append(traced, f)
			}
			continue
		}
		// Some findings share their lists with the verdicts on objects.
		f.Evidence, f.Next = slices.Clone(f.Evidence), slices.Clip(f.Next)
		traced = append(traced, withOwnDenial(in, withOperator(in, withDefinition(in, withLimitRange(in, f)))))
	}
	return traced
}

// fullQuotas are those that no sample was refused by.
func fullQuotas(in Input, told []Finding) (findings []Finding) {
	for _, q := range in.FullQuotas {
		if slices.ContainsFunc(told, func(f Finding) bool { return f.Culprit == q.Name }) {
			continue
		}
		var amounts []string
		for _, name := range slices.Sorted(maps.Keys(q.Hard)) {
			amounts = append(amounts, fmt.Sprintf("%s is at %s of %s", name, new(q.Used[name]), new(q.Hard[name])))
		}
		findings = append(findings, Finding{
			Stage: stage.Validating, Status: finding.Warn, Culprit: q.Name, Basis: finding.FromConfig,
			Summary: "quota " + q.Name + " has no room: " + wording.Few(amounts),
			Next:    next(command.Kubectl(q.Namespace, "describe resourcequota %s", q.Name)),
		})
	}
	return findings
}

func withLimitRange(in Input, f Finding) Finding {
	defaults := facts.Where(in.Origins.Defaults, func(d evidence.QuotaDefault) bool { return f.Stage == stage.Validating && d.Quota == f.Culprit })
	if len(defaults) == 0 {
		return f
	}
	d := defaults[0]
	f.Summary += fmt.Sprintf("; LimitRange %s fills it with a default %s of %s", d.LimitRange, d.Resource, d.Default)
	for _, d := range defaults {
		line := fmt.Sprintf("%s: the default went to %s, for %s of the quota's %s", d.Resource, text.Count(d.Containers, "container"), d.Taken, d.Hard)
		if d.Containers == 0 {
			line = fmt.Sprintf("the Pod sets no %s, so each of its containers asks for %s of %s", d.Resource, d.Default, d.Hard)
		}
		f.Evidence = append(f.Evidence, line)
	}
	f.Evidence = append(f.Evidence, "set it in the workloads, or lower the default; running Pods keep theirs until they are replaced")
	f.Next = slices.Insert(f.Next, 0, command.Kubectl(d.Namespace, "describe limitrange %s", d.LimitRange))
	return f
}

func withDefinition(in Input, f Finding) Finding {
	at := slices.IndexFunc(in.Origins.Definitions, func(d evidence.Definition) bool { return d.Field == f.Culprit })
	if at < 0 || f.ID != applyverdict.Refused || f.Stage != stage.Schema {
		return f
	}
	d := in.Origins.Definitions[at]
	installed := "CRD " + d.Name + " was last changed " + text.Span(max(in.Now.Sub(d.Changed), 0)) + " ago"
	if d.Manager != "" {
		installed += ", by " + d.Manager
	}
	if d.Release != "" {
		installed += " (" + d.Release + ")"
	}
	switch {
	case d.KnownIn != "":
		f.Summary += "; only version " + d.KnownIn + " of CRD " + d.Name + " has it"
		f.Evidence = append(f.Evidence, installed)
	case d.Similar != "":
		f.Summary += "; did you mean " + d.Similar + "?"
		f.Evidence = append(f.Evidence, installed)
	default:
		f.Summary += "; the installed " + installed
		f.Evidence = append(f.Evidence, "if the field is newer than that, apply the newer CRD first: helm upgrade leaves a chart's crds/ alone")
	}
	f.Next = append(f.Next, command.New("kubectl get crd %s -o yaml --show-managed-fields", d.Name))
	return f
}

// isolationOf is nil unless NetworkPolicies keep the apiserver from a webhook, and nothing shows that its calls arrive.
func isolationOf(in Input, w evidence.Webhook) *evidence.Isolation {
	at := slices.IndexFunc(in.Origins.Isolations, func(i evidence.Isolation) bool { return w.Service != nil && i.Service == *w.Service })
	if at < 0 {
		return nil
	}
	// Not every network plugin enforces policies.
	for _, other := range facts.Where(in.SharingBackend(w), func(other evidence.Webhook) bool { return *other.Service == *w.Service }) {
		answered := func(p evidence.Probe) bool {
			passed := p.OK() && !other.FailOpen && slices.Contains(p.Matches, other.WebhookRef) && len(other.Conditions) == 0
			return passed || probeset.Denier(p) == other.Name
		}
		called := func(h evidence.Handler) bool { return h.Webhook == other.Name && h.Calls > 0 }
		if slices.ContainsFunc(in.Sent, answered) || slices.ContainsFunc(in.Handlers, called) {
			return nil
		}
	}
	return &in.Origins.Isolations[at]
}

// sameIsolation reports two webhooks that one NetworkPolicy cuts off.
func sameIsolation(in Input, a, b evidence.Webhook) bool {
	x, y := isolationOf(in, a), isolationOf(in, b)
	return x != nil && y != nil && x.Service.Namespace == y.Service.Namespace &&
		slices.ContainsFunc(x.Policies, func(name string) bool { return slices.Contains(y.Policies, name) })
}

// withIsolation names the NetworkPolicies before the first of some webhooks that fail together.
func withIsolation(in Input, f Finding, webhooks []evidence.Webhook) Finding {
	// These errors come from a server that was reached.
	own := isolationOf(in, webhooks[0])
	if own == nil || f.ID == "webhook-certificate" || f.ID == "webhook-error" && f.Basis == finding.FromProbe {
		return f
	}
	var isolations []evidence.Isolation
	for _, w := range webhooks {
		i := isolationOf(in, w)
		if i != nil && !slices.ContainsFunc(isolations, func(other evidence.Isolation) bool { return other.Service == i.Service }) {
			isolations = append(isolations, *i)
		}
	}
	namespace, policies := own.Service.Namespace, strings.Join(own.Policies, ", ")
	f.Summary += "; NetworkPolicy " + namespace + "/" + policies + " admits no apiserver to its Pods"
	port := strings.TrimSpace("their port " + own.PodPort)
	why := "no rule opens " + port
	if own.AdmitsOthers {
		why = port + " is open only to some Pods or other addresses; the apiserver calls from its host, or through a tunnel's agent"
	}
	f.Evidence = slices.Concat([]string{"the Pods are ready, but " + why}, f.Evidence)
	f.Next = slices.Concat(next(command.Kubectl(namespace, "describe networkpolicy %s", own.Policies[0])), f.Next)
	f.Mitigations = append(advice.OpenPorts(isolations), f.Mitigations...)
	return f
}
