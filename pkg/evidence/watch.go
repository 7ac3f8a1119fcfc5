package evidence

import "time"

// Watch is one try at watching an object, with no write. A watch begins with an event for an object that exists.
type Watch struct {
	// Of has no name where only the opening was awaited.
	Of CachedObject `json:"of"`
	// Baseline is how long a list of the same object took, and Timeout when the server was asked to end the watch.
	Baseline time.Duration `json:"baselineNs"`
	Timeout  time.Duration `json:"timeoutNs,omitempty"`
	// Delivered is when what was awaited came, and Ended when the server closed the watch. Each is zero if that did not happen.
	Delivered time.Duration `json:"deliveredNs,omitempty"`
	Ended     time.Duration `json:"endedNs,omitempty"`
	Exchange  Exchange      `json:"exchange"`
}

// CachedObject names an object, or with no name a collection.
type CachedObject struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// CacheState is how a watch cache compares with etcd. It is empty where they agree.
type CacheState string

// The ways in which they disagree.
const (
	// CacheBehind has not caught up with a stored object in the 3 seconds that the apiserver waits.
	CacheBehind CacheState = "behind"
	// CacheAhead is at a revision that etcd has not reached.
	CacheAhead CacheState = "ahead"
	// CacheDiverged has passed the revision of a stored object, and does not hold that version of it.
	CacheDiverged CacheState = "diverged"
)

// Cache is the watch cache of one resource, compared with etcd by the newest of some objects.
type Cache struct {
	Of    CachedObject `json:"of"`
	State CacheState   `json:"state,omitempty"`
	// Revision is the cache's resourceVersion, and Stored that of the object in etcd.
	Revision uint64 `json:"revision"`
	Stored   uint64 `json:"stored,omitempty"`
	// Written is the object's last write, where its managedFields tell.
	Written time.Time `json:"written,omitzero"`
	// Lag is how long we waited for a cache that then caught up.
	Lag time.Duration `json:"lagNs,omitempty"`
}

// Buffered reports a watch of which nothing came until the server ended it.
func (w Watch) Buffered() bool {
	return w.Ended > 0 && w.Delivered >= w.Timeout && w.Ended-w.Delivered < w.Timeout/4
}

// Blocked reports a watch that is of no use.
func (w Watch) Blocked() bool { return w.Delivered == 0 || w.Buffered() }
