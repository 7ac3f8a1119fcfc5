package probeset

import (
	"maps"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Part is a piece of work that the server does for some requests.
type Part int

// The parts. Those up to Queue are filters.
const (
	Network Part = iota
	// Stall is a delay of the network that hit one request, and that no repeat can rule out.
	Stall
	// TokenReview and NewDecision are calls to an authenticator and an authorizer, whose answers are then cached.
	TokenReview
	NewDecision
	Authorization
	Audit
	Queue
	Mutation
	Validation
	// SchemaCheck decodes and validates what was sent. Decoding converts, decrypts and encodes what is stored.
	SchemaCheck
	Decoding
	// Merge finds the conflicts of an apply, and WatchCache is a list's wait for the cache to catch up.
	Merge
	WatchCache
	EtcdRead
	Commit
	KMSCall
	// Backend is an aggregated server or a kubelet.
	Backend
)

// IsFilter reports a part that lies before the handler of a request.
func (p Part) IsFilter() bool { return p <= Queue }

// Passes is how often a request passes a part. With cold caches it may do so Cold more times.
type Passes struct{ Min, Max, Cold float64 }

// Path is the parts that a request passes.
type Path map[Part]Passes

var (
	once  = Passes{Min: 1, Max: 1}
	maybe = Passes{Max: 1}
	cold  = Passes{Cold: 1}
)

// With is a new path, in which the parts of other are added or replaced.
func (p Path) With(other Path) Path {
	joined := maps.Clone(p)
	maps.Copy(joined, other)
	return joined
}

// Filters is what every request passes. Waits in one queue differ widely.
var Filters = Path{Network: once, Audit: once, Queue: {Min: 1, Max: 1.5}, Authorization: once, NewDecision: cold}

// Admission plugins look quotas, limits and namespaces up in etcd when their caches miss.
const pluginReads = 2.5

// These are the paths beyond the filters. A read of etcd may wait for a commit that is under way.
var (
	reading  = Path{EtcdRead: once, Commit: cold}
	decoding = Path{EtcdRead: maybe, Commit: cold, Decoding: once}
	listing  = decoding.With(Path{WatchCache: once})
	merging  = reading.With(Path{Merge: once})
	kubelet  = Path{EtcdRead: {Min: 1, Max: 3}, Commit: cold, Backend: once}

	// The run's first requests may each reach an apiserver that has not seen the token. A long answer has one more audit event.
	opening   = Path{TokenReview: cold}
	caching   = opening.With(Path{EtcdRead: maybe})
	readiness = opening.With(Path{EtcdRead: {Max: 2}, Commit: cold, KMSCall: {Cold: 2}, Queue: {}})
	streaming = opening.With(Path{Audit: {Min: 1, Max: 1.5}})

	identityReview = Path{TokenReview: cold, Mutation: once, Validation: once}
	accessReview   = Path{Mutation: once, Validation: once, Authorization: {Min: 2, Max: 2}, NewDecision: {Min: 1, Max: 1, Cold: 1}}

	mutation      = Path{Mutation: once, SchemaCheck: once, EtcdRead: {Cold: pluginReads}, Commit: cold}
	staleMutation = Path{Mutation: once, EtcdRead: {Min: 1, Max: 1, Cold: pluginReads}, Commit: cold, KMSCall: cold}
	admission     = staleMutation.With(Path{SchemaCheck: once, Validation: once})
	admissionOnly = Path{Mutation: once, SchemaCheck: once, Validation: once, EtcdRead: {Cold: pluginReads}}
	// A delete or an eviction reads its object again, and a write of a stored object decodes it up to five times.
	anyWrite = admission.With(Path{EtcdRead: {Min: 1, Max: 2, Cold: pluginReads}, Decoding: {Max: 5}})
	// The KMS plugin may also be needed to read the object and the answer.
	storing = admission.With(Path{EtcdRead: {Max: 1, Cold: pluginReads}, Commit: {Min: 1, Max: 1, Cold: 1}, KMSCall: {Min: 1, Max: 2}})
	// A delete sends etcd no object, and so may be spared what slows other commits.
	deleting = storing.With(Path{Commit: {Max: 1, Cold: 1}, EtcdRead: {Max: 2, Cold: pluginReads}, KMSCall: {Cold: 2}})
)

// PathOf is all that a kind of probe passes when nothing refuses it.
func PathOf(kind evidence.ProbeKind) Path { return Filters.With(rowOf(kind).path) }
