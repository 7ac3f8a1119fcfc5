// Package workload walks from an object to what should exist below it, and stops at the first link that is missing.
// It is pure. Gathering plans its reads from the walk, and judging words it.
package workload

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The components that hold a Lease of their own name in kube-system.
const (
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
)

// Kind says what should exist below an object, and which controller makes it.
type Kind struct {
	schema.GroupVersionResource
	Name string
	// Child is the kind that it owns, and is nil for none.
	Child *Kind
	// Controller acts on it, and runs in Component.
	Controller, Component string
	// InTurn is true when the controller may wait for one child before it makes the next.
	InTurn bool
	// failing are the conditions, as Type=Status, by which its controller reports trouble. They count after grace.
	failing []string
	grace   time.Duration
	// TellsByEvent is true when its controller may fail without changing its status, and say so only in a Warning Event.
	TellsByEvent bool
}

func served(group, version, plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: version, Resource: plural}
}

// The kinds that are known. The API conventions apply to them too, and alone to any other.
var (
	Pod = &Kind{
		Name: "Pod", GroupVersionResource: served("", "v1", "pods"), Controller: Scheduler, Component: Scheduler,
		failing: []string{"PodResizePending=True"}, grace: Patience,
	}

	ReplicaSet = &Kind{
		Name: "ReplicaSet", GroupVersionResource: served("apps", "v1", "replicasets"), Child: Pod,
		Controller: "replicaset-controller", Component: ControllerManager,
	}
	ReplicationController = &Kind{
		Name: "ReplicationController", GroupVersionResource: served("", "v1", "replicationcontrollers"), Child: Pod,
		Controller: "replication-controller", Component: ControllerManager,
	}
	Deployment = &Kind{
		Name: "Deployment", GroupVersionResource: served("apps", "v1", "deployments"), Child: ReplicaSet, InTurn: true,
		Controller: "deployment-controller", Component: ControllerManager, failing: []string{"Progressing=False"},
	}
	StatefulSet = &Kind{
		Name: "StatefulSet", GroupVersionResource: served("apps", "v1", "statefulsets"), Child: Pod, InTurn: true,
		Controller: "statefulset-controller", Component: ControllerManager,
	}
	DaemonSet = &Kind{
		Name: "DaemonSet", GroupVersionResource: served("apps", "v1", "daemonsets"), Child: Pod, InTurn: true,
		Controller: "daemon-set-controller", Component: ControllerManager,
	}
	Job = &Kind{
		Name: "Job", GroupVersionResource: served("batch", "v1", "jobs"), Child: Pod, InTurn: true,
		Controller: "job-controller", Component: ControllerManager, failing: []string{"Failed=True", "FailureTarget=True"},
	}
	CronJob = &Kind{
		Name: "CronJob", GroupVersionResource: served("batch", "v1", "cronjobs"), Child: Job,
		Controller: "cronjob-controller", Component: ControllerManager, TellsByEvent: true,
	}
	Autoscaler = &Kind{
		Name: "HorizontalPodAutoscaler", GroupVersionResource: served("autoscaling", "v2", "horizontalpodautoscalers"),
		Controller: "horizontal-pod-autoscaler", Component: ControllerManager,
		// New Pods have no metrics at first.
		failing: []string{"AbleToScale=False", "ScalingActive=False"}, grace: Patience,
	}
	Claim = &Kind{
		Name: "PersistentVolumeClaim", GroupVersionResource: served("", "v1", "persistentvolumeclaims"),
		Controller: "persistent-volume-binder", Component: ControllerManager, TellsByEvent: true,
	}
	Ingress = &Kind{Name: "Ingress", GroupVersionResource: served("networking.k8s.io", "v1", "ingresses"), TellsByEvent: true}
	Service = &Kind{Name: "Service", GroupVersionResource: served("", "v1", "services"), TellsByEvent: true}
	Node    = &Kind{Name: "Node", GroupVersionResource: served("", "v1", "nodes"), failing: []string{"Ready=False", "Ready=Unknown"}}

	// Kinds has each before those that it owns or needs, so that trouble is told of the object that people know.
	Kinds = []*Kind{
		Ingress, Service, Deployment, StatefulSet, DaemonSet, CronJob, Job, ReplicaSet, ReplicationController, Autoscaler, Pod, Claim, Node,
	}

	// EndpointSlice is read only to see when a Service's controller last succeeded.
	EndpointSlice = &Kind{Name: "EndpointSlice", GroupVersionResource: served("discovery.k8s.io", "v1", "endpointslices")}
)

// KindOf is nil for a kind that is not known.
func KindOf(ref evidence.ObjectRef) *Kind {
	for _, kind := range Kinds {
		if kind.Name == ref.Kind && kind.Group == ref.Group {
			return kind
		}
	}
	return nil
}

// Ref names an object of the kind.
func (k *Kind) Ref(name string) evidence.ObjectRef {
	return evidence.ObjectRef{Group: k.Group, Kind: k.Name, Name: name}
}

// Title is as in "deployment/web".
func Title(ref evidence.ObjectRef) string { return strings.ToLower(ref.Kind) + "/" + ref.Name }

// Lapsed reports a Lease that neither its holder nor a standby has renewed. A released one has a duration of a second.
func Lapsed(lease evidence.Lease) bool {
	const usualDuration, takeover = 15 * time.Second, 5 * time.Second
	return lease.ReadAt.Sub(lease.Renewed) > max(lease.Duration, usualDuration)+takeover
}
