// Package controllers reads whether controllers act on what was stored: their Leases, and the objects that should follow from others.
package controllers

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// scanned are the kinds that people apply. ReplicaSets are read only for a Deployment that does not work.
var scanned = []*workload.Kind{
	workload.Deployment, workload.StatefulSet, workload.DaemonSet, workload.CronJob, workload.Job,
	workload.Autoscaler, workload.Claim, workload.Pod, workload.Service,
}

// Scan walks from every workload of the namespace, and from any other object that an Event warns about.
func Scan(ctx context.Context, s *session.Session) {
	w := newWalk(s)
	w.walk(ctx, func(ctx context.Context) {
		warned := s.Begin(ctx, func(ctx context.Context, _ *session.Session) { w.readWarnings(ctx) })
		w.listAll(ctx, scanned)
		if s.Deep {
			w.listCustom(ctx)
		}
		<-warned
		w.followWarnings(ctx)
	})
	s.Note(func(run *evidence.Run) { run.FailedCreates = w.events.failedCreates() })
	w.TryCreates(ctx, nil)
}

func (w *Walk) listAll(ctx context.Context, kinds []*workload.Kind) {
	session.Each(kinds, func(kind *workload.Kind) { w.list(ctx, listing{kind: kind}) })
}

const mostCustomKinds = 100

// listCustom reads the custom resources that have a status. They may be of hundreds of kinds, so that takes --deep.
func (w *Walk) listCustom(ctx context.Context) {
	served := w.discover(ctx)
	if served == nil {
		return
	}
	var resources []catalog.Resource
	for _, r := range served.Resources {
		preferred := served.Versions(r.GroupResource())[0].Version == r.Version
		if preferred && r.Namespaced && manifest.IsCustom(r.Group) && hasStatus(r) && len(resources) < mostCustomKinds {
			resources = append(resources, r)
		}
	}
	session.Each(resources, func(r catalog.Resource) {
		w.readList(ctx, r, apiclient.List(r.GroupVersionResource, w.Namespace).Cached())
	})
}

func (w *Walk) readWarnings(ctx context.Context) {
	if !w.events.tried {
		w.events.readFirstPage(ctx, w.Session)
		session.Each([]string{"reason=" + failedCreate, "type=Warning"}, func(selector string) { w.events.search(ctx, w.Session, selector) })
	}
}

// An operator that still fails has said so again within this time.
const recentWarning = 20 * time.Minute

// followWarnings reads the objects that the lists do not cover, newest Event first.
func (w *Walk) followWarnings(ctx context.Context) {
	var refs []evidence.ObjectRef
	for _, event := range w.events.items {
		ref := subjectOf(event)
		kind := workload.KindOf(ref)
		_, read := w.items[ref]
		unlisted := kind != nil && kind != workload.Node && !w.has(listing{kind: kind}) || kind == nil && manifest.IsCustom(ref.Group)
		recent := event.Reason == failedCreate || w.now.Sub(lastSeen(event)) < recentWarning
		if unlisted && recent && !read && !slices.Contains(refs, ref) && len(refs) < mostFollowed {
			refs = append(refs, ref)
		}
	}
	session.Each(refs, func(ref evidence.ObjectRef) { w.getByRef(ctx, ref) })
}

// Named walks from the object that the user named, which has just been read.
func Named(
	ctx context.Context, s *session.Session, served *catalog.Catalog, resource catalog.Resource, live *unstructured.Unstructured,
	read evidence.Exchange,
) *Walk {
	w := newWalk(s)
	if !hasStatus(resource) && !manifest.IsCustom(resource.Group) {
		// Nothing follows from a ConfigMap or a Role.
		return w
	}
	w.named, w.discover = refOf(live), func(context.Context) *catalog.Catalog { return served }
	w.namedResource = resource
	kind := workload.KindOf(w.named)
	if kind != nil && kind.Component != "" || manifest.IsCustom(resource.Group) {
		leased := s.Begin(ctx, Leases)
		defer func() { <-leased }()
	}
	if kind == workload.Autoscaler && resource.Version != kind.Version {
		// Version 1 has no conditions.
		w.namedResource, live = resourceOf(kind), nil
	}
	w.walk(ctx, func(ctx context.Context) {
		if live != nil {
			w.add(resource, serverTime(read), live)
			live = nil
		}
		if kind == nil || kind.TellsByEvent {
			warned := s.Begin(ctx, w.readEventsOfNamed)
			defer func() { <-warned }()
		}
		w.get(ctx, w.namedResource, w.named.Name)
		if named := w.items[w.named]; named.live != nil {
			w.readBelow(ctx, named)
		}
	})
	return w
}

func (w *Walk) readEventsOfNamed(ctx context.Context, s *session.Session) {
	w.events.readFirstPage(ctx, s)
	w.events.search(ctx, s, aboutName(w.named.Name))
}

// Glance is the scan of a light run. It makes one read in turn, and reads again whatever did not work at the last full run.
func Glance(known *evidence.Run, turn int) session.Task {
	return func(ctx context.Context, s *session.Session) {
		reads := glances(known)
		if len(reads) == 0 {
			return
		}
		due := reads[turn%len(reads)]
		if due == nil || slices.ContainsFunc(known.Leases, workload.Lapsed) {
			Leases(ctx, s)
		}
		w := newWalk(s)
		w.walk(ctx, func(ctx context.Context) {
			session.Each(troubled(known.Workloads), func(o *evidence.LiveObject) { w.readAgain(ctx, o) })
			if due == workload.Pod {
				w.readList(ctx, resourceOf(due), apiclient.List(session.Pods, s.Namespace).Cached().With("fieldSelector", "spec.nodeName="))
			} else if due != nil {
				w.list(ctx, listing{kind: due})
			}
		})
		w.TryCreates(ctx, nil)
	}
}

// glances are the lists that take turns, without those that this user was refused. Nil stands for the Leases, which get every other turn.
func glances(known *evidence.Run) (kinds []*workload.Kind) {
	for _, kind := range []*workload.Kind{workload.Deployment, workload.Pod} {
		if len(known.Leases) > 0 {
			kinds = append(kinds, nil)
		}
		if !refusedList(known.Probes, kind, known.Target.Namespace) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func troubled(known *evidence.Workloads) (roots []*evidence.LiveObject) {
	if known == nil {
		return nil
	}
	for _, stop := range workload.NewGraph(known.Objects, known.ReadAt).Stops(known.Named) {
		if stop.Overdue && !workload.Routine(stop, known.ReadAt) && len(roots) < mostFollowed {
			roots = append(roots, stop.Root())
		}
	}
	return roots
}

func (w *Walk) readAgain(ctx context.Context, o *evidence.LiveObject) {
	resource := catalog.Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: o.Group, Version: o.Version, Resource: o.Resource}, Kind: o.Kind, Namespaced: true,
	}
	if o.Observed != nil {
		resource.Subresources = []catalog.Subresource{{Name: "status"}}
	}
	w.get(ctx, resource, o.Name)
	if again, _ := w.find(o.ObjectRef); again.live != nil {
		w.readBelow(ctx, again)
	}
}
