package evidence

import "time"

// ProbeKind is what a request was sent to find out.
type ProbeKind string

// The kinds of probe.
const (
	// ProbeVersion passes the filters and nothing else. The run's first request is one.
	ProbeVersion ProbeKind = "version"
	// ProbeControl passes the filters and nothing else. One is sent whenever another probe is overdue.
	ProbeControl ProbeKind = "control"
	ProbeWhoAmI  ProbeKind = "whoami"
	// ProbePermission is an access review for another probe.
	ProbePermission ProbeKind = "permission"
	// ProbeAuthorizers is an access review that no cache has seen and no ordinary role allows.
	ProbeAuthorizers ProbeKind = "authorizers"
	// ProbeStream reads an answer long enough to begin before the server has finished with it.
	ProbeStream       ProbeKind = "stream"
	ProbeCachedRead   ProbeKind = "cached-read"
	ProbeUncachedRead ProbeKind = "uncached-read"
	// ProbeList looks for an object to conflict with. From Kubernetes 1.31 it waits for the watch cache.
	ProbeList  ProbeKind = "list"
	ProbeReady ProbeKind = "ready"
	// ProbeCreate is the dry run of a sample, and ProbeInvalid that of its
	// twin, which validation stops right after mutating admission.
	ProbeCreate  ProbeKind = "create"
	ProbeInvalid ProbeKind = "invalid"
	// ProbeUpdate changes nothing, and ProbeStale is its twin.
	ProbeUpdate   ProbeKind = "update"
	ProbeStale    ProbeKind = "stale"
	ProbeConflict ProbeKind = "conflict"
	// ProbeCoverage is a dry run that reaches a webhook which the samples miss.
	ProbeCoverage ProbeKind = "coverage"
	// ProbeWorkloadPod is the dry run of a Pod that a workload lacks, and ProbeChildCreate that of any other child.
	ProbeWorkloadPod ProbeKind = "workload-pod"
	ProbeChildCreate ProbeKind = "child-create"
	// ProbeLease is the dry run of a Lease, sent when one webhook or policy denies every sample.
	ProbeLease ProbeKind = "lease"
	// ProbeRehearsal is the dry run of the ProbeWrite with the same subject.
	ProbeRehearsal ProbeKind = "rehearsal"
	ProbeWrite     ProbeKind = "write"
	ProbeCleanup   ProbeKind = "cleanup"
	// ProbeUnchanged is a real update of the canary that changes nothing, so it passes admission and is not
	// committed. ProbeUnchangedStale is its twin. They are sent only when real writes are slow.
	ProbeUnchanged      ProbeKind = "unchanged"
	ProbeUnchangedStale ProbeKind = "unchanged-stale"
	// ProbeRefusedCreate goes beside a real create that hangs. It passes admission, and storage refuses it for its resourceVersion.
	ProbeRefusedCreate ProbeKind = "refused-create"

	// ProbeConnection is a read over a connection of its own, which may reach another apiserver.
	ProbeConnection ProbeKind = "connection"
	// ProbeAggregated reads the discovery of the APIService that is its subject, through one apiserver.
	ProbeAggregated ProbeKind = "aggregated"
	// ProbeParting asks, on a new connection, whether a server that left requests unanswered is still there.
	ProbeParting ProbeKind = "parting"
	ProbeScrape  ProbeKind = "scrape"
	// ProbeHandlerScrape reads a webhook's own metrics through the apiserver's proxy.
	ProbeHandlerScrape ProbeKind = "handler-scrape"
	// ProbeLoad reads flow control's list of the requests that are running or queued.
	ProbeLoad ProbeKind = "load"
	// ProbeWatch awaits a watch's first event, and ProbeCache compares a watch cache with etcd. Run.Watches and Run.Caches have the outcome.
	ProbeWatch ProbeKind = "watch"
	ProbeCache ProbeKind = "cache"
	// ProbeOrigin reads the object behind a fault, for Run.Origins.
	ProbeOrigin ProbeKind = "origin"
	// ProbeLookup reads configuration or state; its Access says which.
	ProbeLookup ProbeKind = "lookup"

	// These are the requests of -f: reading the live object, the dry run of an object
	// or its Pod, and that write made invalid. Run.Manifest says what they showed.
	ProbeObjectRead    ProbeKind = "object-read"
	ProbeObjectWrite   ProbeKind = "object-write"
	ProbeObjectInvalid ProbeKind = "object-invalid"

	// ProbeNamedWrite and ProbeNamedRead are the request that the user named. Run.Request has what explains them.
	ProbeNamedWrite ProbeKind = "named-write"
	ProbeNamedRead  ProbeKind = "named-read"
	// ProbeTargetRead reads the named object, before the request about it.
	ProbeTargetRead ProbeKind = "target-read"
	// ProbeControllerWrite is the dry run of what a controller does next, such as removing a finalizer.
	ProbeControllerWrite ProbeKind = "controller-write"
	// ProbeKubelet reads one byte of a Pod's log.
	ProbeKubelet ProbeKind = "kubelet"
	// ProbeDryRunCheck shows that a write's dryRun reaches the apiserver, or that the write took no effect. Run.DryRuns has the outcome.
	ProbeDryRunCheck ProbeKind = "dry-run-check"
	// ProbeLead lists one object of a resource whose reads have failed before.
	ProbeLead ProbeKind = "lead"
	// ProbeReplay reads past versions of objects from the watch cache, or prepares that.
	ProbeReplay ProbeKind = "replay"
)

// Probe is one request and its purpose.
type Probe struct {
	Kind    ProbeKind `json:"kind"`
	Subject string    `json:"subject,omitempty"`
	// Access is the permission that the request takes.
	Access Access `json:"access,omitzero"`
	// KnownValid is true for an object that only a mutation can make invalid.
	KnownValid bool `json:"knownValid,omitempty"`
	// Alone is true when no other request of ours competed for a seat.
	Alone bool `json:"alone,omitempty"`
	// Matches lists the webhooks that match the request, or may, in the server's order.
	Matches []WebhookRef `json:"matches,omitempty"`
	Exchange
}

// DryRuns is what kept dry runs from being sent, or from being dry. It is empty where nothing did.
type DryRuns struct {
	// Lost is what showed that something before the apiserver drops dryRun.
	Lost string `json:"lost,omitempty"`
	// Unconfirmed says why some dry run could not be checked, and so was not sent.
	Unconfirmed string `json:"unconfirmed,omitempty"`
	// Stored has the subject of each dry run that took effect.
	Stored []string `json:"stored,omitempty"`
}

// Permission is the authorizer's answer to an access review.
type Permission struct {
	// Access is what was asked about, and Needs words the question.
	Access  Access `json:"access,omitzero"`
	Needs   string `json:"needs"`
	Allowed bool   `json:"allowed"`
	// Optional is true when a no takes nothing from the run, as for a review that only times the authorizers.
	Optional bool `json:"optional,omitempty"`
	// Error is set when an authorizer failed to decide.
	Error string `json:"error,omitempty"`
}

// ReadyCheck is one line of /readyz. Reason is empty where it may not be read.
type ReadyCheck struct {
	Name   string `json:"name"`
	Failed bool   `json:"failed,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Canary is an object that --write really created, or meant to.
type Canary struct {
	Resource string `json:"resource"`
	Name     string `json:"name"`
	// Old is true for one that another run left.
	Old bool `json:"old,omitempty"`
	// Skipped says why nothing was written.
	Skipped string `json:"skipped,omitempty"`
	// Lacks is the permission for want of which it was skipped.
	Lacks Access `json:"lacks,omitzero"`
	// Left says why the object may still exist.
	Left string `json:"left,omitempty"`
	// Events has an entry for each write made under an open watch.
	Events []Delivery `json:"events,omitempty"`
}

// Delivery is how long after a write's answer its watch event came.
type Delivery struct {
	Delay time.Duration `json:"delayNs"`
	// Missing is true when we stopped waiting; Delay is then a lower bound.
	Missing bool `json:"missing,omitempty"`
}
