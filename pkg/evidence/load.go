package evidence

import "time"

// Load is who kept the apiservers busy, from repeated reads of flow control's list of requests.
type Load struct {
	Elapsed time.Duration `json:"elapsedNs"`
	// Samples counts the reads, over all APIServers that gave one.
	Samples    int        `json:"samples"`
	APIServers int        `json:"apiServers"`
	Activities []Activity `json:"activities,omitempty"`
	// Unreadable counts the rows that made no sense.
	Unreadable int        `json:"unreadable,omitempty"`
	Workloads  []Workload `json:"workloads,omitempty"`

	// Intervals has one for each apiserver whose metrics were read. A diagnosis keeps its own in Run.Metrics.
	Intervals []Interval `json:"intervals,omitempty"`
	// Deprecated are those apiservers' series of DeprecatedAPIs.
	Deprecated []Series `json:"deprecated,omitempty"`
}

// Activity is one user's requests of one kind.
type Activity struct {
	User          string `json:"user"`
	Access        Access `json:"access"`
	Version       string `json:"version,omitempty"`
	PriorityLevel string `json:"priorityLevel"`
	FlowSchema    string `json:"flowSchema"`

	// Running, the Seats that they hold, and Queued are means over the samples, added up over the apiservers.
	Running float64 `json:"running,omitempty"`
	Seats   float64 `json:"seats,omitempty"`
	Queued  float64 `json:"queued,omitempty"`
	// Age is how long a running request had run, on average, when it was seen.
	Age time.Duration `json:"ageNs,omitempty"`
	// Caught counts distinct requests. ObjectCaught of them were for Object, the commonest, which is "namespace/name" or "name".
	Caught       int    `json:"caught"`
	Object       string `json:"object,omitempty"`
	ObjectCaught int    `json:"objectCaught,omitempty"`
}

// Workload is the owner of some Pods that run as a ServiceAccount, or a Pod with no owner.
type Workload struct {
	User string   `json:"user"`
	Kind string   `json:"kind"`
	Name string   `json:"name"`
	Pods []string `json:"pods"`
}

// The families that say what the load consists of. Operation is the verb as the metrics have it, and Name the subresource.
const (
	Served        Family = "served"         // Operation, Resource, Name; every request, without buckets
	Unsuccessful  Family = "unsuccessful"   // Operation, Resource, Name, Outcome (429 or 5xx)
	ResponseBytes Family = "response-bytes" // Operation, Resource, Name; reads only; Sum is in bytes
	ListTime      Family = "list-time"      // Resource
	ListFetched   Family = "list-fetched"   // Resource, Name ("etcd" or "watchcache"); objects
	ListReturned  Family = "list-returned"  // Resource, Name (the same); objects
	WatchEvents   Family = "watch-events"   // Resource

	DeprecatedAPIs Family = "deprecated-apis" // Resource, Name, Operation (version), Outcome (release that removes it); gauge
)
