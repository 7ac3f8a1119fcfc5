package watches

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Check compares the caches of what people and controllers write most, and watches one object.
func Check(ctx context.Context, s *session.Session) {
	compared := compareAll(ctx, s, []evidence.CachedObject{
		{Version: "v1", Resource: "configmaps", Namespace: s.Namespace},
		{Version: "v1", Resource: "pods", Namespace: s.Namespace},
		{Group: "apps", Version: "v1", Resource: "deployments", Namespace: s.Namespace},
		// These are renewed all the time, so they show caches that have stopped where nobody has written since.
		{Group: "coordination.k8s.io", Version: "v1", Resource: "leases", Namespace: metav1.NamespaceSystem},
	})
	var withObject, without []comparison
	for _, c := range compared {
		switch {
		case c.State != "":
		case c.Of.Name != "":
			withObject = append(withObject, *c)
		case len(without) == 0:
			without = append(without, *c)
		}
	}
	noted := s.Begin(ctx, func(ctx context.Context, s *session.Session) { noteCaches(ctx, s, compared) })
	for _, c := range append(withObject, without...) {
		if tryDelivery(ctx, s, c.Of, c.baseline) {
			break
		}
	}
	<-noted
}

// A few objects that wait are enough to find a cache that has stopped.
const mostFollowed = 3

// FollowWalk compares the cache of a named object, and those that a walk has stopped at: a controller cannot act on what its watch never brings.
func FollowWalk(ctx context.Context, s *session.Session) {
	seen := s.Seen()
	if seen.Workloads == nil {
		return
	}
	var subjects []evidence.CachedObject
	add := func(of evidence.CachedObject) {
		same := func(c evidence.Cache) bool { return c.Of == of || of.Name == "" && sameResource(c.Of, of) }
		if len(subjects) < mostFollowed && !slices.Contains(subjects, of) && !slices.ContainsFunc(seen.Caches, same) {
			subjects = append(subjects, of)
		}
	}
	for _, o := range seen.Workloads.Objects {
		// A converter would make each read slow, or fail it.
		if o.ObjectRef == seen.Workloads.Named && s.Client().HonoursDryRun(o.Group) && !seen.Request.Converted {
			add(objectOf(&o))
		}
	}
	for _, stop := range workload.NewGraph(seen.Workloads.Objects, seen.Workloads.ReadAt).Stops(seen.Workloads.Named) {
		at := stop.At()
		if !stop.WaitsForController() || stop.Says != "" || !s.Client().HonoursDryRun(at.Group) {
			// Only kube-apiserver's own resources have its caches.
			continue
		}
		add(objectOf(at))
		if child := stop.Child; child != nil {
			add(evidence.CachedObject{Group: child.Group, Version: child.Version, Resource: child.Resource, Namespace: at.Namespace})
		}
	}
	noteCaches(ctx, s, compareAll(ctx, s, subjects))
}

func objectOf(o *evidence.LiveObject) evidence.CachedObject {
	return evidence.CachedObject{Group: o.Group, Version: o.Version, Resource: o.Resource, Namespace: o.Namespace, Name: o.Name}
}

func sameResource(a, b evidence.CachedObject) bool { return resourceOf(a) == resourceOf(b) }

// Glance is the check of a light run: the watch and one cache take turns, and what was wrong at the last full run is tried each time.
func Glance(known *evidence.Run, turn int) session.Task {
	return func(ctx context.Context, s *session.Session) {
		var subjects []evidence.CachedObject
		for i, c := range known.Caches {
			if c.State != "" || turn%2 == 1 && i == turn/2%len(known.Caches) {
				c.Of.Name = ""
				subjects = append(subjects, c.Of)
			}
		}
		compared := s.Begin(ctx, func(ctx context.Context, s *session.Session) { noteCaches(ctx, s, compareAll(ctx, s, subjects)) })
		if tries := known.Watches; len(tries) > 1 || len(tries) == 1 && turn%2 == 0 {
			tryDelivery(ctx, s, tries[0].Of, tries[0].Baseline)
		}
		<-compared
	}
}
