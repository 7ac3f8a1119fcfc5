package named

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/internal/gather/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A deletion that is younger than this may be going well, so it gets a second look after a pause.
	youngDeletion, secondLook = 30 * time.Second, 2 * time.Second
	// An object seldom has more finalizers than this, and each costs a dry run.
	finalizersTried = 3

	claimProtection = "kubernetes.io/pvc-protection"
)

func (f *follower) delete(ctx context.Context) {
	if !f.readTarget(ctx) {
		return
	}
	live := f.target.live
	if live != nil && f.target.is("namespaces") {
		survey.NoteNamespaces(f.Session, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: f.Name, Labels: live.GetLabels()}})
	}
	if live != nil && live.GetDeletionTimestamp() != nil {
		f.noteDeletions(f.terminating(ctx))
		return
	}
	f.noteNodeOfPod(ctx)
	// kubectl asks for this propagation.
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	response := f.send(ctx, f.deleteProbe(evidence.ProbeNamedWrite, "delete of "+f.target.title(), options))
	if f.found(response) && response.OK() && live != nil {
		f.noteDeletions(f.describeDeletion(ctx, f.target, true))
	}
}

func (in *inspector) noteDeletions(found ...evidence.Deletion) {
	in.Note(func(run *evidence.Run) { run.Deletions = append(run.Deletions, found...) })
}

// terminating finds what holds a target that has been deleted already. A second delete would change nothing.
func (f *follower) terminating(ctx context.Context) evidence.Deletion {
	if age := time.Since(f.target.live.GetDeletionTimestamp().Time); age.Abs() < youngDeletion {
		session.Await(ctx, nil, min(secondLook, session.TimeLeft(ctx)/2))
		response := f.Send(ctx, sender.Lookup(f.target.read()))
		again := objectIn(response)
		if response.Code == http.StatusNotFound || again != nil && again.GetUID() != f.target.live.GetUID() {
			return evidence.Deletion{Title: f.target.title(), Resource: f.record.Resource, Name: f.Name, Gone: true}
		}
		if again != nil {
			f.target.live = again
		}
	}
	// The controller manager removes Kubernetes's own finalizers.
	controllers.Leases(ctx, f.Session)
	if f.target.is("namespaces") {
		return f.describeNamespace(ctx, f.target, f.served)
	}
	deletion := f.describeDeletion(ctx, f.target, true)
	isCRD := f.target.resource.GroupResource() == definitions.GroupResource()
	if versions := f.served.Versions(schema.ParseGroupResource(f.Name)); isCRD && len(versions) > 0 {
		deletion.Contents = f.contents(ctx, f.served, versions[0], metav1.NamespaceAll)
	}
	if f.target.namespace != "" && slices.Contains(f.target.live.GetFinalizers(), metav1.FinalizerDeleteDependents) {
		deletion.Contents = f.dependents(ctx)
	}
	if deletion.Node != nil {
		// The kubelet ends a Pod with a delete of its own, which admission may refuse.
		f.send(ctx, f.deleteProbe(evidence.ProbeControllerWrite, "final delete of "+f.target.title(),
			metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	}
	return deletion
}

// describeDeletion lists what holds an object that was read, and may try to remove each finalizer by dry run.
func (in *inspector) describeDeletion(ctx context.Context, o object, tryRemoval bool) evidence.Deletion {
	deletion := evidence.Deletion{Title: o.title(), Resource: o.resource.GroupResource().String(), Namespace: o.namespace, Name: o.name}
	deletion.UID = string(o.live.GetUID())
	if due := o.live.GetDeletionTimestamp(); due != nil {
		deletion.Due, deletion.ReadAfter = due.UTC(), time.Since(in.Seen().Started)
	}
	var removals []sender.Probe
	for i, name := range o.live.GetFinalizers() {
		finalizer := evidence.Finalizer{Name: name, Manager: managerOfFinalizer(o.live, name)}
		if name == claimProtection && !deletion.Due.IsZero() {
			finalizer.WaitsFor = in.usersOfClaim(ctx, o)
		}
		if tryRemoval && i < finalizersTried {
			finalizer.Removal = "removal of finalizer " + name + " from " + in.label(o)
			removals = append(removals, o.removal(finalizer.Removal, i))
		}
		deletion.Finalizers = append(deletion.Finalizers, finalizer)
	}
	session.Each(removals, func(p sender.Probe) { in.send(ctx, p) })

	node, _, _ := unstructured.NestedString(o.live.Object, "spec", "nodeName")
	if grace := o.live.GetDeletionGracePeriodSeconds(); o.is("pods") && node != "" && grace != nil && *grace > 0 {
		deletion.Node = in.node(ctx, node)
	}
	return deletion
}

// usersOfClaim follows the rule of the claim's controller: a Pod counts from when it has a Node until it is gone.
func (in *inspector) usersOfClaim(ctx context.Context, claim object) (users []string) {
	neighbours := in.podLists.Get(claim.namespace, func() []corev1.Pod {
		return session.Lookup[corev1.PodList](ctx, in.Session, apiclient.List(session.Pods, claim.namespace).Cached()).Items
	})
	mounts := func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.name
	}
	for _, pod := range neighbours {
		if pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, mounts) {
			users = append(users, "pod/"+pod.Name)
		}
	}
	return users
}

func (o object) removal(subject string, index int) sender.Probe {
	finalizers := o.live.GetFinalizers()
	p := o.patch(evidence.ProbeControllerWrite, subject, types.JSONPatchType, probeset.FinalizerRemoval(index, finalizers[index]))
	p.Admission.Object = o.live.DeepCopy()
	p.Admission.Object.SetFinalizers(slices.Delete(finalizers, index, index+1))
	return p
}

func managerOfFinalizer(live *unstructured.Unstructured, finalizer string) string {
	for _, entry := range live.GetManagedFields() {
		var owned struct {
			Metadata struct {
				Finalizers map[string]struct{} `json:"f:finalizers"`
			} `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
			continue
		}
		if _, owns := owned.Metadata.Finalizers[fmt.Sprintf("v:%q", finalizer)]; owns {
			return entry.Manager
		}
	}
	return ""
}
