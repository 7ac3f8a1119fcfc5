package probe

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// dryRun is one write, and the object before and after it. Only sent is never nil.
type dryRun struct {
	resource           catalog.Resource
	sent, live, stored *unstructured.Unstructured
	// user is who really makes the write, when that is not us.
	user *evidence.User
}

func (t *dryRun) path(name string) string {
	return apiclient.Path(t.resource.GroupVersionResource, t.sent.GetNamespace(), name)
}

// follow takes one object as far as a dry run goes.
func (a *applier) follow(ctx context.Context, object *unstructured.Unstructured, record *evidence.Object) {
	t := &dryRun{sent: object.DeepCopy()}
	t.resource, _ = a.served.ForKind(object.GroupVersionKind())
	t.sent.SetNamespace(record.Namespace)
	if record.Resource == "secrets" {
		a.client.AllowSecret(record.Namespace, record.Name)
	}
	if !a.readLive(ctx, t, record) {
		return
	}
	request, send := a.request(t, record)
	if send {
		record.Write = new(a.write(ctx, t, request))
		a.noteOutcome(ctx, t, record)
	} else if record.Flaw == nil {
		record.Action, t.stored = evidence.ActionNone, t.live
	}
	if t.stored != nil {
		record.Pods = a.pods(ctx, t)
	}
}

// readLive reports whether the apply can go on. A server-side apply reads nothing, so there the read only explains.
func (a *applier) readLive(ctx context.Context, t *dryRun, record *evidence.Object) bool {
	request := apiclient.Get(t.path(record.Name))
	request.AsCaller = a.ServerSide
	response, _ := a.do(ctx, request)
	t.live = objectIn(response)
	switch {
	case t.live != nil:
		record.Action, record.Deleting = evidence.ActionUpdate, t.live.GetDeletionTimestamp() != nil
	case response.Answered() && response.Code == http.StatusNotFound:
		record.Action = evidence.ActionCreate
	}
	if !a.ServerSide {
		record.Read = new(a.secrets.For(t.sent, t.live).Exchange(response.Exchange))
	}
	return a.ServerSide || record.Action != ""
}

// objectIn is the object in a successful answer, or nil.
func objectIn(response apiclient.Response) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if !response.OK() || object.UnmarshalJSON(response.Body) != nil {
		return nil
	}
	return object
}

// request is the write that kubectl would send, if any.
func (a *applier) request(t *dryRun, record *evidence.Object) (request apiclient.Request, send bool) {
	manager := "kubectl-client-side-apply"
	switch {
	case a.ServerSide:
		manager = "kubectl"
		request = apiclient.Patch(t.path(record.Name), types.ApplyYAMLPatchType, apiclient.Encode(t.sent.Object)).With("force", fmt.Sprint(a.ForceConflicts))
	case t.live == nil:
		request = apiclient.Request{Method: http.MethodPost, Path: t.path(""), Body: manifest.Creation(t.sent)}
	default:
		patchType, patch, err := manifest.Patch(t.sent, t.live)
		if err != nil {
			unmergeable := "the object cannot be merged with the live one: " + a.secrets.For(t.sent, t.live).Text(err.Error())
			record.Flaw = cmp.Or(manifest.Mistyped(t.sent), &evidence.Flaw{Message: unmergeable})
		}
		if err != nil || patch == nil {
			return request, false
		}
		request = apiclient.Patch(t.path(record.Name), patchType, patch)
	}
	return request.With("fieldManager", cmp.Or(a.FieldManager, manager)).
		With("fieldValidation", cmp.Or(a.FieldValidation, metav1.FieldValidationStrict)), true
}

// write dry-runs a request, and fills in t.stored if the server accepts it.
func (a *applier) write(ctx context.Context, t *dryRun, request apiclient.Request) evidence.Write {
	response, earlier, twin := a.send(ctx, request.DryRun())
	t.stored = objectIn(response)
	secrets := a.secrets.For(t.sent, t.live, t.stored)
	write := evidence.Write{Exchange: secrets.Exchange(response.Exchange), Chain: a.chain(ctx, t, response.Exchange)}
	if earlier != nil {
		write.Earlier = new(secrets.Exchange(*earlier))
	}
	if twin != nil {
		write.Twin = new(secrets.Exchange(*twin))
	}
	if t.stored == nil {
		return write
	}
	write.Changes = manifest.Diff(t.sent, t.live, t.stored, secrets)
	if len(write.Changes) > 0 && manifest.IsCustom(t.resource.Group) {
		definition := a.lookup(ctx, apiclient.Path(definitions, "", t.resource.GroupResource().String()))
		if write.DefaultsUnread = definition == nil; definition != nil {
			write.Changes = manifest.Diff(manifest.WithDefaults(t.sent, definition), t.live, t.stored, secrets)
		}
	}
	if response.Code == http.StatusCreated {
		write.Usage = manifest.Usage(t.resource.GroupResource(), t.stored)
	}
	return write
}

// noteOutcome records what explains the answer to an object's write.
func (a *applier) noteOutcome(ctx context.Context, t *dryRun, record *evidence.Object) {
	// JSON is never smaller than what etcd holds, so most objects need no measuring.
	const worthMeasuring = 1 << 20
	switch write := record.Write; {
	case t.stored == nil:
		record.Conflicts = manifest.Conflicts(write.Causes, t.sent, t.live, a.secrets.For(t.sent, t.live))
		record.Mistyped = manifest.Mistyped(t.sent)
		record.Sizes.Annotations, record.Sizes.LastApplied = manifest.AnnotationSizes(t.sent)
	case write.Code == http.StatusCreated:
		record.Action = evidence.ActionCreate
	case t.live != nil && manifest.Same(t.live, t.stored):
		record.Action = evidence.ActionNone
	default:
		record.Action, record.Alters = evidence.ActionUpdate, t.live == nil || manifest.Alters(t.live, t.stored)
	}
	if t.stored != nil && record.Action != evidence.ActionNone && record.Write.Bytes > worthMeasuring {
		record.Sizes.Stored = manifest.StoredSize(t.stored, a.ServerSide)
		if t.live != nil {
			record.Sizes.Live = manifest.StoredSize(t.live, a.ServerSide)
		}
	}
	if from, to, ok := manifest.Rescales(t.sent, t.live, t.stored); ok {
		record.Scaler = a.autoscaler(ctx, record, from, to)
	}
}

// pods dry-runs the Pod that a workload's controller would create, and is nil for other kinds.
func (a *applier) pods(ctx context.Context, of *dryRun) *evidence.Pods {
	workload, ok := manifest.WorkloadOf(of.stored, of.live)
	if !ok {
		return nil
	}
	t := &dryRun{sent: workload.Pod, user: &workload.Controller}
	t.resource, _ = a.served.ForKind(t.sent.GroupVersionKind())
	pods := workload.Count
	pods.Write = a.write(ctx, t, apiclient.Post(t.path(""), t.sent.Object))
	if account := manifest.ServiceAccount(t.sent); faultIn(pods.Message).Kind == classify.ServiceAccountMissing && a.createsAccount(account) {
		// The missing account hides every later plugin. These two refuse a Pod whatever its account.
		standIn := a.write(ctx, t, apiclient.Post(t.path(""), manifest.WithDefaultAccount(t.sent).Object))
		if slices.Contains([]classify.Kind{classify.PodSecurity, classify.LimitRange}, faultIn(standIn.Message).Kind) {
			pods.Write = standIn
		}
	}
	return &pods
}

func (a *applier) createsAccount(name string) bool {
	return slices.ContainsFunc(a.Objects, func(o Object) bool { return o.GetKind() == "ServiceAccount" && o.GetName() == name })
}
