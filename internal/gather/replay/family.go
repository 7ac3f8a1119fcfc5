package replay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
)

// What a timeline keeps of its object, and of each resource that the object owns.
var objectLimit, ownedLimit = limit{2000, 8 << 20}, limit{1000, 4 << 20}

// ownedResources lists, level by level, what a workload's controller creates. No index says what an object owns.
var ownedResources = map[string][][]string{
	"deployments.apps":       {{"replicasets.apps"}, {"pods"}},
	"replicasets.apps":       {{"pods"}},
	"statefulsets.apps":      {{"pods"}},
	"daemonsets.apps":        {{"pods"}},
	"replicationcontrollers": {{"pods"}},
	"cronjobs.batch":         {{"jobs.batch"}, {"pods"}},
	"jobs.batch":             {{"pods"}},
	"services":               {{"endpointslices.discovery.k8s.io"}},
}

// ownedByOperators is tried for a custom resource.
var ownedByOperators = [][]string{{"deployments.apps", "statefulsets.apps", "daemonsets.apps", "jobs.batch"}, {"replicasets.apps"}, {"pods"}}

// Batch is what has been read of an object, of the objects that it owns, and of their Events.
type Batch struct {
	// Versions are in the order in which they were stored.
	Versions []revision.Version
	// Events are the Kubernetes Events.
	Events []revision.Version
	// At is the server's time.
	At time.Time
	// Limits say what could not be read.
	Limits []string
}

// Family reads one object with all that it owns.
type Family struct {
	through *sender.Sender
	served  *catalog.Catalog
	object  query

	// sources are the queries that could be read, with where each has got to.
	sources []source

	mu sync.Mutex
	// owners are the UIDs of the family, and members its kinds and names, by which Events refer to it.
	owners  sets.Set[types.UID]
	members sets.Set[member]
}

type member struct{ kind, name string }

type source struct {
	query
	position uint64
}

// NewFamily sends nothing. An error means that the resource has no timeline.
func NewFamily(through *sender.Sender, served *catalog.Catalog, resource catalog.Resource, namespace, name string) (*Family, error) {
	if !slices.Contains(resource.Verbs, "watch") {
		return nil, fmt.Errorf("%s cannot be watched, so the server keeps no versions of them", resource.GroupResource())
	}
	if resource.Resource == events.Resource {
		return nil, errors.New("the server keeps no versions of Events: name the object that the Event is about")
	}
	if resource.GroupResource() == session.Secrets.GroupResource() {
		through.Client().AllowSecret(namespace, name)
	}
	return &Family{
		through: through, served: served, object: query{resource: resource, namespace: namespace, name: name},
		owners: sets.New[types.UID](), members: sets.New(member{resource.Kind, name}),
	}, nil
}

// Read reads the past. An error means that nothing of the object itself could be read.
func (f *Family) Read(ctx context.Context) (Batch, error) {
	var batch Batch
	own := f.newReplay(f.object)
	err := own.read(ctx)
	var refusal *Refusal
	switch {
	case err == nil:
		f.sources = append(f.sources, source{f.object, own.position})
	case len(own.versions) > 0:
		batch.Limits = append(batch.Limits, "some writes are missing: "+err.Error())
	case errors.As(err, &refusal) && refusal.Forbidden() && f.getCurrent(ctx, own):
		batch.Limits = append(batch.Limits, "listing each write "+err.Error())
	default:
		return batch, err
	}
	if own.cut {
		batch.Limits = append(batch.Limits, fmt.Sprintf("only its last %d versions were kept", len(own.versions)))
	}
	batch.At, batch.Versions = own.date, own.versions
	f.adopt(own.versions)

	var listed eventList
	var listing sync.WaitGroup
	listing.Go(func() { listed = f.listEvents(ctx) })
	if len(own.versions) > 0 {
		f.readOwned(ctx, &batch, own.versions[len(own.versions)-1])
	}
	listing.Wait()
	if listed.position > 0 {
		f.sources = append(f.sources, source{f.eventQuery(), listed.position})
	}
	batch.Events, batch.Limits = f.aboutFamily(listed.events), append(batch.Limits, listed.limit)
	sortVersions(batch.Versions)
	return batch, nil
}

func (f *Family) newReplay(q query) *replay {
	if q.name != "" {
		return &replay{query: q, through: f.through, limit: objectLimit}
	}
	return &replay{query: q, through: f.through, limit: ownedLimit, keep: f.owns}
}

// getCurrent is for a user who may get the object and not watch it. Its managedFields still tell something.
func (f *Family) getCurrent(ctx context.Context, own *replay) bool {
	q := f.object
	response := f.through.Send(ctx, q.probe(apiclient.Object(q.resource.GroupVersionResource, q.namespace, q.name).Cached()))
	version, err := decodeVersion(q.resource.Kind, response.Body)
	if !response.OK() || err != nil {
		return false
	}
	own.versions, own.date = []revision.Version{version}, response.Date
	return true
}

func (f *Family) levels() [][]string {
	resource := f.object.resource
	if resource.Namespaced && !scheme.Scheme.IsGroupRegistered(resource.Group) {
		return ownedByOperators
	}
	return ownedResources[resource.GroupResource().String()]
}

func (f *Family) readOwned(ctx context.Context, batch *Batch, owner revision.Version) {
	var forbidden []string
	for _, level := range f.levels() {
		var replays []*replay
		for _, name := range level {
			if versions := f.served.Versions(schema.ParseGroupResource(name)); len(versions) > 0 {
				replays = append(replays, f.newReplay(query{resource: versions[0], namespace: f.object.namespace, selector: f.selector(name, owner)}))
			}
		}
		errs := make([]error, len(replays))
		var reading sync.WaitGroup
		for i, r := range replays {
			reading.Go(func() { errs[i] = r.read(ctx) })
		}
		reading.Wait()
		for i, r := range replays {
			var refusal *Refusal
			switch name := r.resource.GroupResource().String(); {
			case errors.As(errs[i], &refusal) && refusal.Forbidden():
				forbidden = append(forbidden, name)
			case errs[i] != nil:
				batch.Limits = append(batch.Limits, "some of its "+name+" are missing: "+errs[i].Error())
			case r.cut:
				batch.Limits = append(batch.Limits, "its "+name+" have too many versions to keep them all")
				fallthrough
			default:
				f.sources = append(f.sources, source{r.query, r.position})
			}
			f.adopt(r.versions)
			batch.Versions = append(batch.Versions, r.versions...)
		}
	}
	if len(forbidden) > 0 {
		batch.Limits = append(batch.Limits, "showing what it owns needs permission to watch "+strings.Join(forbidden, ", "))
	}
}

// selector spares the server from sending the other Pods of the namespace.
func (f *Family) selector(resource string, owner revision.Version) string {
	var workload struct {
		Spec struct {
			Selector *metav1.LabelSelector `json:"selector"`
		} `json:"spec"`
	}
	// What a custom resource selects is up to its operator.
	builtIn := scheme.Scheme.IsGroupRegistered(f.object.resource.Group)
	if resource != "pods" || !builtIn || json.Unmarshal(owner.JSON, &workload) != nil {
		return ""
	}
	selector, err := metav1.LabelSelectorAsSelector(workload.Spec.Selector)
	if err != nil {
		return ""
	}
	return selector.String()
}

func (f *Family) owns(object metav1.ObjectMeta) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.owners.Has(object.UID) || slices.ContainsFunc(object.OwnerReferences, func(ref metav1.OwnerReference) bool { return f.owners.Has(ref.UID) })
}

func (f *Family) adopt(versions []revision.Version) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, version := range versions {
		f.owners.Insert(version.Meta.UID)
		f.members.Insert(member{version.Kind, version.Meta.Name})
	}
}
