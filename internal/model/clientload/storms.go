package clientload

import (
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// StormLists is how many slow lists must run at once to be a storm. One or two are a backup, or a controller that starts.
const StormLists = 3

// Controllers conflict all the time. A storm is when that is a large part of what they do.
const StormConflicts, stormShare = 10, 0.25

// ConflictsOfAStorm is the least number for a length of time. Installs and rollouts make a few a minute, and a fight one a second or more.
func ConflictsOfAStorm(length time.Duration) float64 { return max(StormConflicts, length.Seconds()) }

// IsUpdate picks out of a sample the requests that series.Set.Updates counts.
func IsUpdate(access evidence.Access) bool { return access.Verb == "update" || access.Verb == "patch" }

// IsConflictStorm judges the updates of one resource.
func IsConflictStorm(updates series.Set, minConflicts float64) bool {
	conflicts := updates.Ending("409").Count()
	return conflicts >= minConflicts && conflicts >= stormShare*updates.Count()
}

// Resource names what a request is about as the metrics do, with its group and without its subresource.
func Resource(access evidence.Access) string {
	return evidence.Access{Resource: access.Resource, Group: access.Group}.Target()
}

// An object stands out once this many requests for it were caught, and they are half of all.
const hotObjectCaught = 3

// HotObject is the object that most of some requests were for, with its share of them. It is empty if there is none.
func HotObject(activities []evidence.Activity) (object string, share float64) {
	byObject, all := map[string]int{}, 0
	for _, a := range activities {
		all += a.Caught
		if byObject[a.Object] += a.ObjectCaught; byObject[a.Object] > byObject[object] {
			object = a.Object
		}
	}
	if caught := byObject[object]; caught >= hotObjectCaught && 2*caught >= all {
		return object, float64(caught) / float64(all)
	}
	return "", 0
}

// ListWork is what the lists of one resource read and gave.
type ListWork struct {
	// Fetched and Returned are objects. FromEtcd is the part of Fetched that the watch cache did not supply.
	Fetched, FromEtcd, Returned float64
}

// ListWorkOf finds it in the metrics. Before 1.34 the watch cache gives built-in resources no group.
func ListWorkOf(in series.Set, resource string) ListWork {
	bare, group, _ := strings.Cut(resource, ".")
	builtIn := !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
	about := in.Where(func(s evidence.Series) bool {
		return s.Resource == resource || builtIn && s.Name == "watchcache" && s.Resource == bare
	})
	fetched := about.Of(evidence.ListFetched)
	return ListWork{fetched.Count(), fetched.Named("etcd").Count(), about.Of(evidence.ListReturned).Count()}
}

// ReachesEtcd reports whether etcd supplied most of the objects.
func (w ListWork) ReachesEtcd() bool { return w.FromEtcd > w.Fetched/2 }

// ListSize is what one list of a resource takes, on average. It is zero if none has ended.
type ListSize struct {
	ListWork
	Bytes float64
}

// ListSizeOf finds it in the metrics.
func ListSizeOf(in series.Set, resource string) ListSize {
	lists, work := in.Of(evidence.ListTime).About(resource).Count(), ListWorkOf(in, resource)
	if lists == 0 {
		return ListSize{}
	}
	sent := in.Of(evidence.ResponseBytes).Doing("LIST").About(resource).Histogram().Sum
	return ListSize{ListWork{work.Fetched / lists, work.FromEtcd / lists, work.Returned / lists}, sent / lists}
}

// A list below both of these is slow only if it waits for something. The server compresses an answer from this size on.
const largeListObjects, largeListBytes = 50, 128 << 10

// Large reports lists that can be slow by their own weight.
func (s ListSize) Large() bool { return s.Fetched >= largeListObjects || s.Bytes >= largeListBytes }
