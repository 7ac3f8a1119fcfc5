package apply

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	netutils "k8s.io/utils/net"

	"github.com/reqpath/kubectl-reqpath/internal/gather/replay"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// dryRun is one write, and the object before and after it. Only sent is never nil.
type dryRun struct {
	// index is the object's place in the input.
	index              int
	resource           catalog.Resource
	sent, live, stored *unstructured.Unstructured
	// user is who really makes the write, when that is not us.
	user *evidence.User
	// newNamespace is set when sent has been moved from it to a stand-in.
	newNamespace *unstructured.Unstructured
	deletes      bool
	// causes are those of the refusal, uncut.
	causes []evidence.Cause
}

func (t *dryRun) path(name string) string {
	return apiclient.Path(t.resource.GroupVersionResource, t.sent.GetNamespace(), name)
}

func (a *applier) redactor(t *dryRun) *redact.Redactor {
	var versions []redact.Object
	for _, version := range []*unstructured.Unstructured{t.sent, t.live, t.stored} {
		if version != nil {
			versions = append(versions, version.Object)
		}
	}
	return a.Client().Redactor().For(versions...)
}

const longestMessage, mostCauses = 4000, 100

// bounded cuts what the server said to a size worth keeping.
func bounded(e evidence.Exchange) evidence.Exchange {
	e.Message = text.Shorten(e.Message, classify.LengthWorthKeeping(e.Message, longestMessage))
	e.Causes = slices.Clone(e.Causes[:min(len(e.Causes), mostCauses)])
	for i, cause := range e.Causes {
		e.Causes[i].Message = text.Shorten(cause.Message, longestMessage)
	}
	return e
}

// follow takes one object as far as a dry run goes, and returns its stored version, if it has one.
func (a *applier) follow(ctx context.Context, index int, record *evidence.Object) replay.Live {
	object := a.Objects[index]
	t := &dryRun{index: index, sent: object.DeepCopy()}
	t.resource, _ = a.served.ForKind(object.GroupVersionKind())
	t.sent.SetNamespace(record.Namespace)
	if record.Resource == "secrets" {
		a.Client().AllowSecret(record.Namespace, record.Name)
	}
	switch {
	case a.plan != nil:
		a.followStep(ctx, t, record)
	case !a.readLive(ctx, t, record):
	case a.OnlyPods:
		record.Action, t.stored = evidence.ActionNone, t.sent
	default:
		a.apply(ctx, t, record)
	}
	if t.stored != nil {
		record.Pods = a.pods(ctx, t)
	}
	if a.OnlyPods {
		return replay.Live{}
	}
	return replay.LiveOf(t.resource, t.live, len(record.Conflicts) > 0)
}

// apply creates or patches an object whose live version has been read.
func (a *applier) apply(ctx context.Context, t *dryRun, record *evidence.Object) {
	if request, send := a.request(t, record); send {
		a.try(ctx, t, record, request)
	} else if record.Flaw == nil {
		record.Action, t.stored = evidence.ActionNone, t.live
	}
}

// try dry-runs an object's own write, and records the outcome.
func (a *applier) try(ctx context.Context, t *dryRun, record *evidence.Object, request apiclient.Request) {
	record.Write = new(a.write(ctx, t, request))
	a.retryInStandIn(ctx, t, record)
	a.noteOutcome(ctx, t, record)
}

// assumeStored lets the Pods be tried after a create that passed admission, and then found its name taken.
func (t *dryRun) assumeStored() {
	t.stored = t.sent.DeepCopy()
	t.stored.SetUID(uuid.NewUUID())
}

// readLive reports whether the apply can go on. kubectl's server-side apply reads nothing, and Helm only the chart's
// resources. Elsewhere the read only explains.
func (a *applier) readLive(ctx context.Context, t *dryRun, record *evidence.Object) bool {
	onlyExplains := a.ServerSide
	if a.plan != nil {
		onlyExplains = record.Part != evidence.PartResource
	}
	request := apiclient.Get(t.path(record.Name))
	request.AsCaller = onlyExplains
	response, _ := a.send(ctx, t, evidence.ProbeObjectRead, request)
	t.live = objectIn(response)
	switch {
	case t.live != nil:
		record.Action, record.Deleting = evidence.ActionUpdate, t.live.GetDeletionTimestamp() != nil
	case response.Answered() && response.Code == http.StatusNotFound:
		record.Action = evidence.ActionCreate
	}
	if onlyExplains {
		return true
	}
	record.Read = new(bounded(response.Exchange))
	if faultIn(response.Exchange).Kind == classify.Forbidden {
		record.Lacks = a.lacks(ctx, t, a.verbs(t))
	}
	return record.Action != ""
}

// objectIn is the object in a successful answer, or nil.
func objectIn(response apiclient.Response) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if !response.OK() || object.UnmarshalJSON(response.Body) != nil {
		return nil
	}
	return object
}

// request is the write that kubectl or Helm would send, if any.
func (a *applier) request(t *dryRun, record *evidence.Object) (request apiclient.Request, send bool) {
	switch {
	case a.ServerSide:
		request = apiclient.Patch(t.path(record.Name), types.ApplyYAMLPatchType, apiclient.Encode(t.sent.Object))
		request = request.With("force", fmt.Sprint(a.ForceConflicts))
	case t.live == nil && a.plan != nil:
		request = apiclient.Post(t.path(""), t.sent.Object)
	case a.plan != nil && a.Helm.Has("force", "force-replace"):
		request = replacement(t)
	case t.live == nil:
		request = apiclient.Request{Method: http.MethodPost, Path: t.path(""), Body: manifest.Creation(t.sent)}
	default:
		patchType, patch, err := a.patch(t)
		if err != nil {
			unmergeable := "the object cannot be merged with the live one: " + text.Shorten(a.redactor(t).Text(err.Error()), longestMessage)
			record.Flaw = cmp.Or(manifest.Mistyped(t.sent), &evidence.Flaw{Message: unmergeable})
		}
		if err != nil || patch == nil {
			return request, false
		}
		request = apiclient.Patch(t.path(record.Name), patchType, patch)
	}
	return a.options(request), true
}

// options adds the query that every write of the apply has.
func (a *applier) options(request apiclient.Request) apiclient.Request {
	manager := "kubectl-client-side-apply"
	if a.ServerSide {
		manager = "kubectl"
	}
	return request.With("fieldManager", cmp.Or(a.FieldManager, manager)).
		With("fieldValidation", cmp.Or(a.FieldValidation, metav1.FieldValidationStrict))
}

// write dry-runs a request, and fills in t.stored if the server accepts it.
func (a *applier) write(ctx context.Context, t *dryRun, request apiclient.Request) evidence.Write {
	response, earlier, twin := a.sendWrite(ctx, t, request.DryRun())
	if t.causes = response.Causes; !t.deletes {
		t.stored = objectIn(response)
	}
	secrets := a.redactor(t)
	write := evidence.Write{Exchange: bounded(response.Exchange)}
	a.noteChain(ctx, t, &write)
	if earlier != nil {
		write.Earlier = new(bounded(*earlier))
	}
	if twin != nil {
		write.Twin = new(bounded(*twin))
	}
	if t.newNamespace != nil {
		// What the stand-in changes and charges says nothing about the new namespace.
		write.StandIn = a.compareStandIn(ctx, t, write.Exchange)
		return write
	}
	if t.stored == nil {
		return write
	}
	write.Changes = manifest.Diff(t.sent, t.live, t.stored, secrets)
	if len(write.Changes) > 0 && manifest.IsCustom(t.resource.Group) {
		definition := a.lookup(ctx, definitions, t.resource.GroupResource().String())
		write.DefaultsUnread = definition == nil
		if definition != nil {
			write.Changes = manifest.Diff(manifest.WithDefaults(t.sent, definition), t.live, t.stored, secrets)
		}
	}
	if response.Code == http.StatusCreated {
		write.Usage = manifest.Usage(t.resource.GroupResource(), t.stored)
	}
	return write
}

// send sends one request about t. If that took a second try, it also returns the first.
func (a *applier) send(ctx context.Context, t *dryRun, kind evidence.ProbeKind, request apiclient.Request) (
	last apiclient.Response, earlier *evidence.Exchange,
) {
	p := sender.NewProbe(kind, t.sent.GetKind()+" "+path.Join(t.sent.GetNamespace(), t.sent.GetName()), request)
	// The twin must not queue behind the slow writes that it explains.
	p.Before = t.live
	p.Unbudgeted, p.Urgent = true, kind == evidence.ProbeObjectInvalid
	var sent []evidence.Exchange
	p.Amend = func(try *evidence.Exchange) {
		sent = append(sent, *try)
		// Run.Manifest has the warnings and causes.
		try.Warnings, try.Causes = nil, nil
	}
	last = a.Send(ctx, p)
	if last.Withheld && ctx.Err() != nil {
		// The run ended before its turn came, which is no verdict on the object.
		last.Withheld, last.Pending = false, true
	}
	if len(sent) > 1 {
		earlier = &sent[0]
	}
	return last, earlier
}

const (
	// Objects that are slow or refused mostly are so for one reason, so only the first few get a second look.
	mostRepeats, mostTwins = 16, 8
	// A repeat must leave time for the other objects: the time left has to hold this many such writes.
	roomToRepeat = 4
)

// sendWrite repeats a slow write, so that one stray answer is not blamed, and adds its invalid twin where that would tell something.
func (a *applier) sendWrite(ctx context.Context, t *dryRun, request apiclient.Request) (
	last apiclient.Response, earlier, twin *evidence.Exchange,
) {
	sendTwin := sync.OnceFunc(func() {
		if !t.deletes && (len(a.webhooks) == 0 || !a.Measured()) && a.twins.Add(1) <= mostTwins {
			spoiled := request
			spoiled.Body = manifest.Spoiled(request.Body)
			response, _ := a.send(ctx, t, evidence.ProbeObjectInvalid, spoiled)
			twin = &response.Exchange
		}
	})
	// It starts beside a slow write, which may never end.
	overdue := time.AfterFunc(a.WarnAfter, sendTwin)
	last, earlier = a.send(ctx, t, evidence.ProbeObjectWrite, request)
	if !overdue.Stop() || faultIn(last.Exchange).Webhook {
		sendTwin()
	}
	slow := tries.OutcomeOf(evidence.Probe{Exchange: last.Exchange}, a.RoundTrip, a.WarnAfter) == tries.Slow
	if last.OK() && slow && session.TimeLeft(ctx) > roomToRepeat*last.Elapsed && a.repeats.Add(1) <= mostRepeats {
		a.suspect(ctx, t, last.Exchange)
		if second, _ := a.send(ctx, t, evidence.ProbeObjectWrite, request); second.OK() {
			return second, new(last.Exchange), twin
		}
	}
	return last, earlier, twin
}

// suspect has the webhooks of the first slow write count its repeat in their own metrics.
func (a *applier) suspect(ctx context.Context, t *dryRun, slow evidence.Exchange) {
	if slow.Elapsed < a.SlowAfter || a.Suspect == nil {
		return
	}
	a.suspected.Do(func() {
		write := evidence.Write{Exchange: slow}
		a.noteChain(ctx, t, &write)
		var met []evidence.WebhookRef
		for _, link := range write.Chain {
			if !link.Policy && link.Match != string(match.No) {
				met = append(met, link.WebhookRef)
			}
		}
		a.Briefly(ctx, a.Suspect(met))
	})
}

// faultIn only plans the next request. What the fault means is left to judging.
func faultIn(exchange evidence.Exchange) classify.Fault {
	return probeset.FaultOf(evidence.Probe{Exchange: exchange})
}

// inheritedHold is empty unless an object stays paused or suspended though the input does not say so.
func inheritedHold(sent, stored *unstructured.Unstructured) evidence.HoldKind {
	for name, kind := range map[string]evidence.HoldKind{"paused": evidence.HoldPaused, "suspend": evidence.HoldSuspended} {
		asked, _, _ := unstructured.NestedBool(sent.Object, "spec", name)
		if held, _, _ := unstructured.NestedBool(stored.Object, "spec", name); held && !asked {
			return kind
		}
	}
	return ""
}

// noteOutcome records what explains the answer to an object's write.
func (a *applier) noteOutcome(ctx context.Context, t *dryRun, record *evidence.Object) {
	// JSON is never smaller than what etcd holds, so most objects need no measuring.
	const worthMeasuring = 1 << 20
	switch write := record.Write; {
	case write.StandIn != nil:
		record.Action = evidence.ActionCreate
	case faultIn(write.Exchange).Kind == classify.Forbidden:
		record.Lacks = a.lacks(ctx, t, a.verbs(t))
	case t.stored == nil:
		record.Conflicts = manifest.Conflicts(write.Causes, t.sent, t.live, a.redactor(t))
		record.Immutable = manifest.Immutable(t.causes, t.sent, t.live, a.redactor(t))
		record.Mistyped = manifest.Mistyped(t.sent)
		record.Sizes.Annotations, record.Sizes.LastApplied = manifest.AnnotationSizes(t.sent)
	case write.Code == http.StatusCreated:
		record.Action, record.TakesServiceIP = evidence.ActionCreate, record.Resource == "services" && hasIPv4(t.stored)
	case t.live != nil && manifest.Same(t.live, t.stored):
		record.Action = evidence.ActionNone
	default:
		record.Action, record.Alters = evidence.ActionUpdate, t.live == nil || manifest.Alters(t.live, t.stored)
		record.Held = inheritedHold(t.sent, t.stored)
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

func hasIPv4(service *unstructured.Unstructured) bool {
	addresses, _, _ := unstructured.NestedStringSlice(service.Object, "spec", "clusterIPs")
	return slices.ContainsFunc(addresses, netutils.IsIPv4String)
}

// pods dry-runs the Pod that a workload's controller would create, and is nil for other kinds.
func (a *applier) pods(ctx context.Context, of *dryRun) *evidence.Pods {
	workload, ok := manifest.WorkloadOf(of.stored, of.live)
	if !ok {
		return nil
	}
	t := &dryRun{index: of.index, sent: workload.Pod, user: &workload.Controller, newNamespace: of.newNamespace}
	t.resource, _ = a.served.ForKind(t.sent.GroupVersionKind())
	pods := workload.Count
	pods.Write = a.write(ctx, t, apiclient.Post(t.path(""), t.sent.Object))
	account := manifest.ServiceAccount(t.sent)
	if faultIn(pods.Exchange).Kind == classify.ServiceAccountMissing && a.createsAccount(account, of.index) {
		// The missing account hides every later plugin, webhook and policy.
		t.sent = manifest.WithDefaultAccount(t.sent)
		standIn := a.write(ctx, t, apiclient.Post(t.path(""), t.sent.Object))
		if faultIn(standIn.Exchange).Kind != classify.ServiceAccountMissing {
			pods.Write, pods.StandInFor = standIn, account
		}
	}
	a.checkSCC(ctx, t, &pods)
	return &pods
}

// createsAccount counts all objects, since a controller keeps trying. Helm, though, waits for a hook before it goes on.
func (a *applier) createsAccount(name string, workload int) bool {
	inTime := a.Objects
	if a.plan != nil && a.plan.Steps[workload].Part == evidence.PartHook {
		inTime = inTime[:workload]
	}
	return slices.ContainsFunc(inTime, func(o manifest.Object) bool { return o.GetKind() == "ServiceAccount" && o.GetName() == name })
}
