package evidence

import "time"

// Verb is the kind of a request that the user named.
type Verb string

// The verbs are kubectl's, but for VerbUpdate: an object named alone, with what should follow from it.
const (
	VerbDelete Verb = "delete"
	VerbEvict  Verb = "evict"
	VerbDrain  Verb = "drain"
	VerbScale  Verb = "scale"
	VerbGet    Verb = "get"
	VerbList   Verb = "list"
	VerbLogs   Verb = "logs"
	VerbExec   Verb = "exec"
	VerbUpdate Verb = "update"
)

// Request is a request that the user named, and what explains its probes.
type Request struct {
	Verb Verb `json:"verb"`
	// Title is the object or the list, as in "pod/web" or "pods in shop".
	Title string `json:"title"`
	// Resource is written as kubectl takes it. Namespace is empty for cluster scope, and for all namespaces.
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// APIService is set when another server than kube-apiserver serves the resource.
	APIService string `json:"apiService,omitempty"`
	// Converted is true when its CRD has a conversion webhook.
	Converted bool `json:"converted,omitempty"`
	// Mistake is set when the cluster has no such type or object. Such a run has no report.
	Mistake string `json:"mistake,omitempty"`
	// NotSent says why the request, or a part of it, was not sent.
	NotSent string `json:"notSent,omitempty"`

	// Refused is a permission that the request takes and a review refused, for a step that is never sent.
	Refused Access `json:"refused,omitzero"`
	// Webhooks are those that an exec would meet.
	Webhooks []WebhookRef `json:"webhooks,omitempty"`
	// NotRunning says why the Pod of an exec has no container to run it in.
	NotRunning string `json:"notRunning,omitempty"`
	// Nodes are those to drain, when they are several.
	Nodes []Node `json:"nodes,omitempty"`
	// Node is the one to drain, or the one that runs the Pod.
	Node      *Node      `json:"node,omitempty"`
	Page      *Page      `json:"page,omitempty"`
	Evictions []Eviction `json:"evictions,omitempty"`
	Budgets   []Budget   `json:"budgets,omitempty"`
}

// Node has only its name if it could not be read.
type Node struct {
	Name    string `json:"name"`
	Missing bool   `json:"missing,omitempty"`
	Ready   bool   `json:"ready,omitempty"`
	// NotReady is the Ready condition, unless that is true or absent.
	NotReady *Condition `json:"notReady,omitempty"`
}

// Condition is one of an object's status.
type Condition struct {
	Type    string    `json:"type"`
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// Page is the first page of a list.
type Page struct {
	Objects int64 `json:"objects"`
	// More is true when pages follow. Remaining counts their objects, where the server does.
	More      bool  `json:"more,omitempty"`
	Remaining int64 `json:"remaining,omitempty"`
}

// Eviction is one Pod to evict.
type Eviction struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// Subject is that of its probe.
	Subject string `json:"subject"`
	// FinalDelete is the subject of the probe of its kubelet's delete, if one was planned.
	FinalDelete string `json:"finalDelete,omitempty"`
	Node        string `json:"node,omitempty"`
	Ready       bool   `json:"ready,omitempty"`
	// Unready is true for a Pod that runs and is not Ready.
	Unready bool `json:"unready,omitempty"`
	// Workload is its Deployment or StatefulSet, as in "deployment/web".
	Workload string `json:"workload,omitempty"`
	// Budgets names those of its namespace that select it.
	Budgets []string `json:"budgets,omitempty"`
	// Unmanaged and LocalData Pods make kubectl drain ask for a flag. So do those of a DaemonSet, which it never evicts.
	Unmanaged bool `json:"unmanaged,omitempty"`
	LocalData bool `json:"localData,omitempty"`
	DaemonSet bool `json:"daemonSet,omitempty"`
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Rule is as in "minAvailable 2".
	Rule     string `json:"rule"`
	Expected int    `json:"expected"`
	Healthy  int    `json:"healthy"`
	Desired  int    `json:"desired"`
	Allowed  int    `json:"allowed"`
	// Fixed is true when minAvailable is a number, so that more replicas make room.
	Fixed bool `json:"fixed,omitempty"`
	// Stale is true when its controller has not seen its spec, and SyncError is why that could not count its Pods.
	Stale     bool   `json:"stale,omitempty"`
	SyncError string `json:"syncError,omitempty"`
}

// Deletion is an object that is being deleted, or that the user asked about deleting.
type Deletion struct {
	// Title is as in "pod/web", and Resource is written as kubectl takes it.
	Title     string `json:"title"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
	// Due is its deletionTimestamp, which for a Pod is the end of the grace period. It is zero before the delete.
	Due        time.Time   `json:"due,omitzero"`
	Finalizers []Finalizer `json:"finalizers,omitempty"`
	// ReadAfter is how long after the start of the run it was last read.
	ReadAfter time.Duration `json:"readAfterNs,omitempty"`
	// Gone is true when it went away during the run.
	Gone bool `json:"gone,omitempty"`
	// Node is set for a Pod whose kubelet has yet to confirm that it stopped.
	Node *Node `json:"node,omitempty"`
	// Conditions are those of a Namespace that are true, and Swept whether its controller has reported any.
	Conditions []Condition `json:"conditions,omitempty"`
	Swept      bool        `json:"swept,omitempty"`
	// Emptying is set for a Namespace with many objects.
	Emptying *Emptying `json:"emptying,omitempty"`
	// Contents are a few of the objects that remain in a Namespace or of a CRD, or that a foreground deletion waits for.
	Contents []Deletion `json:"contents,omitempty"`
}

// Finalizer is one that an object carries.
type Finalizer struct {
	Name string `json:"name"`
	// Manager set it, by the object's managedFields.
	Manager string `json:"manager,omitempty"`
	// InSpec is true for one in a Namespace's spec.
	InSpec bool `json:"inSpec,omitempty"`
	// WaitsFor are the objects that it is known to wait for, as in "pod/db".
	WaitsFor []string `json:"waitsFor,omitempty"`
	// Removal is the subject of the probe that tried to remove it.
	Removal string `json:"removal,omitempty"`
}
