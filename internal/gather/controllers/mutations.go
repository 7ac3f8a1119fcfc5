package controllers

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const mostMutations = 50

var (
	// Controllers, the scheduler and kubectl debug write these, and the API fills the last in from serviceAccountName.
	notAdmissions = regexp.MustCompile(`^spec\.(nodeName|hostname|subdomain|ephemeralContainers|serviceAccount)\b|JOB_COMPLETION_INDEX`)
	// Only these fields' values are kept. Any other may be a credential.
	publicField = regexp.MustCompile(`\.resources\.(limits|requests)|^spec\.nodeSelector|` +
		`\.(image|imagePullPolicy|schedulerName|serviceAccountName|dnsPolicy|priorityClassName|runtimeClassName|runAs\w+|port)$`)
)

// noteMutations compares a live Pod with the template that it was made from.
func (r *reader) noteMutations(record *evidence.LiveObject) {
	pod := r.items[record.ObjectRef]
	template, maker := r.templateOf(pod)
	if template == nil {
		return
	}
	sent := &unstructured.Unstructured{Object: fields{"spec": runtime.DeepCopyJSON(template.at("spec"))}}
	stored := &unstructured.Unstructured{Object: fields{"spec": pod.live.Object["spec"]}}
	for _, object := range []*unstructured.Unstructured{sent, stored} {
		object.SetGroupVersionKind(pod.live.GroupVersionKind())
		// LimitRanger signs its work there.
		object.SetAnnotations(pod.live.GetAnnotations())
	}
	details := *record.Pod
	for _, change := range manifest.Diff(sent, nil, stored, r.Client().Redactor()) {
		if m := mutationOf(change); !writtenLater(m, pod, maker) && len(details.Mutations) < mostMutations {
			details.Mutations = append(details.Mutations, m)
		}
	}
	if len(details.Mutations) == 0 {
		return
	}
	for _, ref := range r.Matching(samples.Create(r.Session, evidence.ProbeWorkloadPod, session.Pods, r.Namespace, pod.live)) {
		if ref.Phase == evidence.Mutating {
			details.Mutators = append(details.Mutators, ref.Name)
		}
	}
	record.Pod = &details
}

func mutationOf(change evidence.Change) evidence.Mutation {
	m := evidence.Mutation{Kind: evidence.MutationChanged, Path: change.Path, Plugin: change.Plugin}
	switch {
	case change.Sent == "":
		m.Kind = evidence.MutationAdded
	case change.Stored == "":
		m.Kind = evidence.MutationRemoved
	}
	if publicField.MatchString(change.Path) {
		m.From, m.To = strings.Trim(change.Sent, `"`), strings.Trim(change.Stored, `"`)
	}
	return m
}

// writtenLater reports a difference that a controller, or an update of the Pod, accounts for.
func writtenLater(m evidence.Mutation, pod item, maker *workload.Kind) bool {
	switch {
	case notAdmissions.MatchString(m.Path):
		return true
	case strings.HasPrefix(m.Path, "spec.schedulingGates"):
		return m.Kind != evidence.MutationAdded
	case maker == workload.DaemonSet && (strings.HasPrefix(m.Path, "spec.affinity.nodeAffinity") || strings.HasPrefix(m.Path, "spec.tolerations")):
		return true
	case maker == workload.StatefulSet && strings.HasPrefix(m.Path, "spec.volumes"):
		return slices.ContainsFunc(fields(pod.live.Object).list("spec", "volumes"), func(volume fields) bool {
			name := volume.text("name")
			return strings.HasPrefix(m.Path, "spec.volumes[name="+name+"]") && volume.text("persistentVolumeClaim", "claimName") == name+"-"+pod.record.Name
		})
	}
	// The creator is one manager of the spec. A second has set an image, resized the Pod or lifted a gate.
	managers := 0
	for _, entry := range fields(pod.live.Object).list("metadata", "managedFields") {
		if entry.has("fieldsV1", "f:spec") {
			managers++
		}
	}
	return managers > 1 && updatable.MatchString(m.Path)
}

var updatable = regexp.MustCompile(`\.image$|\.resources\.|^spec\.(tolerations|nodeSelector|affinity|activeDeadlineSeconds)`)

// templateOf is what a Pod's maker sent. It is nil if that is not known, as for a Pod of an older revision.
func (r *reader) templateOf(pod item) (template fields, maker *workload.Kind) {
	p := fields(pod.live.Object)
	if pod.record.Owner.Name == "" {
		var applied map[string]any
		_ = utiljson.Unmarshal([]byte(p.text("metadata", "annotations", corev1.LastAppliedConfigAnnotation)), &applied)
		if !fields(applied).has("spec") {
			return nil, nil
		}
		return applied, nil
	}
	owner := r.items[pod.record.Owner]
	maker = workload.KindOf(pod.record.Owner)
	if owner.live == nil || maker == nil {
		return nil, nil
	}
	o, podLabels := fields(owner.live.Object), pod.live.GetLabels()
	current := !owner.record.Changed.After(p.time("metadata", "creationTimestamp"))
	switch {
	case maker == workload.StatefulSet:
		current = *owner.record.Observed == owner.record.Generation &&
			podLabels[appsv1.ControllerRevisionHashLabelKey] == o.text("status", "updateRevision")
	case maker == workload.DaemonSet:
		current = podLabels["pod-template-generation"] == o.text("metadata", "annotations", appsv1.DeprecatedTemplateGeneration)
	case maker == workload.Job || workload.KindOf(owner.record.Owner) == workload.Deployment:
		// These templates do not change.
		current = true
	}
	if !current {
		return nil, nil
	}
	return o.at("spec", "template"), maker
}
