package controllers

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Objects that do not work mostly share a reason, so only this many get further reads and dry runs.
	mostFollowed = 5
	// Of a named Ingress, this many Services are read.
	mostBackends = 20
	// A working controller acts well within this pause.
	recheckAfter = 2 * time.Second
	// The longest chain is an autoscaler, its workload, that one's Pods, and their claims.
	followRounds = 3
)

// Walk reads what the pure walk asks for, until that stops at the same links.
type Walk struct {
	*reader
	// named is the zero value in a scan.
	named         evidence.ObjectRef
	namedResource catalog.Resource
	discover      func(context.Context) *catalog.Catalog
	events        events
	// waiting has the generation of each object that waited for its controller at the first look.
	waiting map[evidence.ObjectRef]int64
	// others are of the kind at which a named object's walk stopped.
	others []item

	records []evidence.LiveObject
	stops   []workload.Stop
}

func newWalk(s *session.Session) *Walk {
	var once sync.Once
	var served *catalog.Catalog
	return &Walk{reader: newReader(s), discover: func(ctx context.Context) *catalog.Catalog {
		once.Do(func() { served = s.Discover(ctx) })
		return served
	}}
}

// walk looks once, and again after a pause if it may have caught a controller in the middle of its work.
func (w *Walk) walk(ctx context.Context, begin func(context.Context)) {
	w.look(ctx, begin)
	w.note()
	if !slices.ContainsFunc(w.stops, func(stop workload.Stop) bool { return stop.NeedsRecheck }) || session.TimeLeft(ctx) < 2*recheckAfter {
		return
	}
	w.waiting = map[evidence.ObjectRef]int64{}
	for _, stop := range w.stops {
		if stop.WaitsForController() {
			w.waiting[stop.At().ObjectRef] = stop.At().Generation
		}
	}
	session.Await(ctx, nil, recheckAfter)
	w.reader = newReader(w.Session)
	if w.look(ctx, begin); ctx.Err() == nil && len(w.items) > 0 {
		w.note()
	}
}

func (w *Walk) look(ctx context.Context, begin func(context.Context)) {
	begin(ctx)
	if w.named.Name != "" {
		defer w.explainNamed(ctx)
	}
	followed := sets.New[evidence.ObjectRef]()
	for range followRounds {
		w.plan()
		var tasks []session.Task
		for _, stop := range w.worthFollowing() {
			for _, o := range stop.Path {
				if !followed.Has(o.ObjectRef) {
					followed.Insert(o.ObjectRef)
					tasks = append(tasks, func(ctx context.Context, _ *session.Session) { w.follow(ctx, o) })
				}
			}
		}
		if len(tasks) == 0 {
			return
		}
		<-w.Begin(ctx, append(tasks, w.events.readFirstPage)...)
	}
	w.plan()
}

// plan walks over what has been read so far.
func (w *Walk) plan() {
	w.records = w.link()
	w.events.attach(w.records, w.reader)
	for i := range w.records {
		o := &w.records[i]
		generation, waited := w.waiting[o.ObjectRef]
		o.Rechecked = waited && generation == o.Generation
		if o.ObjectRef == w.named {
			o.Superseded = false
		} else if kind := workload.KindOf(o.ObjectRef); kind == workload.Autoscaler || kind == workload.Service && !w.namesAnIngress() {
			w.leaveToTarget(o)
		}
	}
	w.stops = workload.NewGraph(w.records, w.now).Stops(w.named)
}

func (w *Walk) namesAnIngress() bool { return workload.KindOf(w.named) == workload.Ingress }

// leaveToTarget keeps an autoscaler or a Service that was not named from telling of a workload that has its own walk.
func (w *Walk) leaveToTarget(o *evidence.LiveObject) {
	o.Needs = nil
	if o.Replicas != nil && (o.Replicas.Existing > 0 || w.hasTemplateFor(o.Selector)) {
		o.Replicas = nil
	}
}

func (w *Walk) worthFollowing() (stops []workload.Stop) {
	for _, stop := range w.stops {
		if (w.named.Name != "" || !workload.Routine(stop, w.now)) && len(stops) < mostFollowed {
			stops = append(stops, stop)
		}
	}
	return stops
}

// follow reads what may explain an object on the way to a stop.
func (w *Walk) follow(ctx context.Context, o *evidence.LiveObject) {
	found, _ := w.find(o.ObjectRef)
	if found.live == nil {
		return
	}
	if o.ObjectRef != w.named {
		w.readBelow(ctx, found)
	}
	switch kind := workload.KindOf(o.ObjectRef); {
	case kind == workload.StatefulSet && fields(found.live.Object).has("spec", "volumeClaimTemplates"):
		w.list(ctx, listing{kind: workload.Claim})
	case kind == workload.Service && o.Event != nil:
		w.list(ctx, listing{workload.EndpointSlice, discoveryv1.LabelServiceName + "=" + o.Name})
	case kind == workload.Pod || kind == workload.Ingress:
		session.Each(o.Needs[:min(len(o.Needs), mostFollowed)], func(ref evidence.ObjectRef) { w.getByRef(ctx, ref) })
	}
	if w.named.Name != "" && o.Pod != nil && workload.KindOf(o.Owner) != nil {
		// Its template shows what admission did.
		w.getByRef(ctx, o.Owner)
	}
}

// readBelow lists the children of an object, and theirs, side by side.
func (w *Walk) readBelow(ctx context.Context, owner item) {
	selector := selectorOf(owner)
	var listings []listing
	switch kind := workload.KindOf(owner.record.ObjectRef); {
	case kind == nil && manifest.IsCustom(owner.record.Group) && owner.record.ObjectRef == w.named && owner.record.Namespace != "":
		// No index says what an operator has made, so these are the usual kinds.
		w.listAll(ctx, scanned)
	case kind == nil:
	case (kind == workload.Autoscaler || kind == workload.Ingress) && owner.record.ObjectRef == w.named:
		needs := owner.record.Needs
		session.Each(needs[:min(len(needs), mostBackends)], func(target evidence.ObjectRef) {
			w.getByRef(ctx, target)
			if found, _ := w.find(target); found.live != nil && workload.KindOf(target) != kind {
				w.readBelow(ctx, found)
			}
		})
	case kind == workload.Pod && owner.record.ObjectRef == w.named && workload.KindOf(owner.record.Owner) != nil:
		w.getByRef(ctx, owner.record.Owner)
	case kind == workload.CronJob:
		listings = []listing{{kind: workload.Job}, {workload.Pod, "batch.kubernetes.io/job-name"}}
	case selector == "":
	case kind == workload.Deployment:
		listings = []listing{{workload.ReplicaSet, selector}, {workload.Pod, selector}}
	case (kind == workload.Service || kind.Child == workload.Pod) && !w.hasPodsOf(owner):
		listings = []listing{{workload.Pod, selector}}
	}
	session.Each(listings, func(l listing) { w.list(ctx, l) })
}

func (w *Walk) getByRef(ctx context.Context, ref evidence.ObjectRef) {
	if kind := workload.KindOf(ref); kind != nil {
		w.get(ctx, resourceOf(kind), ref.Name)
	} else if served := w.discover(ctx); served != nil && manifest.IsCustom(ref.Group) {
		ofKind := func(r catalog.Resource) bool { return r.Group == ref.Group && r.Kind == ref.Kind }
		if at := slices.IndexFunc(served.Resources, ofKind); at >= 0 {
			w.get(ctx, served.Resources[at], ref.Name)
		}
	}
}

// explainNamed makes the reads that only a named object's stop is worth.
func (w *Walk) explainNamed(ctx context.Context) {
	if len(w.stops) == 0 {
		return
	}
	stop := w.stops[0]
	w.events.search(ctx, w.Session, aboutName(stop.At().Name))
	if stop.WaitsForController() && stop.Overdue {
		// Others of its kind show whether their controller acts at all.
		resource := w.namedResource
		if kind := workload.KindOf(stop.At().ObjectRef); kind != nil {
			resource = resourceOf(kind)
		}
		others := newReader(w.Session)
		others.readList(ctx, resource, apiclient.List(resource.GroupVersionResource, stop.At().Namespace).Cached())
		w.others = slices.Collect(maps.Values(others.items))
	}
	w.plan()
}

// Unobserved reports whether the named object has long waited for its controller to write its status.
func (w *Walk) Unobserved() bool {
	return len(w.stops) > 0 && w.stops[0].Reason == workload.Unobserved && w.stops[0].Overdue &&
		w.stops[0].At().ObjectRef == w.named && w.stops[0].At().Pod == nil
}

// Ref is the named object.
func (w *Walk) Ref() evidence.ObjectRef { return w.named }
