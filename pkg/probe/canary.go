package probe

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/sample"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// After Ctrl-C or the deadline, a create in flight may finish, so that the delete can follow it.
	createGrace  = 3 * time.Second
	cleanupGrace = 5 * time.Second
)

// canary is one really written object.
type canary struct {
	*gatherer
	evidence.Canary
	resource schema.GroupVersionResource
	// written has the time at which each write was answered.
	written []time.Time
}

func (g *gatherer) canaries() []task {
	name := "reqpath-canary-" + rand.String(10)
	g.client.AllowCanary(g.Namespace, name)
	var tasks []task
	g.locked(func() { g.run.Canaries = make([]evidence.Canary, 2) })
	for i, resource := range []schema.GroupVersionResource{configMaps, secrets} {
		tasks = append(tasks, func(ctx context.Context) {
			c := &canary{gatherer: g, resource: resource, Canary: evidence.Canary{Resource: resource.Resource, Name: name}}
			c.live(ctx)
			g.locked(func() { g.run.Canaries[i] = c.Canary })
		})
	}
	return tasks
}

// live creates, updates and deletes the canary under an open watch.
func (c *canary) live(ctx context.Context) {
	object, _ := sample.For(c.resource.GroupResource())
	object.SetName(c.Name)
	object.SetLabels(labels.Set{"app.kubernetes.io/managed-by": fieldManager})
	create := c.dryCreate(evidence.ProbeRehearsal, c.resource, c.Namespace, object)
	if c.Skipped = c.rehearse(ctx, create); c.Skipped != "" {
		return
	}
	watching, stopWatch := context.WithCancel(ctx)
	defer stopWatch()
	arrivals := c.watch(watching)

	creating, cancel := outlive(ctx, createGrace)
	defer cancel()
	cleaning, cancel := outlive(ctx, cleanupGrace)
	defer cancel()
	if ctx.Err() != nil {
		c.Skipped = "the run ended first"
		return
	}
	response := c.write(creating, create)
	created, err := apiclient.Decode[metav1.PartialObjectMetadata](response)
	if err == nil {
		update := c.dryPatch(evidence.ProbeRehearsal, existing{created.ObjectMeta, c.resource, object.GetKind()},
			types.MergePatchType, []byte(`{"metadata":{"annotations":{"reqpath/updated":"true"}}}`))
		if ctx.Err() == nil && c.sendNow(ctx, update).OK() {
			c.write(ctx, update)
		}
	}
	// A refusal stored nothing, and a 409 would mean that the name is somebody else's.
	if err == nil || !response.Answered() || response.Code >= http.StatusInternalServerError {
		c.remove(cleaning, created.UID, response)
	}
	c.collect(ctx, arrivals)
}

// rehearse says why the canary must not be written, if so. What could not be deleted is not created.
func (c *canary) rehearse(ctx context.Context, create probe) (obstacle string) {
	c.round(ctx, 0, c.review("create", c.resource), c.review("delete", c.resource))
	for _, verb := range []string{"create", "delete"} {
		if permission := needs(verb, c.resource.GroupResource()); c.denied(permission) {
			return "needs " + permission
		}
	}
	if ctx.Err() != nil {
		return "the run ended first"
	}
	if err := c.sendNow(ctx, create).Err(); err != nil {
		return "its dry run failed: " + err.Error()
	}
	return ""
}

// sendNow sends outside the budget and the queue, which must not keep a canary from being deleted.
func (c *canary) sendNow(ctx context.Context, p probe) apiclient.Response {
	response := c.client.Do(ctx, p.request)
	c.record(p, response.Exchange)
	return response
}

// write sends a rehearsed request for real.
func (c *canary) write(ctx context.Context, p probe) apiclient.Response {
	p.Kind, p.request.Query = evidence.ProbeWrite, nil
	p.request = p.request.With("fieldManager", fieldManager)
	response := c.sendNow(ctx, p)
	if response.OK() {
		c.written = append(c.written, time.Now())
	}
	return response
}

func (c *canary) remove(ctx context.Context, uid types.UID, create apiclient.Response) {
	var options metav1.DeleteOptions
	if uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	response := c.sendNow(ctx, probe{
		Probe:   evidence.Probe{Kind: evidence.ProbeCleanup, Subject: strings.TrimSuffix(c.Resource, "s") + " delete", Needs: needs("delete", c.resource.GroupResource())},
		request: apiclient.Request{Method: http.MethodDelete, Path: apiclient.Path(c.resource, c.Namespace, c.Name), Body: apiclient.Encode(options)},
	})
	deleted, _ := apiclient.Decode[metav1.PartialObjectMetadata](response)
	switch gone := response.Code == http.StatusNotFound; {
	case gone && (!create.Answered() || create.Code == http.StatusGatewayTimeout):
		c.Left = "its create got no answer, and may still commit"
	case deleted.DeletionTimestamp != nil && len(deleted.Finalizers) > 0:
		c.Left = "it waits for the finalizer " + deleted.Finalizers[0]
	case !gone && !response.OK():
		c.Left = "its delete failed: " + response.Err().Error()
	}
}

// outlive returns a context that ends grace after ctx does.
func outlive(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, cancel
}

// watch opens a watch on the canary and returns when each event arrives, or nil if it is refused.
func (c *canary) watch(ctx context.Context) <-chan time.Time {
	request := apiclient.Get(apiclient.Path(c.resource, c.Namespace, "")).Cached().
		With("watch", "true").With("fieldSelector", "metadata.name="+c.Name)
	arrivals, opened := make(chan time.Time, 8), make(chan bool, 2)
	c.tasks.Go(func() {
		defer close(arrivals)
		exchange := c.client.Stream(ctx, request, func(response *http.Response) error {
			opened <- true
			for decoder := json.NewDecoder(response.Body); len(arrivals) < cap(arrivals); {
				var event struct{ Type string }
				if err := decoder.Decode(&event); err != nil || event.Type == "ERROR" {
					return err
				}
				arrivals <- time.Now()
			}
			return nil
		})
		if exchange.Code != http.StatusOK {
			c.record(lookup("watch", c.resource, request).about("watch of "+c.Resource), exchange)
		}
		opened <- false
	})
	if !<-opened {
		return nil
	}
	return arrivals
}

func (c *canary) collect(ctx context.Context, arrivals <-chan time.Time) {
	if arrivals == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.etcdPatience())
	defer cancel()
	for _, written := range c.written {
		at, arrived := time.Time{}, false
		select {
		case at, arrived = <-arrivals:
		case <-ctx.Done():
		}
		if !arrived {
			at = time.Now()
		}
		c.Events = append(c.Events, evidence.Delivery{Delay: max(at.Sub(written), 0), Missing: !arrived})
	}
}
