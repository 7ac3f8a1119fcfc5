// Package watches tests stage 11 without a write: whether watch caches agree with etcd, and whether a watch delivers.
package watches

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The newest among this many objects stands for a resource.
const objectsCompared = "100"

// comparison is one cache's, and how long a list from it took.
type comparison struct {
	evidence.Cache
	baseline time.Duration
}

// compareAll notes the caches that could be read. Each resource has its own, and one may stop alone.
func compareAll(ctx context.Context, s *session.Session, subjects []evidence.CachedObject) []*comparison {
	var all []*comparison
	for _, of := range subjects {
		all = append(all, &comparison{Cache: evidence.Cache{Of: of}})
	}
	session.Each(all, func(c *comparison) { c.compare(ctx, s) })
	return slices.DeleteFunc(all, func(c *comparison) bool { return c.Revision == 0 })
}

// noteCaches first asks etcd for the latest revision of any cache, since a restore takes all of etcd back at once.
func noteCaches(ctx context.Context, s *session.Session, compared []*comparison) {
	if len(compared) == 0 {
		return
	}
	latest := slices.MaxFunc(compared, func(a, b *comparison) int { return cmp.Compare(a.Revision, b.Revision) })
	// A consistent list may come from the cache. That of one name, at an exact revision, always goes to etcd.
	exact := byName(latest.Of).With("resourceVersion", format(latest.Revision)).With("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
	if isFuture(read(ctx, s, exact)) {
		latest.State = evidence.CacheAhead
	}
	s.Note(func(run *evidence.Run) {
		for _, c := range compared {
			run.Caches = append(run.Caches, c.Cache)
		}
	})
}

func (c *comparison) compare(ctx context.Context, s *session.Session) {
	request := collection(c.Of).With("limit", objectsCompared)
	if c.Of.Name != "" {
		request = byName(c.Of)
	}
	stored, err := apiclient.Decode[metav1.PartialObjectMetadataList](read(ctx, s, request))
	if err != nil {
		return
	}
	c.Of.Name = ""
	for _, object := range stored.Items {
		if revision := parse(object.ResourceVersion); revision > c.Stored {
			c.Of.Name, c.Stored, c.Written = object.Name, revision, lastWrite(object.ObjectMeta)
		}
	}
	response := read(ctx, s, byName(c.Of).Cached())
	cached, _ := apiclient.Decode[metav1.PartialObjectMetadataList](response)
	c.Revision, c.baseline = parse(cached.ResourceVersion), response.Elapsed
	agrees := len(cached.Items) == 1 && parse(cached.Items[0].ResourceVersion) == c.Stored
	if c.Revision != 0 && c.Stored != 0 && !agrees {
		c.confirm(ctx, s)
	}
}

// confirm tells a cache that is wrong from one that was read in the middle of a write.
func (c *comparison) confirm(ctx context.Context, s *session.Session) {
	object := apiclient.Object(resourceOf(c.Of), c.Of.Namespace, c.Of.Name).Accepting(apiclient.Metadata)
	// The apiserver waits 3 seconds for its cache to reach a resourceVersion.
	awaited := read(ctx, s, object.With("resourceVersion", format(c.Stored)))
	switch {
	case isFuture(awaited):
		c.State = evidence.CacheBehind
	case revisionIn(awaited) == c.Stored:
		c.Lag = max(awaited.Elapsed-c.baseline, 0)
	case (awaited.OK() || awaited.Code == http.StatusNotFound) && revisionIn(read(ctx, s, object)) == c.Stored:
		c.State = evidence.CacheDiverged
	}
}

// isFuture reports the refusal of a revision that a cache, or etcd, has not reached.
func isFuture(response apiclient.Response) bool {
	fault := probeset.FaultOf(evidence.Probe{Exchange: response.Exchange})
	return fault.Kind == classify.CacheBehind || strings.Contains(response.Message, "is a future revision")
}

func read(ctx context.Context, s *session.Session, request apiclient.Request) apiclient.Response {
	p := sender.NewProbe(evidence.ProbeCache, "cache check of "+request.Access().Resource, request.Caller())
	p.Patience = s.EtcdPatience()
	return s.Send(ctx, p)
}

func resourceOf(of evidence.CachedObject) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: of.Group, Version: of.Version, Resource: of.Resource}
}

func collection(of evidence.CachedObject) apiclient.Request {
	return apiclient.List(resourceOf(of), of.Namespace).Accepting(apiclient.MetadataList)
}

// byName lists one object. An empty list has a resourceVersion too.
func byName(of evidence.CachedObject) apiclient.Request {
	return collection(of).With("fieldSelector", "metadata.name="+cmp.Or(of.Name, "reqpath-absent"))
}

func revisionIn(response apiclient.Response) uint64 {
	object, _ := apiclient.Decode[metav1.PartialObjectMetadata](response)
	return parse(object.ResourceVersion)
}

// parse relies on kube-apiserver's resourceVersions being etcd's revisions. It gives 0 for any other.
func parse(resourceVersion string) uint64 {
	revision, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return revision
}

func format(revision uint64) string { return strconv.FormatUint(revision, 10) }

func lastWrite(object metav1.ObjectMeta) (last time.Time) {
	for _, entry := range object.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.UTC()
		}
	}
	return last
}
