package origins

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// wait is an object that waits for a controller which is not Kubernetes's own: to remove a finalizer, or else to write its status.
type wait struct {
	title, namespace, name string
	resource               schema.GroupResource
	// manager set the finalizer, or last wrote the status.
	finalizer, manager string
}

func (w wait) target(subresource string) rbac.Target {
	return rbac.Target{APIGroup: w.resource.Group, Resource: w.resource.Resource, Subresource: subresource, Namespaced: w.namespace != ""}
}

// waits has one object for each finalizer, and for each kind that lacks a status.
func waits(seen evidence.Run) (found []wait) {
	add := func(w wait) {
		same := func(other wait) bool {
			return other.finalizer == w.finalizer && (w.finalizer != "" || other.resource == w.resource)
		}
		if !slices.ContainsFunc(found, same) {
			found = append(found, w)
		}
	}
	for _, whole := range seen.Deletions {
		for _, d := range append([]evidence.Deletion{whole}, whole.Contents...) {
			for _, f := range d.Finalizers {
				if !d.Due.IsZero() && !f.InSpec && !builtInFinalizer(f.Name) {
					add(wait{d.Title, d.Namespace, d.Name, schema.ParseGroupResource(d.Resource), f.Name, f.Manager})
				}
			}
		}
	}
	for _, stop := range overdueStops(seen) {
		at := stop.At()
		if stop.Overdue && manifest.IsCustom(at.Group) && (stop.Reason == workload.Unobserved || stop.Reason == workload.NotReady) {
			add(wait{workload.Title(at.ObjectRef), at.Namespace, at.Name, schema.GroupResource{Group: at.Group, Resource: at.Resource}, "", at.StatusManager})
		}
	}
	return found
}

func builtInFinalizer(name string) bool {
	domain, _, _ := strings.Cut(name, "/")
	return slices.Contains([]string{
		"orphan", "foregroundDeletion", "kubernetes", "kubernetes.io", "batch.kubernetes.io", "service.kubernetes.io",
		"customresourcecleanup.apiextensions.k8s.io",
	}, domain)
}

func (a *authorizer) traceOperators(ctx context.Context) {
	for _, w := range first(waits(a.Seen()), mostTraced) {
		c, found := a.findController(ctx, w)
		if !found {
			continue
		}
		operator := evidence.Operator{
			For: w.title, Finalizer: w.finalizer, Workload: c.kind.Ref(c.Metadata.Name), Namespace: c.Metadata.Namespace, Clue: c.clue,
			Wanted: int(ptr.Deref(c.Spec.Replicas, 1)), Ready: c.Status.ReadyReplicas, Lease: a.leaseOf(ctx, c),
		}
		if operator.Wanted > 0 && operator.Ready == 0 {
			operator.Down = survey.SelectedPods(ctx, a.Session, operator.Namespace, c.Spec.Selector.MatchLabels)
		}
		operator.Permitted = a.checkPermissions(ctx, w, rbac.Named(rbac.AccountName(operator.Namespace, c.account().Name)), operator)
		a.Note(func(run *evidence.Run) { run.Origins.Operators = append(run.Origins.Operators, operator) })
	}
}

// checkPermissions notes the first thing that a controller needs and may not do.
func (a *authorizer) checkPermissions(ctx context.Context, w wait, user rbac.User, operator evidence.Operator) (permitted bool) {
	written := w.target("status")
	if w.finalizer != "" {
		written = w.target("")
	}
	written.Name = w.name
	// Any one question of a need is enough.
	needs := [][]rbac.Question{
		{{Verb: "list", Target: w.target(""), Namespace: w.namespace}},
		{{Verb: "update", Target: written, Namespace: w.namespace}, {Verb: "patch", Target: written, Namespace: w.namespace}},
	}
	if lease := operator.Lease; lease != nil && workload.Lapsed(*lease) {
		target := rbac.Target{APIGroup: coordinationv1.GroupName, Resource: "leases", Name: lease.Name, Namespaced: true}
		needs = append(needs, []rbac.Question{{Verb: "update", Target: target, Namespace: operator.Namespace}})
	}
	for _, alternatives := range needs {
		verdict := rbac.Denied
		for _, q := range alternatives {
			if verdict == rbac.Denied {
				verdict = a.decide(ctx, user, q)
			}
		}
		if verdict == rbac.Denied {
			denial := a.explain(ctx, rbac.Denial{User: user, Question: alternatives[0]})
			denial.For, denial.Finalizer, denial.Name = w.title, w.finalizer, ""
			a.note(denial)
		}
		if verdict != rbac.Allowed {
			return false
		}
	}
	return true
}

// leaseOf is the freshest Lease whose holder is named as one of the workload's Pods, or nil.
func (a *authorizer) leaseOf(ctx context.Context, c candidate) (freshest *evidence.Lease) {
	response := read(ctx, a.Session, apiclient.List(coordinationv1.SchemeGroupVersion.WithResource("leases"), c.Metadata.Namespace))
	leases, _ := apiclient.Decode[coordinationv1.LeaseList](response)
	for _, lease := range leases.Items {
		holder, renewed := ptr.Deref(lease.Spec.HolderIdentity, ""), lease.Spec.RenewTime
		if strings.HasPrefix(holder, c.Metadata.Name+"-") && renewed != nil && (freshest == nil || renewed.After(freshest.Renewed)) {
			freshest = &evidence.Lease{
				Name: lease.Name, Holder: holder, Renewed: renewed.UTC(), ReadAt: cmp.Or(response.Date, response.Start),
				Duration: time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
			}
		}
	}
	return freshest
}
