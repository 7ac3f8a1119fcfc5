package inquiry

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/gather/named"
	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var writeVerbs = []string{"create", "update", "patch", "delete", "deletecollection"}

// dryRun tries an allowed write without storing anything. It is nil for a question that is no write, or a doubtful one.
func (s *Inquirer) dryRun(ctx context.Context, q rbac.Question, api *rbac.API, deep bool) *access.DryRun {
	resource, served := api.Resource(q.GroupResource())
	if !served || len(s.hints) > 0 || resource.Version == "" || !slices.Contains(writeVerbs, q.Verb) {
		return nil
	}
	if why := s.whyNoDryRun(q, deep); why != "" {
		return notTried(why)
	}
	if !s.cluster.HonoursDryRun(ctx, resource.GroupVersion()) {
		return notTried("an aggregated API server may serve " + q.APIGroup + ", and may ignore dry run")
	}
	write := named.Write{Verb: q.Verb, Resource: resource, Subresource: q.Subresource, Name: q.Name}
	if q.Namespaced {
		write.Namespace = q.Namespace
	}
	s.cluster.Deep = deep
	switch {
	case evicts(q):
		return s.judge("an eviction of Pod "+q.Name, write.DryRun(ctx, s.cluster))
	case q.Verb == "create":
		return s.createSample(ctx, write)
	case q.Verb == "delete":
		return s.judge("a delete of "+resource.Kind+" "+q.Name, write.DryRun(ctx, s.cluster))
	default:
		return s.judge(fmt.Sprintf("%s %s, unchanged", resource.Kind, q.Name), write.DryRun(ctx, s.cluster))
	}
}

func (s *Inquirer) judge(sent string, answer apiclient.Response) *access.DryRun {
	switch dryRuns := s.cluster.DryRuns(); {
	case len(dryRuns.Stored) > 0:
		return &access.DryRun{Outcome: access.Inconclusive, Sent: sent, Summary: "it TOOK EFFECT: something before the apiserver dropped its dryRun"}
	case dryRuns.Lost != "":
		return notTried(apiclient.DryRunLost)
	case answer.Withheld:
		return notTried(cmp.Or(dryRuns.Unconfirmed, answer.Message))
	default:
		return access.JudgeDryRun(sent, answer.Exchange)
	}
}

func evicts(q rbac.Question) bool {
	return q.Verb == "create" && q.APIGroup == "" && q.Resource == "pods" && q.Subresource == "eviction"
}

func notTried(why string) *access.DryRun {
	return &access.DryRun{Outcome: access.NotTried, Summary: why}
}

func (s *Inquirer) whyNoDryRun(q rbac.Question, deep bool) string {
	creates := q.Verb == "create" && !evicts(q)
	updatesPart := (q.Verb == "update" || q.Verb == "patch") && (q.Subresource == "status" || q.Subresource == "scale")
	switch {
	case q.Verb == "deletecollection":
		return "a collection is never deleted, not even as a dry run"
	case q.Subresource != "" && !updatesPart && !evicts(q):
		return "there is no harmless way to try " + q.Label()
	case q.Namespaced && q.Namespace == "":
		return "it needs one namespace: use -n in place of -A"
	case !creates && q.APIGroup == "" && q.Resource == "secrets":
		return "it would read the Secret"
	case !creates && q.Name == "":
		return "it needs an object: ask about " + q.GroupResource().String() + "/NAME"
	case len(content.IsPathSegmentName(q.Name)) > 0:
		return "no object can have that name"
	case !deep && minimal.Sensitive(q.GroupResource(), ""):
		return "a dry run on " + q.Resource + " can set off security alerts: add --deep"
	case !deep && (!s.NamespaceGiven || q.Namespace != s.Namespace) && minimal.Sensitive(q.GroupResource(), q.Namespace):
		return "a dry run in " + q.Namespace + " can set off security alerts: add --deep"
	default:
		return ""
	}
}

func (s *Inquirer) createSample(ctx context.Context, create named.Write) *access.DryRun {
	object, ok := minimal.For(create.Resource.GroupResource())
	if !ok {
		return notTried("there is no sample " + create.Resource.Kind + ": `kubectl reqpath diagnose -f FILE` tries your own")
	}
	object.SetName(cmp.Or(create.Name, object.GetName()))
	resource := object.GroupVersionKind().GroupVersion().WithResource(create.Resource.Resource)
	p := samples.Create(s.cluster, evidence.ProbeCreate, resource, create.Namespace, object)
	return s.judge("a sample "+create.Resource.Kind, s.cluster.Send(ctx, p))
}
