package probe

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

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Apply is a kubectl apply to follow by dry run. Its fields mean what kubectl's flags do.
type Apply struct {
	Objects        []Object
	ServerSide     bool
	ForceConflicts bool
	// FieldManager defaults to kubectl's own.
	FieldManager string
	// FieldValidation is Strict, Warn or Ignore, and defaults to Strict.
	FieldValidation string
}

// Object is one object of a manifest. It is not modified.
type Object struct {
	*unstructured.Unstructured
	// Source says where it was written, such as "app.yaml:12".
	Source string
	// Remark, if any, is repeated beside the object's verdict.
	Remark string
}

// Few enough to be gentle with a struggling cluster, and enough to hide a distant one's round trips.
const objectsAtOnce = 8

// applier dry-runs one Apply.
type applier struct {
	Apply
	client *apiclient.Client
	pace   *pace
	// measured reports whether the apiserver's metrics can be read.
	measured func() bool
	// served is nil when discovery failed.
	served *catalog.Catalog
	// An object that names another namespace than a chosen one is refused, as by kubectl -n.
	namespace       string
	namespaceChosen bool
	user            evidence.User
	webhooks        []evidence.Webhook
	slow            time.Duration
	progress        func(string)

	policies       []evidence.Policy
	secrets        *manifest.Redactor
	lookups        shared[*unstructured.Unstructured]
	scalers        shared[[]autoscalingv1.HorizontalPodAutoscaler]
	repeats, twins atomic.Int32
}

func (g *gatherer) newApplier() *applier {
	return &applier{
		Apply: *g.Apply, client: g.client, pace: g.pace, measured: g.scraper.succeeded,
		namespace: g.Namespace, namespaceChosen: g.NamespaceChosen, slow: g.WarnAfter, progress: g.Progress,
	}
}

// listObjects records the input before anything is sent, so that every report accounts for every object.
func (g *gatherer) listObjects() {
	if g.Apply != nil {
		g.run.Manifest = g.newApplier().run(context.Background())
	}
}

// followObjects takes the place of the samples.
func (g *gatherer) followObjects(ctx context.Context) {
	a := g.newApplier()
	a.served, _ = g.client.Discover(ctx)
	g.locked(func() { a.webhooks, a.user = g.run.Webhooks, ptr.Deref(g.run.User, evidence.User{}) })
	result := a.run(ctx)
	g.locked(func() { g.run.Manifest, g.run.Unexercised = result, unmet(a.webhooks, result.Objects) })
}

func (a *applier) run(ctx context.Context) *evidence.Manifest {
	result := &evidence.Manifest{ServerSide: a.ServerSide, Objects: make([]evidence.Object, len(a.Objects))}
	all := make([]*unstructured.Unstructured, len(a.Objects))
	for i, object := range a.Objects {
		all[i], result.Objects[i] = object.Unstructured, a.describe(object)
	}
	if a.served == nil {
		return result
	}
	a.secrets = manifest.NewRedactor(all)
	result.Policies, result.PoliciesUnread = a.readPolicies(ctx)
	a.policies = result.Policies

	var counting sync.Mutex
	done := 0
	a.progress("trying " + text.Count(len(all), "object"))
	workqueue.ParallelizeUntil(ctx, objectsAtOnce, len(all), func(i int) {
		if record := &result.Objects[i]; record.Flaw == nil && record.Unserved == nil {
			a.follow(ctx, all[i], record)
		}
		counting.Lock()
		defer counting.Unlock()
		done++
		a.progress(fmt.Sprintf("tried %d of %s", done, text.Count(len(all), "object")))
	})
	result.Quotas = a.readQuotas(ctx, result.Objects)
	return result
}

// describe settles what kubectl settles before it sends anything.
func (a *applier) describe(object Object) evidence.Object {
	record := evidence.Object{
		Source: strings.ToValidUTF8(object.Source, "\ufffd"), APIVersion: object.GetAPIVersion(), Kind: object.GetKind(),
		Namespace: object.GetNamespace(), Name: cmp.Or(object.GetName(), object.GetGenerateName()),
		Remark: object.Remark, Defines: manifest.Defines(object.Unstructured), Role: manifest.Role(object.Unstructured), Flaw: manifest.Inspect(object.Unstructured),
	}
	if a.served == nil {
		return record
	}
	resource, ok := a.served.ForKind(object.GroupVersionKind())
	if !ok {
		record.Unserved = a.unserved(object.GroupVersionKind())
		return record
	}
	record.Resource, record.Namespace = resource.GroupResource().String(), cmp.Or(record.Namespace, a.namespace)
	if !resource.Namespaced {
		record.Namespace = ""
	} else if a.namespaceChosen && record.Namespace != a.namespace {
		record.Flaw = &evidence.Flaw{Field: "metadata.namespace", Message: fmt.Sprintf("is %s, but -n is %s", record.Namespace, a.namespace)}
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
