package probe

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/internal/sample"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var sampled = []schema.GroupVersionResource{configMaps, pods, deployments}

// fieldManager names us in the managedFields of dry runs and canaries.
const fieldManager = "kubectl-reqpath"

// walkPath sends the probes that pass admission and storage. It reports false
// when etcd does not answer, in which case waiting for the rest would tell nothing more.
func (g *gatherer) walkPath(ctx context.Context) bool {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	var frozen atomic.Bool
	tasks := []task{func(ctx context.Context) {
		if g.send(ctx, g.uncachedRead()).Pending {
			frozen.Store(true)
			abandon()
		}
	}, g.probeReadiness}

	if g.Apply != nil {
		g.round(ctx, 0, append(tasks, g.followObjects, g.readBackends, g.readGuardedNamespaces)...)
		return !frozen.Load()
	}
	var creates []probe
	for _, resource := range sampled {
		if object, _ := sample.For(resource.GroupResource()); !g.denied(needs("create", resource.GroupResource())) {
			creates = append(creates, g.dryCreate(evidence.ProbeCreate, resource, g.Namespace, object))
			tasks = append(tasks, g.task(creates[len(creates)-1]), g.task(g.invalidTwin(resource, object)))
		}
	}
	g.round(ctx, 0, append(tasks, g.probeConflicts, g.readFailedCreates, g.readBackends, g.readGuardedNamespaces,
		func(ctx context.Context) { g.coverWebhooks(ctx, creates) })...)
	return !frozen.Load()
}

// Five seconds is how long etcd itself waits for a commit.
func (g *gatherer) etcdPatience() time.Duration {
	return g.patience(max(5*time.Second, 2*g.SlowAfter))
}

// The two reads differ only in that one goes to etcd. A 404 serves as well as the object.
func (g *gatherer) uncachedRead() probe {
	return probe{
		Probe:    evidence.Probe{Kind: evidence.ProbeUncachedRead, Subject: "uncached read", Needs: needs("get", configMaps.GroupResource())},
		request:  apiclient.Get(apiclient.Path(configMaps, g.Namespace, "kube-root-ca.crt")).Accepting(apiclient.Metadata),
		patience: g.etcdPatience(),
	}
}

func (g *gatherer) cachedRead() probe {
	p := g.uncachedRead()
	p.Kind, p.Subject, p.request, p.patience = evidence.ProbeCachedRead, "cached read", p.request.Cached(), 0
	return p
}

// dryCreate is the dry run of creating object; namespace is empty for cluster scope.
func (g *gatherer) dryCreate(kind evidence.ProbeKind, resource schema.GroupVersionResource, namespace string, object *unstructured.Unstructured) probe {
	object = object.DeepCopy()
	object.SetNamespace(namespace)
	if object.GetName() == "" {
		// Named here, because the server names an object only after mutating webhooks have seen it.
		object.SetName(sample.NamePrefix + rand.String(8))
	}
	object.SetGenerateName("")
	return probe{
		Probe: evidence.Probe{
			Kind: kind, Subject: g.subject(object.GetKind(), "create", namespace),
			Needs: needs("create", resource.GroupResource()), KnownValid: kind == evidence.ProbeCreate,
		},
		request: apiclient.Post(apiclient.Path(resource, namespace, ""), object).DryRun().With("fieldManager", fieldManager),
		admission: &match.Request{
			Operation: registration.Create, Resource: resource, Kind: object.GroupVersionKind(),
			Namespace: namespace, Name: object.GetName(), Object: object,
		},
	}
}

// invalidTwin is a sample under a name that validation refuses. Its time is that of mutating admission alone.
func (g *gatherer) invalidTwin(resource schema.GroupVersionResource, object *unstructured.Unstructured) probe {
	twin := object.DeepCopy()
	twin.SetName(sample.NamePrefix + "INVALID_")
	return g.dryCreate(evidence.ProbeInvalid, resource, g.Namespace, twin)
}

func (g *gatherer) subject(kind, verb, namespace string) string {
	subject := strings.ToLower(kind) + " " + verb
	if namespace != "" && namespace != g.Namespace {
		subject += " in " + namespace
	}
	return subject
}
