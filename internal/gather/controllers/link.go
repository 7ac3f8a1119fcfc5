package controllers

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// link returns the records, each with what only the other objects show about it. No read may be under way.
func (r *reader) link() []evidence.LiveObject {
	var all []*item
	children := map[evidence.ObjectRef][]*item{}
	for _, ref := range slices.SortedFunc(maps.Keys(r.items), compareRefs) {
		linked := r.items[ref]
		r.adopt(&linked)
		all = append(all, &linked)
		children[linked.record.Owner] = append(children[linked.record.Owner], &linked)
	}
	for _, owner := range all {
		if owner.live != nil {
			r.linkOwner(owner, children[owner.record.ObjectRef], all)
		}
	}
	records := make([]evidence.LiveObject, len(all))
	for i, linked := range all {
		records[i] = linked.record
	}
	return records
}

func compareRefs(a, b evidence.ObjectRef) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Group, b.Group))
}

// adopt settles whom a child answers to.
func (r *reader) adopt(child *item) {
	record := &child.record
	if owner := r.items[record.Owner]; owner.live != nil && !metav1.IsControlledBy(child.live, owner.live) {
		// Its owner was deleted, and another of the same name created.
		record.Superseded = true
	}
	if record.Pod == nil {
		return
	}
	deployment, ofDeployment := r.items[deploymentOf(*child)]
	_, setWasRead := r.items[record.Owner]
	recreates := ofDeployment && deployment.live != nil && fields(deployment.live.Object).text("spec", "strategy", "type") == "Recreate"
	if ofDeployment && !setWasRead || recreates && !record.Deleted.IsZero() {
		record.Owner = deployment.record.ObjectRef
	}
	// Only a Job counts its failed Pods. Other controllers replace them, and leave them to be collected.
	replaced := record.Owner.Name != "" && workload.KindOf(record.Owner) != workload.Job
	if record.Phase == "Failed" && replaced && r.now.Sub(latest(record.Changed, record.StatusWritten)) > time.Minute {
		record.Superseded = true
	}
	record.Holds = slices.Clone(record.Holds)
	for i, hold := range record.Holds {
		if author := r.authorOf(*child); author.live != child.live {
			record.Holds[i].Manager = managerOf(author.live.Object, append(templatePath(author), "spec", podHoldFields[hold.Kind])...)
		}
	}
}

// deploymentOf goes by the name of a Pod's ReplicaSet, which spares reading that. It is the zero value for other Pods.
func deploymentOf(pod item) evidence.ObjectRef {
	hash := fields(pod.live.Object).text("metadata", "labels", appsv1.DefaultDeploymentUniqueLabelKey)
	if name, found := strings.CutSuffix(pod.record.Owner.Name, "-"+hash); found && workload.KindOf(pod.record.Owner) == workload.ReplicaSet {
		return workload.Deployment.Ref(name)
	}
	return evidence.ObjectRef{}
}

// authorOf is the topmost workload whose template a Pod comes from, or else the Pod.
func (r *reader) authorOf(pod item) item {
	owner := r.items[pod.record.Owner]
	for _, author := range []item{r.items[deploymentOf(pod)], r.items[owner.record.Owner], owner} {
		if author.live != nil && workload.KindOf(author.record.ObjectRef) != nil {
			return author
		}
	}
	return pod
}

func templatePath(owner item) []string {
	if workload.KindOf(owner.record.ObjectRef) == workload.CronJob {
		return []string{"spec", "jobTemplate", "spec", "template"}
	}
	return []string{"spec", "template"}
}

func (r *reader) linkOwner(owner *item, children, all []*item) {
	record := &owner.record
	kind := workload.KindOf(record.ObjectRef)
	for _, child := range children {
		record.Progressed = latest(record.Progressed, child.record.Changed, child.record.StatusWritten)
	}
	switch {
	case kind == workload.Deployment:
		r.linkReplicaSets(owner, children)
	case kind == workload.CronJob:
		r.linkJobs(owner, children)
	case kind == workload.Service && record.Selector != "":
		// A Service has no status to show that its controller succeeded. Its EndpointSlices do.
		record.StatusWritten = latest(record.StatusWritten, record.Progressed)
		r.linkSelected(owner, all)
	}
	ownsSets := slices.ContainsFunc(children, func(child *item) bool { return child.record.Pod == nil })
	if kind != nil && kind.Child != nil && record.Replicas != nil && !ownsSets && r.hasPodsOf(*owner) {
		countPods(owner, children)
	}
	switch kind {
	case workload.Job:
		supersedeRetriedPods(owner, children)
	case workload.StatefulSet:
		markOutdated(owner, children)
		if r.missingClaim(*owner) != nil {
			record.Lacks = workload.Claim.Name
		}
	}
}

// markOutdated finds the Pods that hold up a rolling update: in ordered mode, the controller replaces none until all are ready.
func markOutdated(set *item, pods []*item) {
	o := fields(set.live.Object)
	strategy := o.at("spec", "updateStrategy")
	if o.text("spec", "podManagementPolicy") == "Parallel" || strategy.number("rollingUpdate", "partition") > 0 {
		return
	}
	for _, pod := range pods {
		if revision := pod.labels[appsv1.StatefulSetRevisionLabel]; pod.record.Pod != nil && revision != "" {
			details := *pod.record.Pod
			details.Outdated = revision != o.text("status", "updateRevision")
			pod.record.Pod = &details
		}
	}
}

// hasPodsOf reports whether all Pods of a workload have been read. A Deployment's include those of its ReplicaSets.
func (r *reader) hasPodsOf(owner item) bool {
	above, _ := r.find(owner.record.Owner)
	return r.has(listing{workload.Pod, selectorOf(owner)}) ||
		above.live != nil && workload.KindOf(above.record.ObjectRef) == workload.Deployment && r.has(listing{workload.Pod, selectorOf(above)})
}

// countPods counts what exists now, since the status is stale while its controller is down.
func countPods(owner *item, pods []*item) {
	counts, kind := *owner.record.Replicas, workload.KindOf(owner.record.ObjectRef)
	counts.Existing = 0
	for _, pod := range pods {
		ended := pod.record.Phase == "Succeeded" || pod.record.Phase == "Failed" || pod.record.Superseded
		// A controller that goes in turn waits for a Pod to be gone before it replaces that.
		if pod.record.Pod != nil && !ended && (pod.record.Deleted.IsZero() || kind.InTurn) {
			counts.Existing++
		}
	}
	owner.record.Replicas = &counts
}

// linkReplicaSets finds the current ReplicaSet as the controller does: by an equal template.
func (r *reader) linkReplicaSets(deployment *item, children []*item) {
	whole, read := r.lists[listing{workload.ReplicaSet, selectorOf(*deployment)}]
	if !read {
		return
	}
	template, found := templateWithoutHash(deployment.live), false
	for _, set := range children {
		if set.record.Pod == nil {
			set.record.Superseded = set.record.Superseded || found || !reflect.DeepEqual(template, templateWithoutHash(set.live))
			found = found || !set.record.Superseded
		}
	}
	if !found && (whole || deployment.record.Replicas.Updated == 0) {
		deployment.record.Lacks = workload.ReplicaSet.Name
	}
}

func templateWithoutHash(owner *unstructured.Unstructured) fields {
	template := runtime.DeepCopyJSON(fields(owner.Object).at("spec", "template"))
	unstructured.RemoveNestedField(template, "metadata", "labels", appsv1.DefaultDeploymentUniqueLabelKey)
	return template
}

// linkJobs keeps the latest Job and those that still run.
func (r *reader) linkJobs(cronJob *item, jobs []*item) {
	record, o := &cronJob.record, fields(cronJob.live.Object)
	for _, job := range jobs {
		later := func(other *item) bool {
			return other.live.GetCreationTimestamp().After(job.live.GetCreationTimestamp().Time)
		}
		job.record.Superseded = job.record.Superseded || finished(&job.record) && slices.ContainsFunc(jobs, later)
	}
	record.Due = dueOf(o, r.now)
	record.Holds = slices.Concat(record.Holds, lostRuns(*record, o, r.now))
	switch policy := []string{"spec", "concurrencyPolicy"}; {
	case record.Due.IsZero() || record.Due.After(r.now):
	case o.text(policy...) == "Forbid" && len(o.list("status", "active")) > 0:
		record.Holds = append(slices.Clip(record.Holds), hold(o, evidence.HoldForbid, o.list("status", "active")[0].text("name"), policy...))
	default:
		record.Lacks = workload.Job.Name
	}
}

// supersedeRetriedPods leaves a Job's failed Pods out once it has got further.
func supersedeRetriedPods(job *item, pods []*item) {
	failed := func(pod *item) bool { return pod.record.Phase == "Failed" }
	gaveUp := workload.Condition(&job.record, "Failed").Status == "True"
	for _, pod := range pods {
		retry := func(other *item) bool {
			return other.record.Changed.After(pod.record.Changed) && (failed(other) || !gaveUp)
		}
		if finished(&job.record) && !gaveUp || failed(pod) && slices.ContainsFunc(pods, retry) {
			pod.record.Superseded = true
		}
	}
}

// linkSelected makes a Service need the Pods that it selects, and one of them ready.
func (r *reader) linkSelected(service *item, all []*item) {
	selector, err := labels.Parse(service.record.Selector)
	if err != nil || !r.has(listing{workload.Pod, service.record.Selector}) {
		return
	}
	counts, ports := &evidence.Replicas{}, sets.New[string]()
	for _, pod := range all {
		record := &pod.record
		running := record.Pod != nil && record.Deleted.IsZero() && record.Phase != "Succeeded" && record.Phase != "Failed"
		if running && selector.Matches(pod.labels) {
			service.record.Needs = append(slices.Clip(service.record.Needs), record.ObjectRef)
			counts.Existing++
			ports.Insert(portNames(pod.live.Object)...)
			if workload.Condition(record, "Ready").Status == "True" {
				counts.Ready++
			}
		}
	}
	counts.Wanted = max(counts.Existing, 1)
	counts.Updated, service.record.Replicas = counts.Wanted, counts
	if counts.Existing > 0 {
		service.record.Holds = slices.Concat(service.record.Holds, missingPorts(service.live.Object, ports))
	}
}

// missingPorts finds a Service's target ports that none of its Pods names.
func missingPorts(service fields, named sets.Set[string]) []evidence.Hold {
	ports := service.list("spec", "ports")
	var missing []string
	for _, port := range ports {
		// A port that is given by number reads as empty.
		if name := port.text("targetPort"); name != "" && !named.Has(name) {
			missing = append(missing, name)
		}
	}
	kind := evidence.HoldNoPort
	switch {
	case len(missing) == 0:
		return nil
	case len(missing) < len(ports):
		// Charts often list a port that is switched off, such as one for metrics.
		kind = evidence.HoldSparePort
	}
	return []evidence.Hold{{Kind: kind, Value: strings.Join(missing, ", ")}}
}

func portNames(pod fields) (names []string) {
	for _, container := range slices.Concat(pod.list("spec", "containers"), pod.list("spec", "initContainers")) {
		for _, port := range container.list("ports") {
			names = append(names, port.text("name"))
		}
	}
	return names
}

// hasTemplateFor reports whether a selector would pick the Pods of some workload, if that had any.
func (r *reader) hasTemplateFor(selector string) bool {
	parsed, err := labels.Parse(selector)
	for _, owner := range r.items {
		if err != nil || owner.live == nil {
			continue
		}
		set, found, _ := unstructured.NestedStringMap(owner.live.Object, append(templatePath(owner), "metadata", "labels")...)
		if found && parsed.Matches(labels.Set(set)) {
			return true
		}
	}
	return false
}

// missingClaim is a claim that the next Pod of a StatefulSet needs and does not have, or nil.
func (r *reader) missingClaim(set item) *unstructured.Unstructured {
	o := fields(set.live.Object)
	if !r.has(listing{kind: workload.Claim}) || set.record.Replicas.Existing >= set.record.Replicas.Wanted {
		return nil
	}
	ordinal := o.number("spec", "ordinals", "start")
	podName := func() string { return fmt.Sprintf("%s-%d", set.record.Name, ordinal) }
	for r.items[workload.Pod.Ref(podName())].live != nil {
		ordinal++
	}
	for _, template := range o.list("spec", "volumeClaimTemplates") {
		name := template.text("metadata", "name") + "-" + podName()
		if r.items[workload.Claim.Ref(name)].live != nil {
			continue
		}
		claim := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(template)}
		selected, _, _ := unstructured.NestedStringMap(o, "spec", "selector", "matchLabels")
		claim.SetGroupVersionKind(workload.Claim.GroupVersion().WithKind(workload.Claim.Name))
		claim.SetName(name)
		claim.SetLabels(labels.Merge(claim.GetLabels(), selected))
		return claim
	}
	return nil
}
