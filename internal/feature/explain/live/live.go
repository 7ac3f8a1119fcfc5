// Package live asks the cluster about the webhooks that an explanation names.
package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/explain"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// cluster is what has been read of the live cluster.
type cluster struct {
	evidence.Run
	flags []string
	// complete is set when the configurations of both phases could be read.
	complete bool
}

// AddWebhooks asks the cluster for the phase and state of each webhook that the report blames.
// What cannot be read becomes a note, and leaves the candidates as they are.
func AddWebhooks(ctx context.Context, s *session.Session, r *explain.Report, flags []string) {
	if !slices.ContainsFunc(r.Explanations, func(e explain.Explanation) bool { return e.NamesWebhook }) {
		r.Notes = append(r.Notes, "--live asked nothing, since no admission webhook is named")
		return
	}
	survey.Webhooks(ctx, s)
	var unread []string
	for _, p := range s.Sent() {
		if !p.OK() {
			unread = append(unread, fmt.Sprintf("--live cannot read the %s: %s", p.Access.Resource, reason(p.Probe)))
		}
	}
	if problem := s.Client().PluginFailure().Problem(); problem != "" {
		fault, _ := classify.Message(problem)
		if fault.Refusal {
			problem = fault.Summary
		}
		unread = append(unread, "--live cannot read the webhooks: "+problem)
	}
	slices.Sort(unread)
	r.Notes = append(r.Notes, text.Distinct(unread)...)

	unnamed := func(w evidence.Webhook) bool {
		return !slices.ContainsFunc(r.Explanations, func(e explain.Explanation) bool { return e.Culprit == w.Name })
	}
	s.Note(func(run *evidence.Run) { run.Webhooks = slices.DeleteFunc(run.Webhooks, unnamed) })
	survey.Backends(ctx, s)

	c := cluster{Run: s.Seen(), flags: flags, complete: len(unread) == 0}
	for i := range r.Explanations {
		if e := &r.Explanations[i]; e.NamesWebhook {
			if note := c.describe(e); note != "" && !slices.Contains(r.Notes, note) {
				r.Notes = append(r.Notes, note)
			}
		}
	}
}

func reason(failed evidence.Probe) string {
	return cmp.Or(probeset.FaultOf(failed).Summary, classify.PrintableName(failed.Message))
}

// describe fills in one explanation, and returns a note if its phase stays open.
func (c cluster) describe(e *explain.Explanation) string {
	var phases []stage.ID
	var next []command.Command
	for _, w := range c.Webhooks {
		phase := stage.Validating
		if w.Phase == evidence.Mutating {
			phase = stage.Mutating
		}
		if w.Name != e.Culprit || e.Stage != "" && e.Stage != phase {
			continue
		}
		phases = append(phases, phase)
		next = append(next, command.New("kubectl get %s %s -o yaml", string(w.Phase)+"webhookconfiguration", w.Configuration))
		if w.Service != nil && e.ID != classify.WebhookDenied {
			next = append(next, command.Kubectl(w.Service.Namespace, "get pods -o wide"))
		}
		policy := registration.Fail
		if w.FailOpen {
			policy = registration.Ignore
		}
		e.Webhooks = append(e.Webhooks, explain.Webhook{
			Stage: phase, Configuration: w.Configuration, State: c.state(w),
			FailurePolicy: string(policy), TimeoutSeconds: int32(w.Timeout.Seconds()),
		})
	}
	if !c.complete {
		return ""
	}
	if len(phases) == 0 {
		return fmt.Sprintf("this cluster lists no webhook %s: it was removed, is hidden by the provider, or is in another cluster", e.Culprit)
	}
	if len(e.Policies) == 0 {
		e.Next = command.Lines(c.flags, next...)
	}
	if len(slices.Compact(phases)) > 1 {
		return fmt.Sprintf("webhook %s is configured in both phases, so its name cannot settle the stage", e.Culprit)
	}
	e.Stage, e.Candidates = phases[0], []stage.ID{}
	return ""
}

func (c cluster) state(w evidence.Webhook) string {
	if w.Service == nil {
		return "served at " + w.Host + ", whose state the cluster does not record"
	}
	at := slices.IndexFunc(c.Backends, func(b evidence.Backend) bool { return b.Serves(w) })
	if at < 0 {
		return wording.Service(*w.Service, nil) + " is in an unknown state: it is an ExternalName, or its EndpointSlices could not be listed"
	}
	return wording.Service(*w.Service, &c.Backends[at])
}
