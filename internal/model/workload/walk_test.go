package workload

import (
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

type object = evidence.LiveObject

// owner is an hour old, has been seen by its controller, and wants two Pods.
func owner(kind *Kind, existing, ready int64, changes ...func(*object)) object {
	return changed(object{
		ObjectRef: kind.Ref("web"), Namespace: "shop", Changed: ago(time.Hour), Generation: 2, Observed: new(int64(2)),
		Replicas: &evidence.Replicas{Wanted: 2, Existing: existing, Updated: 2, Ready: ready},
	}, changes)
}

func pod(of *Kind, age time.Duration, container evidence.ContainerState, changes ...func(*object)) object {
	container.Name = "app"
	return changed(object{
		ObjectRef: Pod.Ref("web-0"), Namespace: "shop", Owner: of.Ref("web"), Changed: ago(age), Phase: "Running",
		Pod: &evidence.LivePod{Node: "worker", Containers: []evidence.ContainerState{container}},
	}, changes)
}

func custom(changes ...func(*object)) object {
	ref := evidence.ObjectRef{Group: "example.com", Kind: "Job", Name: "web"}
	return changed(object{ObjectRef: ref, Namespace: "shop", Changed: ago(time.Hour), StatusWritten: ago(30 * time.Minute)}, changes)
}

func builtIn(kind *Kind, changes ...func(*object)) object {
	return changed(object{ObjectRef: kind.Ref("web"), Changed: ago(time.Hour)}, changes)
}

func changed(o object, changes []func(*object)) object {
	for _, change := range changes {
		change(&o)
	}
	return o
}

func condition(conditionType, status, reason string) func(*object) {
	return func(o *object) {
		o.Conditions = append(o.Conditions, evidence.StatusCondition{Type: conditionType, Status: status, Reason: reason})
	}
}

func warned(reason string, age time.Duration) func(*object) {
	return func(o *object) { o.Event = &evidence.ObjectEvent{Reason: reason, Message: "it says", Last: ago(age)} }
}

func TestWalk(t *testing.T) {
	var (
		creating  = evidence.ContainerState{Waiting: "ContainerCreating"}
		running   = evidence.ContainerState{Running: true}
		ready     = condition("Ready", "True", "")
		rechecked = func(o *object) { o.Rechecked = true }
		lagging   = func(o *object) { o.Observed = new(int64(1)) }
		flapping  = func(age time.Duration) evidence.ContainerState {
			return evidence.ContainerState{Running: true, Ready: true, Restarts: 5, Exit: &evidence.ContainerExit{Code: 1, At: ago(age)}}
		}
		bound   = func(o *object) { o.Phase = "Bound" }
		onWeb   = func(o *object) { o.Needs = []evidence.ObjectRef{Node.Ref("web")} }
		deleted = func(o *object) { o.Deleted = ago(time.Minute) }
	)
	type stopped struct {
		reason  Reason
		at      string
		overdue bool
	}
	for _, c := range []struct {
		name    string
		objects []object
		want    stopped
	}{
		{"all is ready", []object{owner(Deployment, 2, 2)}, stopped{}},
		{"a lag that was seen once", []object{owner(Deployment, 2, 2, lagging)}, stopped{Unobserved, "Deployment", false}},
		{"a lag that was seen twice", []object{owner(Deployment, 2, 2, lagging, rechecked)}, stopped{Unobserved, "Deployment", true}},
		{"a Pod that has just gone", []object{owner(ReplicaSet, 1, 1)}, stopped{ChildMissing, "ReplicaSet", false}},
		{"a Pod that was not replaced", []object{owner(ReplicaSet, 1, 1, rechecked)}, stopped{ChildMissing, "ReplicaSet", true}},
		{"a refusal needs no second look", []object{owner(ReplicaSet, 1, 1, warned("FailedCreate", time.Minute))}, stopped{ChildMissing, "ReplicaSet", true}},
		{
			"a StatefulSet waits for its first Pod",
			[]object{owner(StatefulSet, 1, 0, rechecked), pod(StatefulSet, time.Minute, creating)}, stopped{NotReady, "Pod", false},
		},
		{"an image that never arrives", []object{owner(StatefulSet, 1, 0), pod(StatefulSet, time.Hour, creating)}, stopped{NotReady, "Pod", true}},
		{
			"a Pod that will not go blocks its successor",
			[]object{owner(StatefulSet, 2, 1), pod(StatefulSet, time.Hour, running, deleted)}, stopped{Terminating, "Pod", true},
		},
		{"but not in a ReplicaSet", []object{owner(ReplicaSet, 2, 2), pod(ReplicaSet, time.Hour, running, deleted)}, stopped{}},
		{
			"a slow start that the spec allows for",
			[]object{owner(ReplicaSet, 2, 1), pod(ReplicaSet, 3*time.Minute, running, warned("Unhealthy", 0), func(o *object) { o.Delay = 5 * time.Minute })},
			stopped{Failing, "Pod", false},
		},
		{
			"a crash loop between two crashes",
			[]object{owner(ReplicaSet, 2, 2), pod(ReplicaSet, time.Hour, flapping(time.Minute), ready)}, stopped{Failing, "Pod", true},
		},
		{"a crash loop that is over", []object{owner(ReplicaSet, 2, 2), pod(ReplicaSet, time.Hour, flapping(30*time.Minute), ready)}, stopped{}},
		{
			"Pods that are always new",
			[]object{owner(Deployment, 2, 0, condition("Available", "False", "")), pod(Deployment, time.Second, creating)},
			stopped{NotReady, "Deployment", true},
		},
		{"not ready, and nothing says why", []object{owner(Deployment, 2, 1)}, stopped{NotReady, "Deployment", true}},

		{"a Node under pressure", []object{builtIn(Node, ready, condition("DiskPressure", "True", ""))}, stopped{Failing, "Node", true}},
		{"a Node under none", []object{builtIn(Node, ready, condition("DiskPressure", "False", ""))}, stopped{}},
		{
			"pressure on its Node does not explain a crash",
			[]object{pod(ReplicaSet, time.Hour, flapping(time.Minute), onWeb), builtIn(Node, ready, condition("DiskPressure", "True", ""))},
			stopped{Failing, "Pod", true},
		},
		{"a claim that cannot grow", []object{builtIn(Claim, bound, condition("NodeResizeError", "True", ""))}, stopped{Failing, Claim.Name, true}},
		{"a resizer's Event", []object{builtIn(Claim, bound, warned("VolumeResizeFailed", time.Minute))}, stopped{Failing, Claim.Name, true}},
		{"a claim's Normal Event", []object{builtIn(Claim, bound, warned("ProvisioningSucceeded", time.Minute))}, stopped{}},
		{"a balancer that is not updated", []object{builtIn(Service, warned("SyncLoadBalancerFailed", time.Minute))}, stopped{Failing, "Service", true}},
		{"a Service's hint", []object{builtIn(Service, warned("TopologyAwareHintsDisabled", time.Minute))}, stopped{}},

		{"a custom kind with a built-in name", []object{custom(ready, condition("Failed", "False", "NoError"))}, stopped{}},
		{"a false condition beside Ready", []object{custom(ready, condition("BackupReady", "False", "Disabled"))}, stopped{}},
		{"a double negative", []object{custom(condition("NoErrors", "True", ""))}, stopped{}},
		{"Ready of an older spec", []object{custom(ready, condition("Synced", "False", "ReconcileError"))}, stopped{Failing, "Job", true}},
		{"Degraded beside Ready", []object{custom(ready, condition("Degraded", "True", ""))}, stopped{Failing, "Job", true}},
		{"never ready", []object{custom(condition("Ready", "Unknown", "Waiting"))}, stopped{NotReady, "Job", true}},
		{"only a phase", []object{custom(func(o *object) { o.Phase = "CreateFailed" })}, stopped{Failing, "Job", true}},
		{"only an Event", []object{custom(warned("SyncError", time.Minute))}, stopped{Failing, "Job", true}},
		{"an Event that is over", []object{custom(ready, warned("SyncError", 45*time.Minute))}, stopped{}},
		{"an object that owns itself", []object{custom(ready, func(o *object) { o.Owner = o.ObjectRef })}, stopped{}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var got stopped
			if stop := NewGraph(c.objects, now).Walk(&c.objects[0]); stop != nil {
				got = stopped{stop.Reason, stop.At().Kind, stop.Overdue}
			}
			if got != c.want {
				t.Errorf("stopped as %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestOnlyALongDeletionIsARoot(t *testing.T) {
	for age, want := range map[time.Duration]int{time.Minute: 0, time.Hour: 1} {
		held := owner(Deployment, 2, 2, func(o *object) { o.Deleted = ago(age) })
		if stops := NewGraph([]object{held}, now).Stops(evidence.ObjectRef{}); len(stops) != want {
			t.Errorf("after %s there are %d stops", age, len(stops))
		}
	}
}

func TestFitting(t *testing.T) {
	const app, oom, crash = "spec.containers[name=app]", "CrashLoopBackOff after OOMKilled: exit code 137", "Error: exit code 1"
	change := func(path, from, to string) evidence.Mutation {
		return evidence.Mutation{Kind: evidence.MutationChanged, Path: path, From: from, To: to}
	}
	added := func(path string) evidence.Mutation {
		return evidence.Mutation{Kind: evidence.MutationAdded, Path: path}
	}
	for _, c := range []struct {
		says     string
		mutation evidence.Mutation
		fits     bool
	}{
		{oom, change(app+".resources.limits.memory", "1Gi", "16Mi"), true},
		{oom, change(app+".resources.limits.memory", "16Mi", "1Gi"), false},
		{oom, change("spec.containers[name=other].resources.limits.memory", "1Gi", "16Mi"), false},
		{oom, change(app+".image", "web", "mirror/web"), false},
		{"1 Insufficient cpu", change(app+".resources.requests.cpu", "100m", "64"), true},
		{"1 Insufficient cpu", change(app+".resources.requests.cpu", "64", "32"), false},
		{"didn't match Pod's node affinity/selector", added("spec.nodeSelector.pool"), true},
		{"had untolerated taint", added("spec.tolerations[]"), false},
		{"ImagePullBackOff", change(app+".image", "web", "mirror/web"), true},
		{crash, change(app+".image", "web", "mirror/web"), false},
		{crash, evidence.Mutation{Kind: evidence.MutationRemoved, Path: app + ".env[name=DB]"}, true},
		{crash, added(app + ".env[name=HTTPS_PROXY]"), true},
		{crash, added(app + ".env[name=REGION]"), false},
		{crash, added("spec.containers[name=proxy]"), false},
		{`FailedMount: volume "certs"`, added("spec.volumes[name=certs]"), true},
		{`FailedMount: volume "data"`, added("spec.volumes[name=certs]"), false},
	} {
		failing := pod(ReplicaSet, time.Hour, evidence.ContainerState{}, func(o *object) { o.Pod.Mutations = []evidence.Mutation{c.mutation} })
		stop := Stop{Reason: Failing, Path: []*object{&failing}, Says: c.says, Container: &failing.Pod.Containers[0]}
		if fits := len(Fitting(stop)) > 0; fits != c.fits {
			t.Errorf("%+v fits %q: %t", c.mutation, c.says, fits)
		}
	}
}
