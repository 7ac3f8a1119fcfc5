package named

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Each kind costs two small reads, and fewer objects than manyObjects show no trend.
	kindsCounted, manyObjects = 16, 5
)

// numerous are the built-in kinds of which a namespace often has many. Secrets are not read.
var numerous = []string{"pods", "configmaps", "events", "services", "persistentvolumeclaims", "replicasets.apps", "deployments.apps", "jobs.batch"}

// likelyContents stands in for the namespace controller's list of what remains, which that writes only after its first sweep.
func likelyContents(served *catalog.Catalog) (kinds []catalog.Resource) {
	for _, name := range numerous {
		versions := served.Versions(schema.ParseGroupResource(name))
		kinds = append(kinds, versions[:min(len(versions), 1)]...)
	}
	for _, r := range served.Resources {
		preferred := served.Versions(r.GroupResource())[0].Version == r.Version
		if r.Namespaced && preferred && manifest.IsCustom(r.Group) && slices.Contains(r.Verbs, "deletecollection") {
			kinds = append(kinds, r)
		}
	}
	return kinds
}

// emptying counts a namespace's objects twice. It is nil if they are few.
func (in *inspector) emptying(ctx context.Context, namespace string, kinds []catalog.Resource) *evidence.Emptying {
	began := time.Now()
	kinds, before := in.count(ctx, namespace, kinds[:min(len(kinds), kindsCounted)])
	if before <= manyObjects {
		return nil
	}
	session.Await(ctx, nil, min(secondLook, session.TimeLeft(ctx)/2))
	counted, after := in.count(ctx, namespace, kinds)
	if len(counted) < len(kinds) {
		return nil
	}
	return &evidence.Emptying{Before: before, After: after, Interval: time.Since(began)}
}

// count also returns the kinds that it could count.
func (in *inspector) count(ctx context.Context, namespace string, kinds []catalog.Resource) (counted []catalog.Resource, total int64) {
	var mu sync.Mutex
	session.Each(kinds, func(kind catalog.Resource) {
		p := sender.Lookup(apiclient.List(kind.GroupVersionResource, namespace).With("limit", "1").Accepting(apiclient.MetadataList))
		p.Patience = in.Patience(session.ShortWait)
		if page, err := apiclient.Decode[metav1.PartialObjectMetadataList](in.Send(ctx, p)); err == nil {
			mu.Lock()
			defer mu.Unlock()
			counted, total = append(counted, kind), total+int64(len(page.Items))+ptr.Deref(page.RemainingItemCount, 0)
		}
	})
	return counted, total
}
