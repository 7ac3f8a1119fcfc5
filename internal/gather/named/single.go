package named

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Write is one write to a stored object, in the words of RBAC. Its verb is delete, patch or update, or create for an eviction.
type Write struct {
	Verb                         string
	Resource                     catalog.Resource
	Subresource, Namespace, Name string
}

// DryRun sends the write alone, and follows nothing up. A patch or an update leaves the object as it is.
func (w Write) DryRun(ctx context.Context, s *session.Session) apiclient.Response {
	f := &follower{inspector: &inspector{Session: s}, target: object{resource: w.Resource, namespace: w.Namespace, name: w.Name}}
	// Admission may quote the object, and only the values that were read can be redacted.
	current := s.Send(ctx, sender.Lookup(f.target.read()))
	f.target.live = objectIn(current)
	switch {
	case w.Subresource == "eviction":
		survey.Webhooks(ctx, s)
		return f.tryEviction(ctx, f.target)
	case w.Verb == "delete":
		return s.Send(ctx, f.deleteProbe(evidence.ProbeNamedWrite, "delete of "+f.target.title(), metav1.DeleteOptions{}))
	}

	p := f.target.patch(evidence.ProbeNamedWrite, w.Verb+" of "+f.target.title(), types.MergePatchType, sender.NoChange)
	if w.Subresource != "" {
		p.Request.Path += "/" + w.Subresource
		current = s.Send(ctx, sender.Lookup(apiclient.Get(p.Request.Path)))
		p.Before = objectIn(current)
	}
	if w.Verb == "update" {
		if !current.OK() {
			return sender.Unsent("the object could not be read: " + current.Err().Error())
		}
		p.Request.Method, p.Request.ContentType, p.Request.Body = http.MethodPut, "", current.Body
	}
	return s.Send(ctx, p)
}
