package evidence

import "time"

// Metrics is what the apiservers counted.
type Metrics struct {
	// SinceStart is the first scrape of the first apiserver: totals since ProcessStart, and gauges.
	SinceStart   []Series  `json:"history"`
	ProcessStart time.Time `json:"processStart,omitzero"`
	// Probing is the growth while our probes ran, and Window that during --window. Each has one interval for each apiserver.
	Probing []Interval `json:"whileProbing,omitempty"`
	Window  []Interval `json:"duringWindow,omitempty"`
	// Gap says why an interval is missing.
	Gap string `json:"gap,omitempty"`
}

// Interval is what one apiserver counted over a span of time, whatever the source. Series that did not grow are left out.
type Interval struct {
	// Instance tells the apiserver from others, where the source can.
	Instance string        `json:"instance,omitempty"`
	Start    time.Time     `json:"start,omitzero"`
	Elapsed  time.Duration `json:"elapsedNs"`
	Series   []Series      `json:"series"`
}

// Series is a counter, gauge or histogram, under labels that are the same in every Kubernetes release.
type Series struct {
	Labels
	// Value is a counter's or gauge's value, or the number of a histogram's observations.
	Value float64 `json:"value"`
	// Sum is in seconds.
	Sum     float64  `json:"sum,omitempty"`
	Buckets []Bucket `json:"buckets,omitempty"`
}

// Bucket counts the observations of at most UpTo seconds.
type Bucket struct {
	UpTo  float64 `json:"upTo"`
	Count float64 `json:"count"`
}

// Labels identifies a series. Each Family says which fields it uses.
type Labels struct {
	Family    Family `json:"family"`
	Name      string `json:"name,omitempty"`
	Phase     Phase  `json:"phase,omitempty"`
	Operation string `json:"operation,omitempty"`
	Resource  string `json:"resource,omitempty"`
	Outcome   string `json:"outcome,omitempty"`
}

// Family is a quantity that the apiserver exports.
type Family string

// The families that are kept. Requests leave out dry runs, watches, other long-running calls, and lists that did not fail.
const (
	RequestTime    Family = "request-time"    // Operation
	Requests       Family = "requests"        // Operation, Resource, Outcome (status code)
	FilterTime     Family = "filter-time"     // Name
	AuthnAttempts  Family = "authn-attempts"  // Outcome
	AuthzAttempts  Family = "authz-attempts"  // Outcome
	AuthorizerTime Family = "authorizer-time" // Name, Outcome; webhook authorizers only

	QueueTime      Family = "queue-time"      // Name (priority level), Operation (FlowSchema)
	Throttled      Family = "throttled"       // Name, Operation, Outcome (reason)
	Dispatched     Family = "dispatched"      // Name, Operation
	SeatsInUse     Family = "seats-in-use"    // Name, Operation; gauge
	Queued         Family = "queued"          // Name, Operation; gauge
	Seats          Family = "seats"           // Name; gauge
	APIServiceDown Family = "apiservice-down" // Name; gauge

	AdmissionTime     Family = "admission-time"     // Phase; contains the next two
	PluginTime        Family = "plugin-time"        // Name, Phase; without the webhook dispatchers
	WebhookTime       Family = "webhook-time"       // Name, Phase
	WebhookRejections Family = "webhook-rejections" // Name, Phase, Outcome (error type)
	WebhookFailOpen   Family = "webhook-fail-open"  // Name, Phase
	ConversionTime    Family = "conversion-time"    // Name (CRD), Outcome (succeeded)

	TransformTime Family = "transform-time" // Name (provider prefix), Operation
	Transforms    Family = "transforms"     // Name, Operation, Resource, Outcome
	KMSTime       Family = "kms-time"       // Name (provider), Operation (method), Outcome

	EtcdTime    Family = "etcd-time"    // Operation
	EtcdErrors  Family = "etcd-errors"  // Operation
	EtcdCalls   Family = "etcd-calls"   // Operation (gRPC method), Outcome
	EtcdSize    Family = "etcd-size"    // Name (etcd cluster); gauge, bytes
	ObjectCount Family = "object-count" // Resource; gauge, -1 where counting failed
	ObjectSize  Family = "object-size"  // Resource; gauge, bytes in all

	FreeServiceIPs Family = "free-service-ips" // Name (CIDR); gauge

	AuditEvents   Family = "audit-events"
	AuditErrors   Family = "audit-errors" // Name (backend)
	AuditRejected Family = "audit-rejected"

	WatchDispatchTime Family = "watch-dispatch-time" // Resource
	CacheWaitTime     Family = "cache-wait-time"     // Resource
	CacheCapacity     Family = "cache-capacity"      // Resource; gauge, versions
	CachedChanges     Family = "cached-changes"      // Resource; stored writes, through any apiserver
	WatchersDropped   Family = "watchers-dropped"    // Resource
	Watchers          Family = "watchers"            // Resource; gauge
)
