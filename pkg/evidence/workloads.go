package evidence

import "time"

// Lease is that of kube-controller-manager or kube-scheduler. Times are the apiserver's.
type Lease struct {
	Name     string        `json:"name"`
	Holder   string        `json:"holder,omitempty"`
	Renewed  time.Time     `json:"renewed"`
	Duration time.Duration `json:"durationNs"`
	ReadAt   time.Time     `json:"readAt"`
	// Pods are the component's own. They are read only when the Lease has lapsed.
	Pods []LiveObject `json:"pods,omitempty"`
}

// Workloads is what controllers have made of the named object, or of the namespace's objects.
type Workloads struct {
	// ReadAt is the apiserver's time.
	ReadAt time.Time `json:"readAt"`
	// Named is the object that the user named, if any.
	Named ObjectRef `json:"named,omitzero"`
	// Objects leaves out those that work, which Working counts.
	Objects []LiveObject `json:"objects,omitempty"`
	Working int          `json:"working,omitempty"`
	// Activity has the latest act of each kind's controller, among all objects that were read.
	Activity []ControllerActivity `json:"activity,omitempty"`
	// Partial lists the resources of which only the first objects were read.
	Partial    []string `json:"partial,omitempty"`
	EventsRead bool     `json:"eventsRead,omitempty"`
}

// ControllerActivity is when the controller of a kind last wrote a status or made a child. That of Pods is the scheduler.
type ControllerActivity struct {
	Group string    `json:"group,omitempty"`
	Kind  string    `json:"kind"`
	Last  time.Time `json:"last"`
}

// ControllerWrite is the dry run of what an object's controller has to write next.
type ControllerWrite struct {
	For ObjectRef `json:"for"`
	// Subject is that of its probe.
	Subject string `json:"subject"`
	// Awaited is false when only a later rollout or schedule calls for it.
	Awaited bool `json:"awaited,omitempty"`
	// Rewritten are the paths that admission changed, so that the controller does not recognise the child.
	Rewritten []string `json:"rewritten,omitempty"`
}

// ObjectRef names an object of the examined namespace, or one of cluster scope.
type ObjectRef struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
}

// LiveObject is a stored object of any kind, reduced to what tells whether it works. It holds no env or Secret value.
type LiveObject struct {
	ObjectRef
	Version string `json:"version,omitempty"`
	// Resource is the plural, without the group.
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Absent is true for an object that another needs, and that does not exist.
	Absent bool `json:"absent,omitempty"`

	// Owner controls it. Needs are what it waits for without owning them, such as a Pod's claims.
	Owner ObjectRef   `json:"owner,omitzero"`
	Needs []ObjectRef `json:"needs,omitempty"`
	// Superseded is true for a child that its owner has moved on from, such as an old ReplicaSet.
	Superseded bool `json:"superseded,omitempty"`

	// Changed is its creation or the last write of its spec. Undated is true if a later write may have left no time.
	Changed time.Time `json:"changed,omitzero"`
	Undated bool      `json:"undated,omitempty"`
	// Deleted is when it was due to be gone.
	Deleted    time.Time `json:"deleted,omitzero"`
	Generation int64     `json:"generation,omitempty"`
	// Observed is the generation that its controller has seen: 0 for none, and nil where the kind does not tell.
	Observed      *int64    `json:"observed,omitempty"`
	StatusManager string    `json:"statusManager,omitempty"`
	StatusWritten time.Time `json:"statusWritten,omitzero"`
	// Rechecked is true when it waited for its controller at two reads, a pause apart.
	Rechecked bool `json:"rechecked,omitempty"`

	Replicas *Replicas `json:"replicas,omitempty"`
	// Lacks is the kind of a child, other than a Pod, that should exist and does not. Due is when a CronJob's should have.
	Lacks string    `json:"lacks,omitempty"`
	Due   time.Time `json:"due,omitzero"`
	// Collisions counts the ReplicaSets that a Deployment's controller did not recognise as its own.
	Collisions int64 `json:"collisions,omitempty"`
	// Progressed is the latest change among its children. Delay is the waiting that its own spec asks for.
	Progressed time.Time     `json:"progressed,omitzero"`
	Delay      time.Duration `json:"delayNs,omitempty"`
	// MetricsAPIs are the groups that an autoscaler reads.
	MetricsAPIs []string `json:"metricsAPIs,omitempty"`
	// Selector is a Service's.
	Selector string `json:"selector,omitempty"`

	Phase      string            `json:"phase,omitempty"`
	Reason     string            `json:"reason,omitempty"`
	Message    string            `json:"message,omitempty"`
	Conditions []StatusCondition `json:"conditions,omitempty"`
	Holds      []Hold            `json:"holds,omitempty"`
	// Event is its latest Warning Event. A claim's may be a Normal one, since that is how its controller explains a wait.
	Event *ObjectEvent `json:"event,omitempty"`
	Pod   *LivePod     `json:"pod,omitempty"`
}

// Replicas counts a workload's Pods. Existing is from a list of them where that was whole, and the rest from its status.
type Replicas struct {
	Wanted   int64 `json:"wanted"`
	Existing int64 `json:"existing"`
	Updated  int64 `json:"updated"`
	Ready    int64 `json:"ready"`
}

// StatusCondition is one of status.conditions.
type StatusCondition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// HoldKind is a way in which a spec tells controllers not to act.
type HoldKind string

// The kinds of hold.
const (
	HoldPaused       HoldKind = "paused"
	HoldSuspended    HoldKind = "suspended"
	HoldGated        HoldKind = "gated"
	HoldScheduler    HoldKind = "scheduler"
	HoldManagedBy    HoldKind = "managed-by"
	HoldScaledToZero HoldKind = "scaled-to-zero"
	HoldNoNodes      HoldKind = "no-nodes"
	HoldOnDelete     HoldKind = "on-delete"
	HoldPartition    HoldKind = "partition"
	HoldForbid       HoldKind = "forbid"
	HoldMaxReplicas  HoldKind = "max-replicas"
	HoldNoConsumer   HoldKind = "no-consumer"
	HoldDeadline     HoldKind = "deadline"
	HoldReplace      HoldKind = "replace"
	HoldNoPort       HoldKind = "no-port"
	HoldSparePort    HoldKind = "spare-port"
)

// Hold is a setting that keeps an object from going on, and the field manager that set it.
type Hold struct {
	Kind    HoldKind `json:"kind"`
	Value   string   `json:"value,omitempty"`
	Manager string   `json:"manager,omitempty"`
}

// ObjectEvent is a Kubernetes Event.
type ObjectEvent struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message,omitempty"`
	Last    time.Time `json:"last"`
}

// LivePod is what only a Pod has.
type LivePod struct {
	Node       string           `json:"node,omitempty"`
	Containers []ContainerState `json:"containers,omitempty"`
	// Outdated is true for a Pod of an older template, which its StatefulSet replaces only once it is ready or deleted.
	Outdated bool `json:"outdated,omitempty"`
	// Mutations are how its spec differs from its template, and Mutators the webhooks that match such a Pod now.
	Mutations []Mutation `json:"mutations,omitempty"`
	Mutators  []string   `json:"mutators,omitempty"`
}

// ContainerState is a container's status. Waiting is the reason, for one that waits.
type ContainerState struct {
	Name     string `json:"name"`
	Ready    bool   `json:"ready,omitempty"`
	Running  bool   `json:"running,omitempty"`
	Waiting  string `json:"waiting,omitempty"`
	Message  string `json:"message,omitempty"`
	Restarts int32  `json:"restarts,omitempty"`
	// Exit is its latest.
	Exit *ContainerExit `json:"exit,omitempty"`
}

// ContainerExit leaves out the termination message, which is the program's own output.
type ContainerExit struct {
	Reason string    `json:"reason,omitempty"`
	Code   int32     `json:"code"`
	At     time.Time `json:"at,omitzero"`
	// Forbidden is only the apiserver's 403 in that message, if it is about the Pod's own ServiceAccount.
	Forbidden string `json:"forbidden,omitempty"`
}

// MutationKind is what admission did to a field.
type MutationKind string

// The kinds of mutation.
const (
	MutationAdded   MutationKind = "added"
	MutationChanged MutationKind = "changed"
	MutationRemoved MutationKind = "removed"
)

// Mutation is one difference between a template and its Pod. From and To are kept only for fields that hold nothing private.
type Mutation struct {
	Kind MutationKind `json:"kind"`
	Path string       `json:"path"`
	From string       `json:"from,omitempty"`
	To   string       `json:"to,omitempty"`
	// Plugin is the built-in admission plugin that makes such changes.
	Plugin string `json:"plugin,omitempty"`
}

// Emptying is how many objects a Terminating namespace held at two reads.
type Emptying struct {
	Before   int64         `json:"before"`
	After    int64         `json:"after"`
	Interval time.Duration `json:"intervalNs"`
}
