package controllers

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The server adds this many characters to a generateName, which it first cuts so that the name fits in a label.
const nameSuffix, longestNameBase = 5, 58

// create is a child that a controller has to make.
type create struct {
	owner   item
	child   *workload.Kind
	awaited bool
}

// TryCreates sends the dry run of each child that is missing, to see whether it is refused now.
// Of a named Deployment or CronJob it also tries the child that comes next. Updated is the named object
// as an update would leave it, or nil: a mutator that changes Deployments and ReplicaSets alike leaves the two in step.
func (w *Walk) TryCreates(ctx context.Context, updated *unstructured.Unstructured) {
	var creates []create
	next := w.nextChild(updated)
	for _, stop := range w.stops {
		suspect := stop.Overdue || stop.Says != "" || stop.At().Collisions > 0
		switch {
		case stop.Child == nil:
		case next != nil && stop.At().ObjectRef == w.named && stop.Child == next.child:
			next.awaited = true
		case suspect && len(creates) < mostFollowed:
			creates = append(creates, create{owner: item{live: w.items[stop.At().ObjectRef].live, record: *stop.At()}, child: stop.Child, awaited: true})
		}
	}
	if next != nil {
		creates = append(creates, *next)
	}
	session.Each(creates, func(c create) { w.try(ctx, c) })
}

func (w *Walk) nextChild(updated *unstructured.Unstructured) *create {
	kind, owner := workload.KindOf(w.named), w.items[w.named]
	if owner.live == nil || kind != workload.Deployment && kind != workload.CronJob {
		return nil
	}
	if updated != nil {
		owner.live = updated
	}
	// Without the right to list ReplicaSets, only the status tells that one is awaited.
	return &create{owner: owner, child: kind.Child, awaited: kind == workload.Deployment && *owner.record.Observed < owner.record.Generation}
}

func (w *Walk) try(ctx context.Context, c create) {
	sent := w.childOf(c)
	if sent == nil || w.Denied(evidence.Access{Verb: "create", Group: c.child.Group, Resource: c.child.Resource}) {
		return
	}
	ref := c.owner.record.ObjectRef
	kind, subject := evidence.ProbeChildCreate, "create of a "+c.child.Name+" for "+workload.Title(ref)
	switch {
	case c.child == workload.Pod:
		kind, subject = evidence.ProbeWorkloadPod, probeset.PodOf(ref.Kind, ref.Name)
	case ref == w.named:
		kind = evidence.ProbeControllerWrite
	}
	write := evidence.ControllerWrite{For: ref, Subject: subject, Awaited: c.awaited}
	response := w.Send(ctx, samples.Create(w.Session, kind, c.child.GroupVersionResource, w.Namespace, sent).About(subject))
	if stored, err := apiclient.Decode[*unstructured.Unstructured](response); err == nil && stored != nil {
		write.Rewritten = w.unrecognisable(c, sent, stored)
	}
	w.Note(func(run *evidence.Run) { run.ControllerWrites = append(run.ControllerWrites, write) })
}

// unrecognisable lists the changes after which a controller does not know a child for its own, and makes another.
func (w *Walk) unrecognisable(c create, sent, stored *unstructured.Unstructured) (paths []string) {
	switch c.child {
	case workload.ReplicaSet:
		for _, change := range manifest.Diff(sent, nil, stored, w.Client().Redactor()) {
			if strings.HasPrefix(change.Path, "spec.template.") {
				paths = append(paths, change.Path)
			}
		}
	case workload.Pod:
		if selector, err := labels.Parse(selectorOf(c.owner)); err == nil && !selector.Matches(labels.Set(stored.GetLabels())) {
			paths = []string{workload.PodLabels}
		}
	}
	return paths
}

func (w *Walk) childOf(c create) *unstructured.Unstructured {
	switch c.child {
	case workload.ReplicaSet:
		return manifest.ReplicaSetOf(c.owner.live)
	case workload.Job:
		return manifest.JobOf(c.owner.live)
	case workload.Claim:
		return w.missingClaim(c.owner)
	}
	pods, ok := manifest.WorkloadOf(c.owner.live, c.owner.live)
	if ok && pods.Pod.GetName() == "" {
		base := pods.Pod.GetGenerateName()
		pods.Pod.SetName(base[:min(len(base), longestNameBase)] + rand.String(nameSuffix))
	}
	return pods.Pod
}
