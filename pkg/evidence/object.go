package evidence

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Manifest is the dry run of an apply of the user's own objects. It holds no Secret value.
type Manifest struct {
	ServerSide bool `json:"serverSide,omitempty"`
	// Objects are in the order in which kubectl would apply them.
	Objects  []Object `json:"objects"`
	Policies []Policy `json:"policies,omitempty"`
	// PoliciesUnread says why Policies is not complete.
	PoliciesUnread string  `json:"policiesUnread,omitempty"`
	Quotas         []Quota `json:"quotas,omitempty"`
	// Release is set when Helm makes the apply.
	Release *Release `json:"release,omitempty"`
}

// Writes lists the dry runs of the objects and their Pods, in order.
func (m *Manifest) Writes() (writes []*Write) {
	for _, object := range m.Objects {
		if object.Write != nil {
			writes = append(writes, object.Write)
		}
		if object.Pods != nil {
			writes = append(writes, &object.Pods.Write)
		}
	}
	return writes
}

// Object is what happened to one object. With no Flaw, Unserved, Read or Write, it was never tried.
type Object struct {
	// Source is a file and line, or a kustomization's folder.
	Source     string `json:"source"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// Part is set under Helm.
	Part HelmPart `json:"part,omitempty"`
	// OwnedBy is set for a live object that Helm would not take over: the release that has it, or "no release".
	OwnedBy string `json:"ownedBy,omitempty"`
	// Remark is what reading the file showed about the object.
	Remark string `json:"remark,omitempty"`
	// Resource is written as kubectl takes it: "deployments.apps".
	Resource string `json:"resource,omitempty"`
	// Defines lists the kinds that a CustomResourceDefinition serves.
	Defines []metav1.TypeMeta `json:"defines,omitempty"`
	// Role is what a role binding grants, as "Role/name" or "ClusterRole/name".
	Role string `json:"role,omitempty"`

	// Flaw is why kubectl would refuse the object without sending it.
	Flaw     *Flaw     `json:"flaw,omitempty"`
	Unserved *Unserved `json:"unserved,omitempty"`
	// Read is the GET with which a client-side apply begins.
	Read   *Exchange `json:"read,omitempty"`
	Action Action    `json:"action,omitempty"`
	Write  *Write    `json:"write,omitempty"`
	Pods   *Pods     `json:"pods,omitempty"`

	// Lacks are the verbs that an apply takes and this user may not use on Resource. They are asked for after a refusal.
	Lacks []string `json:"lacks,omitempty"`
	// Immutable is set when the update was refused for a field that cannot change.
	Immutable *Immutable `json:"immutable,omitempty"`
	// Mistyped locates a value of the wrong type in an object that was refused.
	Mistyped  *Flaw       `json:"mistyped,omitempty"`
	Conflicts []Conflict  `json:"conflicts,omitempty"`
	Scaler    *Autoscaler `json:"scaler,omitempty"`
	Sizes     Sizes       `json:"sizes,omitzero"`
	// Alters is true for an update of the object's spec or labels.
	Alters bool `json:"alters,omitempty"`
	// TakesServiceIP is true for a new Service with an IPv4 cluster IP.
	TakesServiceIP bool `json:"takesServiceIP,omitempty"`
	// Held is set for an update of an object that somebody has paused or suspended, and that the input leaves so.
	Held HoldKind `json:"held,omitempty"`
	// Deleting is true when the live object waits for its finalizers.
	Deleting bool `json:"deleting,omitempty"`
}

// Action is what the apply would do to an object. It is empty when that could not be told.
type Action string

// The actions.
const (
	ActionCreate Action = "create"
	ActionUpdate Action = "update"
	ActionNone   Action = "unchanged"
	ActionDelete Action = "delete"
)

// Flaw is a mistake that shows in the object itself. Message completes a sentence that Field begins.
type Flaw struct {
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// Immutable is a field that cannot change, and the first place in it that would.
type Immutable struct {
	Field string `json:"field"`
	// Path is empty if no difference was found. Live and Sent are JSON, and empty where there is no value.
	Path string `json:"path,omitempty"`
	Live string `json:"live,omitempty"`
	Sent string `json:"sent,omitempty"`
}

// StandIn is the namespace in which a write was tried, because the same input creates its own.
type StandIn struct {
	Namespace string `json:"namespace"`
	// Missed are the webhooks, policies and plugins that only the new namespace would bring.
	Missed []string `json:"missed,omitempty"`
	// Foreign is true for a refusal that may hold in the stand-in only.
	Foreign bool `json:"foreign,omitempty"`
}

// Unserved is a kind that discovery does not list.
type Unserved struct {
	// Instead lists the served kinds of this name, in any case, the preferred one first.
	Instead []metav1.TypeMeta `json:"instead,omitempty"`
	// Stale is true when the group's own server did not answer discovery.
	Stale bool `json:"stale,omitempty"`
}

// Write is one dry-run write.
type Write struct {
	Exchange
	// Earlier is the first try, when that was slow or throttled and this is the second.
	Earlier *Exchange `json:"earlier,omitempty"`
	// Twin is the same write made invalid, which ends between the two phases of admission.
	// It is sent only where neither configurations nor metrics would tell them apart.
	Twin *Exchange `json:"twin,omitempty"`
	// Chain is every webhook and policy, in the server's order. Writes may share one, so it must not be changed.
	Chain []Link `json:"chain,omitempty"`
	// Unlisted counts the webhooks and policies that do not match and are left out of Chain, as they are in a long manifest.
	Unlisted int      `json:"unlisted,omitempty"`
	Changes  []Change `json:"changes,omitempty"`
	// DefaultsUnread is true when a CRD's defaults could not be read, and may be among Changes.
	DefaultsUnread bool `json:"defaultsUnread,omitempty"`
	// Usage is what a quota charges for creating the object.
	Usage   corev1.ResourceList `json:"usage,omitempty"`
	StandIn *StandIn            `json:"standIn,omitempty"`
}

// Link is the prediction of whether a write meets one webhook or policy.
type Link struct {
	// For a policy, Configuration is the binding.
	WebhookRef
	Policy bool `json:"policy,omitempty"`
	// Match is "yes", "no" or "maybe"; Reason explains the last two.
	Match  string `json:"match"`
	Reason string `json:"reason,omitempty"`
	// DependsOnUser is true when a controller's Pod may fare otherwise than ours.
	DependsOnUser bool `json:"dependsOnUser,omitempty"`
}

// Change is one difference between what was sent and what would be stored.
type Change struct {
	Path string `json:"path"`
	// Sent and Stored are JSON, cut short if long, and empty where there is no value.
	Sent   string `json:"sent,omitempty"`
	Stored string `json:"stored,omitempty"`
	// Plugin is a built-in admission plugin that makes such changes; Signed is true when it says that it did.
	Plugin string `json:"plugin,omitempty"`
	Signed bool   `json:"signed,omitempty"`
}

// Pods is the dry run of the Pod that a workload's controller would create.
type Pods struct {
	Write
	// Wanted is how many Pods the workload runs, and Added how many more that is than now.
	Wanted int `json:"wanted"`
	Added  int `json:"added"`
	// Rollout is set when a changed template makes the controller replace Pods.
	Rollout Rollout `json:"rollout,omitempty"`
	// CallersSCC is the security context constraint that admitted the Pod on OpenShift, if only we are known to have it.
	CallersSCC string `json:"callersSCC,omitempty"`
	// StandInFor is a ServiceAccount that the input creates. The Pod was sent under the default one instead.
	StandInFor string `json:"standInFor,omitempty"`
	// Scheduled is true for a CronJob, whose Pods come later.
	Scheduled bool `json:"scheduled,omitempty"`
}

// Rollout is the order in which Pods are replaced, which decides whether that needs spare quota.
type Rollout string

// The orders.
const (
	CreateFirst Rollout = "create-first"
	DeleteFirst Rollout = "delete-first"
)

// Conflict is a field that a server-side apply would take from another manager.
type Conflict struct {
	Field       string    `json:"field"`
	Manager     string    `json:"manager"`
	Subresource string    `json:"subresource,omitempty"`
	LastWrite   time.Time `json:"lastWrite,omitzero"`
	// Live and Sent are JSON, cut short if long, and empty where not known.
	Live string `json:"live,omitempty"`
	Sent string `json:"sent,omitempty"`
}

// Autoscaler is the HorizontalPodAutoscaler of an object whose replicas the manifest would change.
type Autoscaler struct {
	Name      string    `json:"name"`
	LastScale time.Time `json:"lastScale,omitzero"`
	Live      int64     `json:"live"`
	Sent      int64     `json:"sent"`
}

// Sizes are in bytes.
type Sizes struct {
	// Stored and Live are as etcd holds the object, and are noted only near its limit.
	Stored int64 `json:"stored,omitempty"`
	Live   int64 `json:"live,omitempty"`
	// Annotations are the manifest's own; LastApplied is the one that a client-side apply adds.
	Annotations int64 `json:"annotations,omitempty"`
	LastApplied int64 `json:"lastApplied,omitempty"`
}

// Quota is a ResourceQuota. Those of a Manifest have no scopes.
type Quota struct {
	Namespace string              `json:"namespace"`
	Name      string              `json:"name"`
	Hard      corev1.ResourceList `json:"hard,omitempty"`
	Used      corev1.ResourceList `json:"used,omitempty"`
}
