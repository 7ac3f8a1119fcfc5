// Package canary makes the real writes of --write, and removes what it wrote.
package canary

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// After Ctrl-C or the deadline, a create in flight may finish, so that the delete can follow it.
	createGrace  = 3 * time.Second
	cleanupGrace = 5 * time.Second
	// The canary has three events of its own, and a controller may add some.
	maxEvents  = 8
	namePrefix = "reqpath-canary-"
	// standingSecret is an empty Secret that an admin has created for users who may write no other.
	// RBAC cannot limit a create by name, and whoever creates Secrets can ask for any ServiceAccount's token.
	standingSecret = "reqpath-canary"
)

// canary is one really written object.
type canary struct {
	*session.Session
	evidence.Canary
	resource schema.GroupVersionResource
	// create is the dry run that has passed.
	create sender.Probe
	// written has the time at which each write was answered.
	written []time.Time
	// arrivals is nil without an open watch.
	arrivals <-chan time.Time
}

// Pair is the two canaries of a run: a ConfigMap and a Secret.
type Pair []*canary

// Prepare finds out, by reviews and dry runs, whether the canaries could be written and deleted.
func Prepare(ctx context.Context, s *session.Session) (pair Pair) {
	name := namePrefix + rand.String(10)
	s.Client().AllowCanary(s.Namespace, name)
	policies := sync.OnceValue(func() deletePolicies { return readPolicies(ctx, s) })
	s.Begin(ctx, func(context.Context, *session.Session) { policies() })
	for _, resource := range []schema.GroupVersionResource{session.ConfigMaps, session.Secrets} {
		pair = append(pair, &canary{Session: s, Canary: evidence.Canary{Resource: resource.Resource, Name: name}, resource: resource})
	}
	session.Each(pair, func(c *canary) {
		if c.resource == session.Secrets && c.limitedToStandingSecret(ctx) {
			c.Name = standingSecret
			s.Client().AllowCanary(s.Namespace, c.Name)
			return
		}
		c.Skipped = c.rehearse(ctx, policies)
	})
	return pair
}

// Write writes the ConfigMap, and then the Secret unless the ConfigMap has stuck. Both are watched.
func (pair Pair) Write(ctx context.Context) {
	s := pair[0].Session
	s.Progress("writing the canaries")
	ctx, closeWatches := context.WithCancel(ctx)
	defer closeWatches()
	session.Each(pair, func(c *canary) {
		if c.Skipped == "" {
			c.arrivals = c.watch(ctx)
		}
	})
	old := s.Seen().Canaries
	note := func(run *evidence.Run) {
		run.Canaries = slices.Clone(old)
		for _, c := range pair {
			run.Canaries = append(run.Canaries, c.Canary)
		}
	}
	for _, c := range pair {
		if c.Name == standingSecret {
			c.updateStandingSecret(ctx)
		} else if c.Skipped = cmp.Or(c.Skipped, c.stuck()); c.Skipped == "" {
			c.createUpdateDelete(ctx)
		}
		s.Note(note)
	}
	session.Each(pair, func(c *canary) { c.collect(ctx) })
	s.Note(note)
}

// limitedToStandingSecret reports whether the user has reqpath-write's rights to Secrets, and not enough for a canary of their own.
func (c *canary) limitedToStandingSecret(ctx context.Context) bool {
	remove := survey.Question{Verb: "delete", Resource: c.resource, Optional: true}
	remove.Review(ctx, c.Session)
	patch := survey.Question{Verb: "patch", Resource: c.resource, Name: standingSecret, Optional: true}
	return c.Denied(remove.Access()) && patch.Allowed(ctx, c.Session)
}

// updateStandingSecret changes an annotation twice. The second write confirms the first one's time.
func (c *canary) updateStandingSecret(ctx context.Context) {
	existing := samples.Existing{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}, Resource: c.resource, Kind: "Secret"}
	switch rehearsal := c.update(ctx, existing); {
	case rehearsal.OK():
		c.update(ctx, existing)
	case rehearsal.Code == http.StatusNotFound:
		c.Skipped = "an admin must first create the empty Secret " + standingSecret + " in " + c.Namespace
	default:
		c.Skipped = "its dry run failed: " + rehearsal.Err().Error()
	}
}

func (c *canary) createUpdateDelete(ctx context.Context) {
	create := c.create
	creating, cancel := outlive(ctx, createGrace)
	defer cancel()
	cleaning, cancel := outlive(ctx, cleanupGrace)
	defer cancel()
	if ctx.Err() != nil {
		c.Skipped = "the run ended first"
		return
	}
	// A create that carries a resourceVersion passes admission, and storage then refuses it.
	refused := create
	refused.Kind, refused.Request = evidence.ProbeRefusedCreate, create.Request.ForRefusal()
	response := c.write(creating, create, refused)
	created, err := apiclient.Decode[metav1.PartialObjectMetadata](response)
	if err == nil {
		c.update(ctx, samples.Existing{ObjectMeta: created.ObjectMeta, Resource: c.resource, Kind: create.Admission.Kind.Kind})
	}
	// A refusal stored nothing, and a 409 would mean that the name is somebody else's.
	if err == nil || !response.Answered() || response.Code >= http.StatusInternalServerError {
		c.remove(cleaning, *create.Admission, created.UID, response)
	}
}

// A slow probe is blamed only on a second occasion.
const unchangedTries = 2

// update changes the canary once, after a dry run of that.
func (c *canary) update(ctx context.Context, existing samples.Existing) (rehearsal apiclient.Response) {
	if ctx.Err() != nil {
		rehearsal.Message = "the run ended first"
		return rehearsal
	}
	// A patch that changed nothing would not be stored.
	patch := `{"metadata":{"annotations":{"reqpath/updated":"` + rand.String(10) + `"}}}`
	update := existing.Update(c.Session, evidence.ProbeRehearsal, patch)
	if rehearsal = c.sendNow(ctx, update); !rehearsal.OK() {
		return rehearsal
	}
	unchanged := c.updatesWithoutChange(existing)
	written := c.write(ctx, update, unchanged...)
	for range unchangedTries {
		if written.OK() && written.Elapsed-rehearsal.Elapsed >= c.WarnAfter && session.TimeLeft(ctx) >= 2*written.Elapsed {
			session.Each(unchanged, func(p sender.Probe) { c.sendNow(ctx, p) })
		}
	}
	return rehearsal
}

// updatesWithoutChange are real updates that store nothing. They tell a slow commit from a webhook that skips dry runs.
func (c *canary) updatesWithoutChange(existing samples.Existing) []sender.Probe {
	probes := []sender.Probe{
		existing.Update(c.Session, evidence.ProbeUnchanged, sender.NoChange),
		existing.Update(c.Session, evidence.ProbeUnchangedStale, sender.Stale),
	}
	for i, p := range probes {
		probes[i] = forReal(p).About("real " + p.Subject + " with no change")
	}
	return probes
}

// rehearse says why the canary must not be written, if so. What could not be deleted is not created.
func (c *canary) rehearse(ctx context.Context, policies func() deletePolicies) (obstacle string) {
	if obstacle := c.stuck(); obstacle != "" {
		return obstacle
	}
	questions := []survey.Question{{Verb: "create", Resource: c.resource}, {Verb: "delete", Resource: c.resource}}
	session.Each(questions, func(q survey.Question) { q.Review(ctx, c.Session) })
	for _, q := range questions {
		if c.Denied(q.Access()) {
			c.Lacks = q.Access()
			return "needs " + c.Lacks.String()
		}
	}
	if ctx.Err() != nil {
		return "the run ended first"
	}
	object, _ := minimal.For(c.resource.GroupResource())
	object.SetName(c.Name)
	object.SetLabels(apiclient.CanaryLabel)
	c.create = samples.Create(c.Session, evidence.ProbeRehearsal, c.resource, c.Namespace, object)
	stored, err := apiclient.Decode[*unstructured.Unstructured](c.sendNow(ctx, c.create))
	if err != nil {
		return "its dry run failed: " + err.Error()
	}
	return c.refuser(policies(), stored)
}

// sendNow sends outside the budget and the queue, which must not keep a canary from being deleted.
func (c *canary) sendNow(ctx context.Context, p sender.Probe) apiclient.Response {
	p.Urgent = true
	return c.Send(ctx, p)
}

// write sends a rehearsed request for real. If that hangs, real writes that store nothing go beside it, and tell admission from storage.
func (c *canary) write(ctx context.Context, p sender.Probe, uncommitted ...sender.Probe) apiclient.Response {
	p.Kind = evidence.ProbeWrite
	answered := make(chan struct{})
	beside := c.Begin(ctx, func(ctx context.Context, _ *session.Session) {
		if !session.Await(ctx, answered, c.Patience(session.AnswerWait)) && ctx.Err() == nil {
			session.Each(uncommitted, func(p sender.Probe) {
				p.Patience = c.Patience(session.AnswerWait)
				c.sendNow(ctx, p)
			})
		}
	})
	response := c.sendNow(ctx, forReal(p))
	close(answered)
	defer func() { <-beside }()
	if response.OK() {
		c.written = append(c.written, time.Now())
	}
	return response
}

// forReal takes the dry run off a probe.
func forReal(p sender.Probe) sender.Probe {
	// What is really written is waited for, so that it can be deleted.
	p.Request, p.Patience = p.Request.ForReal(), 0
	return p
}

// deleteOf is how admission sees the delete of what a create stored.
func deleteOf(create match.Request, stored *unstructured.Unstructured) match.Request {
	create.Operation, create.Object, create.OldObject = registration.Delete, nil, stored
	return create
}

func (c *canary) remove(ctx context.Context, admitted match.Request, uid types.UID, create apiclient.Response) {
	var options metav1.DeleteOptions
	if uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	request := apiclient.Object(c.resource, c.Namespace, c.Name)
	request.Method, request.Body = http.MethodDelete, apiclient.Encode(options)
	p := sender.NewProbe(evidence.ProbeCleanup, strings.TrimSuffix(c.Resource, "s")+" delete", request)
	p.Admission = new(deleteOf(admitted, admitted.Object))
	response := c.sendNow(ctx, p)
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

// watch opens a watch on the canary and returns when each event arrives, or nil if it is refused or does not open.
func (c *canary) watch(ctx context.Context) <-chan time.Time {
	if tries := c.Seen().Watches; len(tries) > 1 && tries[1].Blocked() {
		// Watches have been seen not to get through.
		return nil
	}
	request := apiclient.List(c.resource, c.Namespace).Cached().With("watch", "true").With("fieldSelector", "metadata.name="+c.Name)
	p := sender.NewProbe(evidence.ProbeLookup, "watch of "+c.Resource, request)
	arrivals, opened := make(chan time.Time, maxEvents), make(chan bool, 2)
	p.Read = func(response *http.Response) error {
		opened <- true
		for decoder := json.NewDecoder(response.Body); len(arrivals) < cap(arrivals); {
			var event struct{ Type string }
			if err := decoder.Decode(&event); err != nil || event.Type == "ERROR" {
				break
			}
			// A watch begins with an ADDED event for an object that exists already.
			if event.Type != "ADDED" || c.Name != standingSecret {
				arrivals <- time.Now()
			}
		}
		return nil
	}
	// A watch lasts as long as we like, so only its opening is a wait.
	p.Amend = func(exchange *evidence.Exchange) { exchange.Elapsed = cmp.Or(exchange.FirstByte, exchange.Elapsed) }
	c.Begin(ctx, func(context.Context, *session.Session) {
		defer close(arrivals)
		c.sendNow(ctx, p)
		opened <- false
	})
	select {
	case isOpen := <-opened:
		if isOpen {
			return arrivals
		}
	case <-time.After(c.Patience(session.ShortWait)):
	}
	return nil
}

func (c *canary) collect(ctx context.Context) {
	if c.arrivals == nil {
		return
	}
	patient, cancel := context.WithTimeout(ctx, c.EtcdPatience())
	defer cancel()
	for _, written := range c.written {
		at, arrived := time.Time{}, false
		select {
		case at, arrived = <-c.arrivals:
		case <-patient.Done():
		}
		if !arrived && ctx.Err() != nil {
			// The run's end closed the watch, at a time that is not known.
			return
		}
		if !arrived {
			at = time.Now()
		}
		c.Events = append(c.Events, evidence.Delivery{Delay: max(at.Sub(written), 0), Missing: !arrived})
	}
}
