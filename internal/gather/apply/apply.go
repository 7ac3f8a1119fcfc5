// Package apply follows the objects of -f through the dry run of a kubectl apply, and those of a chart as Helm would send them.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/leads"
	"github.com/reqpath/kubectl-reqpath/internal/gather/replay"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/helm"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Options are the objects and flags of a kubectl apply.
type Options struct {
	Objects        []manifest.Object
	ServerSide     bool
	ForceConflicts bool
	// FieldManager defaults to kubectl's own.
	FieldManager string
	// FieldValidation is Strict, Warn or Ignore, and defaults to Strict.
	FieldValidation string
	// Helm, if set, gives the objects and the way to apply them, in place of all the above.
	Helm *helm.Command
}

// Input is an apply, and what it needs from the rest of the run.
type Input struct {
	Options
	// NamespaceChosen refuses an object that names another namespace, as kubectl -n does.
	NamespaceChosen bool
	// OnlyPods takes the objects as stored already, and tries just their Pods.
	OnlyPods bool
	// Measured reports whether the apiserver's metrics can be read.
	Measured func() bool
	// Suspect begins to read the metrics of webhooks that may be slow.
	Suspect func([]evidence.WebhookRef) session.Task
}

// Few enough to be gentle with a struggling cluster, and enough to hide a distant one's round trips.
const objectsAtOnce = 8

// applier dry-runs one Input.
type applier struct {
	*Input
	*session.Session
	// served is nil when discovery failed.
	served   *catalog.Catalog
	user     evidence.User
	webhooks []evidence.Webhook
	chains   *chains
	// plan is nil unless Helm applies. Its steps are parallel to Objects.
	plan *helm.Plan

	lookups        session.Shared[*unstructured.Unstructured]
	scalers        session.Shared[[]autoscalingv1.HorizontalPodAutoscaler]
	sccs           session.Shared[bool]
	standIns       session.Shared[*unstructured.Unstructured]
	reviews        session.Shared[[]string]
	repeats, twins atomic.Int32
	suspected      sync.Once
}

// Judging and printing take about a fifth of this for each object, on two idle cores.
const judgingPerObject = 200 * time.Microsecond

// JudgingTime is what the deadline must leave for the report on these objects.
func (in *Input) JudgingTime() time.Duration {
	return time.Duration(len(in.Objects)) * judgingPerObject
}

// List records the input before anything is sent, so that every report accounts for every object.
func (in *Input) List(s *session.Session) {
	listed := (&applier{Input: in, Session: s}).list()
	s.Note(func(run *evidence.Run) { run.Manifest = listed })
}

// Follow takes the place of the samples.
func (in *Input) Follow(ctx context.Context, s *session.Session) {
	a := &applier{Input: in, Session: s, served: s.Discover(ctx)}
	a.webhooks, a.user = s.Seen().Webhooks, ptr.Deref(s.Seen().User, evidence.User{})
	if a.Helm != nil && a.served != nil {
		a.planHelm(ctx)
	}
	result := a.list()
	if a.served != nil && len(a.Objects) > 0 {
		a.followAll(ctx, result)
	}
	s.Note(func(run *evidence.Run) { run.Manifest, run.Unexercised = result, unmet(a.webhooks, result) })
}

func (a *applier) list() *evidence.Manifest {
	result := &evidence.Manifest{ServerSide: a.ServerSide, Objects: make([]evidence.Object, len(a.Objects))}
	for i, object := range a.Objects {
		result.Objects[i] = a.describe(object)
	}
	if a.Helm != nil {
		a.describeRelease(result)
	}
	return result
}

func (a *applier) followAll(ctx context.Context, result *evidence.Manifest) {
	for _, object := range a.Objects {
		a.Client().Redactor().Learn(object.Object)
	}
	result.Policies, result.PoliciesUnread = a.readPolicies(ctx)
	a.chains = newChains(result.Policies, a.webhooks)

	var counting sync.Mutex
	done := 0
	live := make([]replay.Live, len(a.Objects))
	a.Progress("trying " + text.Count(len(a.Objects), "object"))
	workqueue.ParallelizeUntil(ctx, objectsAtOnce, len(a.Objects), func(i int) {
		if record := &result.Objects[i]; record.Flaw == nil && record.Unserved == nil {
			live[i] = a.follow(ctx, i, record)
		}
		counting.Lock()
		defer counting.Unlock()
		done++
		a.Progress(fmt.Sprintf("tried %d of %s", done, text.Count(len(a.Objects), "object")))
	})
	replay.NoteHistories(ctx, a.Session, live...)
	result.Quotas = a.readQuotas(ctx, result.Objects)
	wanted := 0
	for _, record := range result.Objects {
		if record.TakesServiceIP {
			wanted++
		}
	}
	if wanted > 0 {
		leads.ServiceRange(ctx, a.Session, wanted)
	}
}

// describe settles what kubectl settles before it sends anything.
func (a *applier) describe(object manifest.Object) evidence.Object {
	record := evidence.Object{
		Source: strings.ToValidUTF8(object.Source, "\ufffd"), APIVersion: object.GetAPIVersion(), Kind: object.GetKind(),
		Namespace: object.GetNamespace(), Name: cmp.Or(object.GetName(), object.GetGenerateName()),
		Remark: object.Remark, Defines: manifest.Defines(object.Unstructured), Role: manifest.Role(object.Unstructured),
		Flaw: manifest.Inspect(object.Unstructured),
	}
	if a.served == nil {
		return record
	}
	resource, ok := a.served.ForKind(object.GroupVersionKind())
	if !ok {
		record.Unserved = a.unserved(object.GroupVersionKind())
		return record
	}
	record.Resource, record.Namespace = resource.GroupResource().String(), cmp.Or(record.Namespace, a.Namespace)
	if !resource.Namespaced {
		record.Namespace = ""
	} else if a.NamespaceChosen && record.Namespace != a.Namespace {
		record.Flaw = &evidence.Flaw{Field: "metadata.namespace", Message: "is " + record.Namespace + ", but -n is " + a.Namespace}
	}
	return record
}

func (a *applier) unserved(kind schema.GroupVersionKind) *evidence.Unserved {
	unserved := &evidence.Unserved{Stale: slices.Contains(a.served.Stale, kind.GroupVersion())}
	for _, resource := range a.served.Resources {
		if strings.EqualFold(resource.Kind, kind.Kind) {
			unserved.Instead = append(unserved.Instead, metav1.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: resource.Kind})
		}
	}
	return unserved
}
