package named

import (
	"context"
	"sync/atomic"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// inspector reads and dry-runs the user's live objects.
type inspector struct {
	*session.Session
	unsent   atomic.Pointer[string]
	nodes    session.Shared[*evidence.Node]
	podLists session.Shared[[]corev1.Pod]
}

// send sends a dry run, or keeps the reason why it was withheld.
func (in *inspector) send(ctx context.Context, p sender.Probe) apiclient.Response {
	response := in.Send(ctx, p)
	if response.Withheld {
		in.unsent.Store(&response.Message)
	}
	return response
}

// withheld says why some dry run was not sent, or is empty.
func (in *inspector) withheld() string {
	if why := in.unsent.Load(); why != nil {
		return *why
	}
	return ""
}

// label tells an object from its namesakes in other namespaces.
func (in *inspector) label(o object) string {
	if o.namespace == "" || o.namespace == in.Namespace {
		return o.title()
	}
	return o.title() + " in " + o.namespace
}

// admission is how a write of the object looks to webhooks.
func (o object) admission(operation registration.OperationType) *match.Request {
	seen := &match.Request{
		Operation: operation, Resource: o.resource.GroupVersionResource, Kind: o.resource.GroupVersion().WithKind(o.resource.Kind),
		Namespace: o.namespace, Name: o.name, Object: o.live, OldObject: o.live, Equivalents: o.equivalents,
	}
	if operation == registration.Delete {
		seen.Object = nil
	}
	if o.is("namespaces") {
		seen.Namespace = o.name
	}
	return seen
}

// subresourceAdmission is for a subresource that has a kind of its own, with none of the object's labels.
func (o object) subresourceAdmission(operation registration.OperationType, subresource, apiVersion, kind string) *match.Request {
	sent := &unstructured.Unstructured{}
	sent.SetAPIVersion(apiVersion)
	sent.SetKind(kind)
	sent.SetNamespace(o.namespace)
	sent.SetName(o.name)
	seen := o.admission(operation)
	seen.Subresource, seen.Kind, seen.Object, seen.OldObject = subresource, sent.GroupVersionKind(), sent, nil
	return seen
}

func (o object) patch(kind evidence.ProbeKind, subject string, patchType types.PatchType, patch string) sender.Probe {
	request := apiclient.Patch(o.path(), patchType, []byte(patch)).DryRun().With("fieldManager", samples.FieldManager)
	p := sender.NewProbe(kind, subject, request)
	p.Admission, p.Amend = o.admission(registration.Update), o.withholdQuotes
	p.Before = o.live
	return p
}

// deleteProbe opens the guard to the delete of the target.
func (f *follower) deleteProbe(kind evidence.ProbeKind, subject string, options metav1.DeleteOptions) sender.Probe {
	f.Client().AllowDelete(f.target.path())
	p := sender.NewProbe(kind, subject, apiclient.DryRunDelete(f.target.path(), options))
	p.Admission, p.Amend = f.target.admission(registration.Delete), f.target.withholdQuotes
	p.Before = f.target.live
	return p
}
