package inquiry

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
)

var writeVerbs = []string{"create", "update", "patch", "delete", "deletecollection"}

// dryRun tries an allowed write without storing anything. It is nil for a question that is no write, or a doubtful one.
func (s *Session) dryRun(ctx context.Context, q access.Question, api *access.API, deep bool) *access.DryRun {
	resource, served := api.Resource(q.GroupResource())
	if !served || len(s.hints) > 0 || resource.Version == "" || !slices.Contains(writeVerbs, q.Verb) {
		return nil
	}
	if why := s.whyNoDryRun(q, deep); why != "" {
		return notTried(why)
	}
	send := func(request apiclient.Request) apiclient.Response { return s.client.Do(ctx, request) }
	s.client.CheckDryRun(send)
	if !s.client.DryRunSettled() {
		s.client.CheckQuery(send)
	}
	if why := s.client.DryRunObstacle(); why != "" {
		return notTried(why)
	}
	namespace := q.Namespace
	if !q.Namespaced {
		namespace = ""
	}
	if q.Verb == "delete" || q.Verb == "patch" || evicts(q) {
		// Admission may quote the object, and only the values that the client has read can be redacted.
		s.client.Do(ctx, apiclient.Object(resource.GroupVersionResource, namespace, q.Name).Caller())
	}
	switch {
	case evicts(q):
		s.client.AllowEviction(namespace, q.Name)
		return access.JudgeDryRun("an eviction of Pod "+q.Name, s.client.Do(ctx, apiclient.DryRunEviction(namespace, q.Name)).Exchange)
	case q.Verb == "create":
		return s.createSample(ctx, q, resource, namespace)
	case q.Verb == "delete":
		request := apiclient.DryRunDelete(apiclient.Path(resource.GroupVersionResource, namespace, q.Name), metav1.DeleteOptions{})
		s.client.AllowDelete(request.Path)
		return access.JudgeDryRun("a delete of "+resource.Kind+" "+q.Name, s.client.Do(ctx, request).Exchange)
	}

	object := path.Join(apiclient.Path(resource.GroupVersionResource, namespace, q.Name), q.Subresource)
	request := apiclient.Patch(object, types.MergePatchType, []byte("{}"))
	if q.Verb == "update" {
		current := s.client.Do(ctx, apiclient.Get(object).Caller())
		if !current.OK() {
			return notTried("the object could not be read: " + whyFailed(current.Err()))
		}
		request = apiclient.Request{Method: http.MethodPut, Path: object, Body: current.Body}
	}
	sent := fmt.Sprintf("%s %s, unchanged", resource.Kind, q.Name)
	return access.JudgeDryRun(sent, s.client.Do(ctx, request.DryRun()).Exchange)
}

func evicts(q access.Question) bool {
	return q.Verb == "create" && q.APIGroup == "" && q.Resource == "pods" && q.Subresource == "eviction"
}

func notTried(why string) *access.DryRun {
	return &access.DryRun{Outcome: access.NotTried, Summary: why}
}

func (s *Session) whyNoDryRun(q access.Question, deep bool) string {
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
	case !s.client.HonoursDryRun(q.APIGroup):
		return "an aggregated API server may serve " + q.APIGroup + ", and may ignore dry run"
	case !deep && minimal.Sensitive(q.GroupResource(), ""):
		return "a dry run on " + q.Resource + " can set off security alerts: add --deep"
	case !deep && (!s.NamespaceGiven || q.Namespace != s.Namespace) && minimal.Sensitive(q.GroupResource(), q.Namespace):
		return "a dry run in " + q.Namespace + " can set off security alerts: add --deep"
	default:
		return ""
	}
}

func (s *Session) createSample(ctx context.Context, q access.Question, resource catalog.Resource, namespace string) *access.DryRun {
	object, ok := minimal.For(q.GroupResource())
	if !ok {
		return notTried("there is no sample " + resource.Kind + ": `kubectl reqpath diagnose -f FILE` tries your own")
	}
	if q.Name != "" {
		object.SetGenerateName("")
		object.SetName(q.Name)
	}
	collection := apiclient.Path(object.GroupVersionKind().GroupVersion().WithResource(q.Resource), namespace, "")
	return access.JudgeDryRun("a sample "+resource.Kind, s.client.Do(ctx, apiclient.Post(collection, object).DryRun()).Exchange)
}
