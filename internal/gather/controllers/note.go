package controllers

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Comparing a Pod with its template is cheap, but its result is not small.
const mostPodsCompared = 20

// note keeps the objects on the way to each stop, and the others only as a count.
func (w *Walk) note() {
	if w.now.IsZero() {
		return
	}
	graph := workload.NewGraph(w.records, w.now)
	kept, stopped := sets.New(w.named), 0
	for _, root := range w.rootsOf(graph) {
		stop := graph.Walk(root)
		if stop == nil {
			continue
		}
		stopped++
		for _, o := range stop.Path {
			kept.Insert(o.ObjectRef)
		}
		if stop.At().Pod != nil && stopped <= mostPodsCompared {
			w.noteMutations(stop.At())
		}
	}
	for _, o := range w.pathToWorkingPod(graph, w.named, 0) {
		kept.Insert(o.ObjectRef)
		if o.Pod != nil {
			w.noteMutations(o)
		}
	}
	found := &evidence.Workloads{
		ReadAt: w.now, Named: w.named, Working: len(w.rootsOf(graph)) - stopped, Activity: w.activity(),
		Partial: sets.List(w.partial), EventsRead: w.events.read,
	}
	for _, o := range w.records {
		// A Deployment's current ReplicaSet shows that its Pods are not its own to make.
		isCurrentSet := workload.KindOf(o.ObjectRef) == workload.ReplicaSet && kept.Has(o.Owner) && !o.Superseded
		if kept.Has(o.ObjectRef) || isCurrentSet {
			found.Objects = append(found.Objects, w.redacted(o))
		}
	}
	w.Note(func(run *evidence.Run) { run.Workloads = found })
}

// redacted hides an object's own env values, which its status and its Events may quote.
func (w *Walk) redacted(record evidence.LiveObject) evidence.LiveObject {
	live := w.items[record.ObjectRef].live
	if live == nil {
		return record
	}
	// A list is read as it arrives, so the client has not learnt from it.
	w.Client().Redactor().Learn(live.Object)
	return redact.All(w.Client().Redactor().For(live.Object), record)
}

func (w *Walk) rootsOf(graph *workload.Graph) []*evidence.LiveObject {
	if named := graph.Find(w.named); named != nil {
		return []*evidence.LiveObject{named}
	}
	return graph.Roots()
}

// pathToWorkingPod leads from a named object that has no stop at a Pod to its newest one, which shows what admission does to them.
func (w *Walk) pathToWorkingPod(graph *workload.Graph, from evidence.ObjectRef, depth int) []*evidence.LiveObject {
	o := graph.Find(from)
	if o == nil || depth > followRounds || len(w.stops) > 0 && w.stops[0].At().Pod != nil {
		return nil
	}
	if o.Pod != nil {
		return []*evidence.LiveObject{o}
	}
	var newest *evidence.LiveObject
	for i := range w.records {
		child := &w.records[i]
		if child.Owner == from && !child.Superseded && child.Deleted.IsZero() && (newest == nil || child.Changed.After(newest.Changed)) {
			newest = child
		}
	}
	if newest == nil {
		return nil
	}
	return append(w.pathToWorkingPod(graph, newest.ObjectRef, depth+1), o)
}

// activity is the latest act of each kind's controller.
func (w *Walk) activity() []evidence.ControllerActivity {
	last := map[evidence.ObjectRef]evidence.ControllerActivity{}
	note := func(of evidence.ObjectRef, at time.Time) {
		of.Name = ""
		if of.Kind != "" && at.After(last[of].Last) {
			last[of] = evidence.ControllerActivity{Group: of.Group, Kind: of.Kind, Last: at}
		}
	}
	for _, read := range slices.Concat(slices.Collect(maps.Values(w.items)), w.others) {
		o := &read.record
		if read.live != nil {
			note(o.Owner, fields(read.live.Object).time("metadata", "creationTimestamp"))
		}
		if scheduled := workload.Condition(o, "PodScheduled"); o.Pod == nil {
			note(o.ObjectRef, o.StatusWritten)
		} else if scheduled.Reason != "SchedulingGated" {
			note(o.ObjectRef, scheduled.Since)
		}
	}
	var all []evidence.ControllerActivity
	for _, kind := range slices.SortedFunc(maps.Keys(last), compareRefs) {
		all = append(all, last[kind])
	}
	return all
}
