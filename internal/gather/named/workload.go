package named

import (
	"context"
	"fmt"

	registration "k8s.io/api/admissionregistration/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/apply"
	"github.com/reqpath/kubectl-reqpath/internal/gather/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// sendWithTwin sends a patch, and beside it the same one made stale, which ends between the two phases of admission.
func (f *follower) sendWithTwin(ctx context.Context, p sender.Probe) apiclient.Response {
	twin := p
	twin.Kind, twin.Request.Body = evidence.ProbeStale, []byte(sender.Stale)
	sent := f.Begin(ctx, func(ctx context.Context, _ *session.Session) { f.send(ctx, twin) })
	defer func() { <-sent }()
	return f.send(ctx, p)
}

func (f *follower) scale(ctx context.Context) {
	if !f.readTarget(ctx) {
		return
	}
	leased := f.Begin(ctx, controllers.Leases)
	defer func() { <-leased }()
	path := f.target.path() + "/scale"
	read := f.Send(ctx, sender.Lookup(apiclient.Get(path)))
	current, err := apiclient.Decode[autoscalingv1.Scale](read)
	wanted := ptr.Deref(f.Replicas, int64(current.Spec.Replicas)+1)
	subject, patch := fmt.Sprintf("scale of %s to %d", f.target.title(), wanted), fmt.Sprintf(`{"spec":{"replicas":%d}}`, wanted)
	if err != nil && f.Replicas == nil {
		subject, patch = "scale of "+f.target.title(), sender.NoChange
	}
	p := f.target.patch(evidence.ProbeNamedWrite, subject, types.MergePatchType, patch)
	p.Request.Path, p.Before = path, objectIn(read)
	p.Admission = f.target.subresourceAdmission(registration.Update, "scale", autoscalingv1.SchemeGroupVersion.String(), "Scale")
	response := f.sendWithTwin(ctx, p)
	if f.found(response) && response.OK() && err == nil && f.target.live != nil && wanted > int64(current.Spec.Replicas) {
		scaled := f.target.live.DeepCopy()
		_ = unstructured.SetNestedField(scaled.Object, wanted, "spec", "replicas")
		f.tryPod(ctx, scaled)
	}
}

// update tries the object as it is, and walks from it to what should exist.
func (f *follower) update(ctx context.Context) {
	response := f.Send(ctx, sender.NewProbe(evidence.ProbeNamedRead, "read of "+f.record.Title, f.target.read()))
	if f.target.live = objectIn(response); !f.found(response) || f.target.live == nil {
		return
	}
	if f.target.live.GetDeletionTimestamp() != nil {
		f.noteDeletions(f.terminating(ctx))
		return
	}
	var walk *controllers.Walk
	walked := f.Begin(ctx, func(ctx context.Context, s *session.Session) {
		walk = controllers.Named(ctx, s, f.served, f.target.resource, f.target.live, response.Exchange)
	})
	p := f.target.patch(evidence.ProbeControllerWrite, "update of "+f.target.title(), types.MergePatchType, sender.NoChange)
	updated := objectIn(f.sendWithTwin(ctx, p))
	tried := f.Begin(ctx, func(ctx context.Context, _ *session.Session) { f.tryPod(ctx, f.target.live) })
	<-walked
	if walk.Unobserved() {
		f.tryStatus(ctx, walk.Ref())
	}
	walk.TryCreates(ctx, updated)
	<-tried
}

// tryStatus tells a controller that does nothing from one whose reports are refused.
func (f *follower) tryStatus(ctx context.Context, ref evidence.ObjectRef) {
	p := f.target.patch(evidence.ProbeControllerWrite, "update of the status of "+f.target.title(), types.MergePatchType, sender.NoChange)
	p.Request.Path += "/status"
	p.Admission.Subresource = "status"
	if len(f.Matching(p)) == 0 && !f.WebhooksHidden.Load() {
		return
	}
	f.send(ctx, p)
	write := evidence.ControllerWrite{For: ref, Subject: p.Subject, Awaited: true}
	f.Note(func(run *evidence.Run) { run.ControllerWrites = append(run.ControllerWrites, write) })
}

// tryPod follows a workload's Pod as -f does.
func (f *follower) tryPod(ctx context.Context, workload *unstructured.Unstructured) {
	if _, hasPods := manifest.WorkloadOf(workload, f.target.live); hasPods {
		input := apply.Input{OnlyPods: true, Measured: f.Measured}
		input.Objects = []manifest.Object{{Unstructured: workload, Source: "live"}}
		input.Follow(ctx, f.Session)
	}
}
