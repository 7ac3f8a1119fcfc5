package workload

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Patience is how long a controller may take to act. A change of leader takes up to 17 seconds.
	Patience = 20 * time.Second
	// An object gets this long to become ready, and startPatience where images may be pulled, or nothing shows what it waits for.
	readyPatience, startPatience = time.Minute, 2 * time.Minute
	// Controllers retry within 17 minutes, so an older Event is about something that has ended.
	recentEvent = 20 * time.Minute
)

// Reason is why a walk stopped.
type Reason int

// The reasons.
const (
	// Unobserved: its controller has not seen its spec, or no scheduler has looked at it.
	Unobserved Reason = iota + 1
	// ChildMissing: its controller has seen it, and has not made a child.
	ChildMissing
	// Held: its spec tells controllers not to go on. Resting is the same where nothing waits for that.
	Held
	Resting
	// Failing: its status or an Event reports trouble.
	Failing
	// NotReady: it does not work, and nothing says why.
	NotReady
	Terminating
	Absent
)

// Stop is the first link that is missing.
type Stop struct {
	Reason Reason
	// Path goes from where the walk began to where it stopped.
	Path []*evidence.LiveObject
	// Since is when the wait began. It is Overdue once a working cluster would have ended it.
	Since   time.Time
	Overdue bool
	// Says is the reason and message in the status's or an Event's own words, if there are any.
	Says string
	// Child is the kind that is missing. Container and Hold are set where one is the reason.
	Child     *Kind
	Container *evidence.ContainerState
	Hold      evidence.Hold
	// NeedsRecheck is true when timestamps cannot tell a long wait from one that began a moment ago.
	NeedsRecheck bool
}

// Root is where the walk began, and At where it stopped.
func (s Stop) Root() *evidence.LiveObject { return s.Path[0] }
func (s Stop) At() *evidence.LiveObject   { return s.Path[len(s.Path)-1] }

// WaitsForController reports a stop that the next act of a controller would end.
func (s Stop) WaitsForController() bool { return s.Reason == Unobserved || s.Reason == ChildMissing }

// Graph links the objects that were read.
type Graph struct {
	now      time.Time
	objects  []*evidence.LiveObject
	byRef    map[evidence.ObjectRef]*evidence.LiveObject
	children map[evidence.ObjectRef][]*evidence.LiveObject
}

// NewGraph links objects that were read at a time.
func NewGraph(objects []evidence.LiveObject, now time.Time) *Graph {
	g := &Graph{now: now, byRef: map[evidence.ObjectRef]*evidence.LiveObject{}, children: map[evidence.ObjectRef][]*evidence.LiveObject{}}
	for i := range objects {
		g.objects = append(g.objects, &objects[i])
	}
	slices.SortStableFunc(g.objects, func(a, b *evidence.LiveObject) int {
		byKind := cmp.Compare(slices.Index(Kinds, KindOf(a.ObjectRef)), slices.Index(Kinds, KindOf(b.ObjectRef)))
		return cmp.Or(byKind, cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	for _, o := range g.objects {
		g.byRef[o.ObjectRef] = o
		g.children[o.Owner] = append(g.children[o.Owner], o)
	}
	return g
}

// Find is nil for an object that was not read.
func (g *Graph) Find(ref evidence.ObjectRef) *evidence.LiveObject { return g.byRef[ref] }

// A deletion that has lasted this long is worth telling to somebody who did not ask.
const longDeletion = 5 * time.Minute

// Roots are the objects of the namespace that no other object here owns.
func (g *Graph) Roots() (roots []*evidence.LiveObject) {
	for _, o := range g.objects {
		going := !o.Deleted.IsZero() && g.now.Sub(o.Deleted) < longDeletion
		if g.byRef[o.Owner] == nil && o.Namespace != "" && !o.Absent && !o.Superseded && !going {
			roots = append(roots, o)
		}
	}
	return roots
}

// Stops walks from the named object, or with none from every root. Overdue stops come first.
func (g *Graph) Stops(named evidence.ObjectRef) (stops []Stop) {
	roots := g.Roots()
	if named.Name != "" {
		roots = nil
		if o := g.byRef[named]; o != nil {
			roots = append(roots, o)
		}
	}
	reached := map[*evidence.LiveObject]bool{}
	for _, root := range roots {
		if stop := g.Walk(root); stop != nil && !reached[stop.At()] {
			reached[stop.At()] = true
			stops = append(stops, *stop)
		}
	}
	slices.SortStableFunc(stops, func(a, b Stop) int { return cmp.Compare(a.urgency(), b.urgency()) })
	return stops
}

// urgency is lowest for the stop that should be told.
func (s Stop) urgency() int {
	switch {
	case s.Reason == Resting:
		return 2
	case s.Overdue:
		return 0
	default:
		return 1
	}
}

// Walk is nil when the object and all below it work.
func (g *Graph) Walk(root *evidence.LiveObject) *Stop {
	return walker{Graph: g, walked: map[*evidence.LiveObject]*Stop{}}.walk(root)
}

// walker visits each object once, since owner references may form a cycle.
type walker struct {
	*Graph
	walked map[*evidence.LiveObject]*Stop
	depth  int
}

// No real chain of owners is this long.
const deepest = 16

func (w walker) walk(o *evidence.LiveObject) *Stop {
	if stop, visited := w.walked[o]; visited || w.depth > deepest {
		return stop
	}
	w.depth++
	w.walked[o] = nil
	stop := w.firstStop(o)
	if stop != nil {
		withPath := *stop
		withPath.Path = slices.Concat([]*evidence.LiveObject{o}, stop.Path)
		w.walked[o] = &withPath
	}
	return w.walked[o]
}

// firstStop goes in the order in which things happen to an object.
func (w walker) firstStop(o *evidence.LiveObject) *Stop {
	switch {
	case o.Absent:
		return w.after(0, o.Changed, Stop{Reason: Absent})
	case !o.Deleted.IsZero():
		return w.after(Patience, o.Deleted, Stop{Reason: Terminating})
	}
	below, kind := w.below(o), KindOf(o.ObjectRef)
	if hold := blockingHold(o); hold != nil {
		return hold
	}
	switch {
	case kind == Node && w.depth > 1:
		// Only a Node that is down explains a Pod on it.
		return w.failingCondition(o, kind)
	case o.Pod != nil && o.Pod.Node == "" && below != nil:
		// The scheduler only says that it waits for the claim.
		return below
	case o.Pod != nil && w.now.Sub(o.Changed) < Patience:
		// Its Node may be joining.
		return w.podStop(o)
	case o.Pod != nil:
		return mostUrgent(below, w.podStop(o))
	}
	missing := w.missingChild(o)
	if waitsItsTurn := kind != nil && kind.InTurn && below != nil; missing != nil && missing.Says == "" && waitsItsTurn {
		missing = nil
	}
	switch unobserved := w.unobserved(o, missing); {
	case unobserved != nil:
		// Its status is about an older spec.
		return mostUrgent(unobserved, below)
	case missing != nil && missing.Says != "":
		return missing
	case kind == Autoscaler:
		return mostUrgent(w.statusStop(o), below, restingHold(o))
	}
	if stop := mostUrgent(missing, below, w.statusStop(o), w.churn(o, below), restingHold(o)); stop != nil {
		return stop
	}
	return cmp.Or(w.notReady(o), w.badCondition(o))
}

// mostUrgent takes the first among equals. Any may be nil.
func mostUrgent(stops ...*Stop) (first *Stop) {
	for _, stop := range stops {
		if stop != nil && (first == nil || stop.urgency() < first.urgency()) {
			first = stop
		}
	}
	return first
}

// after makes a stop overdue once it has lasted for patience.
func (g *Graph) after(patience time.Duration, since time.Time, stop Stop) *Stop {
	stop.Since, stop.Overdue = since, patience == 0 || g.now.Sub(since) >= patience
	return &stop
}

func (w walker) below(o *evidence.LiveObject) (first *Stop) {
	for _, child := range w.children[o.ObjectRef] {
		if matters(child, o) {
			first = mostUrgent(first, active(w.walk(child)))
		}
	}
	for _, ref := range o.Needs {
		if needed := w.byRef[ref]; needed != nil {
			first = mostUrgent(first, active(w.walk(needed)))
		}
	}
	return first
}

// matters leaves out a child that is going or has ended, unless its owner is the worse for that.
func matters(child, owner *evidence.LiveObject) bool {
	kind := KindOf(owner.ObjectRef)
	switch {
	case child.Superseded:
		return false
	case !child.Deleted.IsZero():
		return short(owner) && kind != nil && kind.InTurn
	case child.Pod != nil && child.Phase == "Failed":
		return short(owner) || kind == Job
	default:
		return true
	}
}

// active drops a resting child, which its owner may well have meant so.
func active(stop *Stop) *Stop {
	if stop != nil && stop.Reason == Resting {
		return nil
	}
	return stop
}

// short reports a workload that lacks ready Pods of its present template.
func short(o *evidence.LiveObject) bool {
	r := o.Replicas
	return o.Lacks != "" || r != nil && min(r.Existing, r.Updated, r.Ready) < r.Wanted
}

func (g *Graph) unobserved(o *evidence.LiveObject, missing *Stop) *Stop {
	if o.Observed == nil || *o.Observed >= o.Generation {
		return nil
	}
	stop := Stop{Reason: Unobserved, Says: g.complaint(o), NeedsRecheck: *o.Observed > 0}
	if KindOf(o.ObjectRef) == nil && !claimsToWork(o) && o.StatusWritten.After(o.Changed) {
		// Some operators note a generation only once they have finished with it. This one has written its status since.
		return nil
	}
	if missing != nil {
		stop.Child = missing.Child
	}
	return g.waiting(o, Patience, latest(o.Changed, o.Due), stop)
}

func (g *Graph) missingChild(o *evidence.LiveObject) *Stop {
	kind := KindOf(o.ObjectRef)
	if kind == nil || kind.Child == nil {
		return nil
	}
	stop := Stop{Reason: ChildMissing, Says: g.complaint(o), NeedsRecheck: true}
	ownsPods := !slices.ContainsFunc(g.children[o.ObjectRef], func(child *evidence.LiveObject) bool { return child.Pod == nil })
	switch {
	case o.Lacks == Claim.Name:
		stop.Child = Claim
	case o.Lacks == kind.Child.Name && kind.Child != Pod:
		stop.Child = kind.Child
	case ownsPods && o.Replicas != nil && o.Replicas.Existing < o.Replicas.Wanted:
		stop.Child = Pod
	default:
		return nil
	}
	since := latest(o.Changed, o.Due)
	if kind.InTurn && kind != Deployment || kind == CronJob {
		since = latest(since, o.Progressed)
	}
	return g.waiting(o, Patience+o.Delay, since, stop)
}

// waiting is overdue only if the wait was seen twice, or the controller has said why it fails.
func (g *Graph) waiting(o *evidence.LiveObject, patience time.Duration, since time.Time, stop Stop) *Stop {
	waiting := g.after(patience, since, stop)
	waiting.NeedsRecheck = waiting.NeedsRecheck && waiting.Overdue && waiting.Says == "" && !o.Rechecked
	waiting.Overdue = waiting.Overdue && !waiting.NeedsRecheck
	return waiting
}

// complaint is what an object's controller has said about its failure to act.
func (g *Graph) complaint(o *evidence.LiveObject) string {
	for _, c := range o.Conditions {
		if c.Type == "ReplicaFailure" && c.Status == "True" || c.Reason == "ReplicaSetCreateError" {
			return c.Message
		}
	}
	if event := g.recentEvent(o); event != nil {
		return event.Message
	}
	return ""
}

func (g *Graph) recentEvent(o *evidence.LiveObject) *evidence.ObjectEvent {
	// Both times are cut to the second.
	if e := o.Event; e != nil && g.now.Sub(e.Last) < recentEvent && !e.Last.Add(time.Second).Before(o.Changed) {
		return e
	}
	return nil
}

// churn reports an object that was unavailable long before the wait below it began, as when its Pods are replaced again and again.
func (g *Graph) churn(o *evidence.LiveObject, below *Stop) *Stop {
	available := Condition(o, "Available")
	since := latest(available.Since, o.Changed)
	if below == nil || available.Status != "False" || below.Since.Sub(since) < startPatience {
		return nil
	}
	return g.after(0, since, Stop{Reason: NotReady, Says: Says(available.Reason, available.Message)})
}

// notReady is the last resort, so that what does not work is never passed over.
func (g *Graph) notReady(o *evidence.LiveObject) *Stop {
	if !short(o) {
		return nil
	}
	stop := Stop{Reason: NotReady, Says: g.complaint(o)}
	if o.Selector != "" {
		return g.after(Patience, o.Changed, stop)
	}
	return g.after(startPatience+o.Delay, latest(o.Changed, o.Progressed, o.StatusWritten), stop)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
