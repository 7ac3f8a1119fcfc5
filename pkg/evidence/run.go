package evidence

import "time"

// Run is everything that one diagnosis saw. What could not be read is absent, and its probe says why.
type Run struct {
	Started  time.Time     `json:"started"`
	Elapsed  time.Duration `json:"elapsedNs"`
	Requests int           `json:"requests"`
	// Cut says why the run ended early, if it did.
	Cut      Cut      `json:"cut,omitempty"`
	Target   Target   `json:"target"`
	Settings Settings `json:"settings"`

	Credential Credential `json:"credential"`
	User       *User      `json:"user,omitempty"`
	Version    string     `json:"version,omitempty"`

	// Probes are in the order of sending. Those of equal Kind and Subject are attempts at the same thing.
	Probes      []Probe      `json:"probes"`
	DryRuns     DryRuns      `json:"dryRuns,omitzero"`
	Permissions []Permission `json:"permissions,omitempty"`
	Readiness   []ReadyCheck `json:"readiness,omitempty"`
	Canaries    []Canary     `json:"canaries,omitempty"`
	Metrics     *Metrics     `json:"metrics,omitempty"`
	// Processes has the start time of each distinct apiserver that was seen.
	Processes []float64 `json:"processes,omitempty"`
	// Servers are the apiservers that differ in version or flags, and ServerLeases counts all that renew their Lease.
	Servers      []APIServer `json:"servers,omitempty"`
	ServerLeases int         `json:"serverLeases,omitempty"`

	Webhooks    []Webhook     `json:"webhooks,omitempty"`
	Unexercised []Unexercised `json:"unexercised,omitempty"`
	Backends    []Backend     `json:"backends,omitempty"`
	Handlers    []Handler     `json:"handlers,omitempty"`

	Namespaces    []Namespace    `json:"namespaces,omitempty"`
	APIServices   []APIService   `json:"apiServices,omitempty"`
	FlowSchemas   []FlowSchema   `json:"flowSchemas,omitempty"`
	FailedCreates []FailedCreate `json:"failedCreates,omitempty"`
	// EventsUnread counts the Events that were too many to search for FailedCreates.
	EventsUnread int `json:"eventsUnread,omitempty"`
	// Shed is true when workloads and watches were left unread, to spare an apiserver that was slow for every request.
	Shed bool `json:"shed,omitempty"`
	// Histories are those of the user's objects, and of any that is written in a loop.
	Histories []ObjectHistory `json:"histories,omitempty"`
	// Load is absent unless something gave a reason to sample.
	Load *Load `json:"load,omitempty"`
	// NodeLeases are read only when even a Lease is denied.
	NodeLeases *NodeLeases `json:"nodeLeases,omitempty"`

	// ServiceRange and Weighed are read only where something hints that the range, or etcd, is full.
	ServiceRange *ServiceRange `json:"serviceRange,omitempty"`
	Weighed      []WeighedKind `json:"weighed,omitempty"`

	// Leases are those that exist and could be read.
	Leases           []Lease           `json:"leases,omitempty"`
	Workloads        *Workloads        `json:"workloads,omitempty"`
	ControllerWrites []ControllerWrite `json:"controllerWrites,omitempty"`

	// Watches has a second try only if the first delivered nothing.
	Watches []Watch `json:"watches,omitempty"`
	Caches  []Cache `json:"caches,omitempty"`
	// FullQuotas have only the resources that are used up.
	FullQuotas []Quota `json:"fullQuotas,omitempty"`
	Origins    Origins `json:"origins,omitzero"`

	Manifest *Manifest `json:"manifest,omitempty"`
	Request  *Request  `json:"request,omitempty"`
	// Deletions are those of the request's objects, or that of the examined namespace.
	Deletions []Deletion `json:"deletions,omitempty"`
	Onset     *Onset     `json:"onset,omitempty"`
}

// Cut is what ended a run early.
type Cut string

// The ways in which a run ends early.
const (
	CutByDeadline  Cut = "deadline"
	CutByInterrupt Cut = "interrupt"
)

// Target is the cluster and namespace that were examined.
type Target struct {
	Context   string `json:"context,omitempty"`
	Server    string `json:"server"`
	Proxy     string `json:"proxy,omitempty"`
	Insecure  bool   `json:"insecure,omitempty"`
	Namespace string `json:"namespace"`
	// RequestTimeout is kubectl's --request-timeout, after which a request is left pending.
	RequestTimeout time.Duration `json:"requestTimeoutNs,omitempty"`
	// As is the impersonated user, if any.
	As string `json:"as,omitempty"`
	// Flags lead kubectl to this cluster, and are added to suggested commands.
	Flags []string `json:"flags,omitempty"`
}

// Settings is what the user asked for. Judging reads the first three, so a saved run can be judged by others.
type Settings struct {
	WarnAfter time.Duration `json:"warnAfterNs"`
	SlowAfter time.Duration `json:"slowAfterNs"`
	// Ignore lists accepted findings, as CHECK or CHECK=CULPRIT.
	Ignore []string `json:"ignore,omitempty"`

	Timeout time.Duration `json:"timeoutNs"`
	Window  time.Duration `json:"windowNs,omitempty"`
	Write   bool          `json:"write,omitempty"`
	Deep    bool          `json:"deep,omitempty"`
}

// The settings that a zero value stands for.
const (
	DefaultWarnAfter = 200 * time.Millisecond
	DefaultSlowAfter = time.Second
	DefaultTimeout   = 30 * time.Second
)
