package load

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// This is room for 5,000 nodes with ten kinds of request each. It bounds a long run against made-up resources.
	maxKinds = 50_000
	// An object that takes a large part of an activity's requests is among the first few that are seen.
	maxObjects = 32
)

// tally adds up the dumps of one apiserver.
type tally struct {
	samples, unreadable int
	byKind              map[kind]*counts
	// countedUntil is when the last dump was taken. A request that had arrived by then was in it.
	countedUntil time.Time
}

type counts struct {
	running, seats, queued, caught int
	age                            time.Duration
	objects                        map[string]int
}

func (t *tally) add(d dump) {
	if t.byKind == nil {
		t.byKind = map[kind]*counts{}
	}
	t.samples++
	t.unreadable += d.unreadable
	for _, r := range d.requests {
		if t.byKind[r.kind] == nil && len(t.byKind) < maxKinds {
			t.byKind[r.kind] = &counts{objects: map[string]int{}}
		}
		if c := t.byKind[r.kind]; c != nil {
			c.add(r, d.at, r.arrived.After(t.countedUntil))
		}
	}
	t.countedUntil = d.at
}

func (c *counts) add(r request, now time.Time, isNew bool) {
	if r.queued() {
		c.queued++
	} else {
		c.running++
		c.seats += r.seats
		c.age += now.Sub(r.started)
	}
	if !isNew {
		return
	}
	c.caught++
	if r.object != "" && (c.objects[r.object] > 0 || len(c.objects) < maxObjects) {
		c.objects[r.object]++
	}
}

func (c *counts) activity(k kind, samples float64) evidence.Activity {
	a := evidence.Activity{
		User: k.user, Access: k.access, Version: k.version, PriorityLevel: k.level, FlowSchema: k.schema,
		Running: float64(c.running) / samples, Seats: float64(c.seats) / samples, Queued: float64(c.queued) / samples,
		Age: c.age / time.Duration(max(c.running, 1)), Caught: c.caught,
	}
	for _, object := range slices.Sorted(maps.Keys(c.objects)) {
		if c.objects[object] > a.ObjectCaught {
			a.Object, a.ObjectCaught = object, c.objects[object]
		}
	}
	return a
}

// updatesCaught counts the distinct updates of some resources.
func (t *tally) updatesCaught(resources []string) (caught int) {
	for k, c := range t.byKind {
		if clientload.IsUpdate(k.access) && slices.Contains(resources, clientload.Resource(k.access)) {
			caught += c.caught
		}
	}
	return caught
}

// sum is the load on several apiservers. Each has its own activities, since a slow one gives fewer samples.
func sum(elapsed time.Duration, tallies ...*tally) *evidence.Load {
	load := &evidence.Load{Elapsed: elapsed}
	for _, t := range tallies {
		if t.samples > 0 {
			load.APIServers++
		}
		load.Samples += t.samples
		load.Unreadable += t.unreadable
		for k, c := range t.byKind {
			load.Activities = append(load.Activities, c.activity(k, float64(t.samples)))
		}
	}
	slices.SortFunc(load.Activities, func(a, b evidence.Activity) int {
		return cmp.Or(cmp.Compare(b.Running, a.Running), cmp.Compare(a.User, b.User), cmp.Compare(a.Access.String(), b.Access.String()))
	})
	return load
}
