package evidence

import "time"

// Origins are the objects behind a fault. Each is read only once that fault has shown.
type Origins struct {
	Isolations  []Isolation    `json:"isolations,omitempty"`
	Defaults    []QuotaDefault `json:"defaults,omitempty"`
	Operators   []Operator     `json:"operators,omitempty"`
	Denials     []Denial       `json:"denials,omitempty"`
	Definitions []Definition   `json:"definitions,omitempty"`
}

// Isolation is a webhook's Service whose Pods are selected by NetworkPolicies, none of which admits the apiserver.
type Isolation struct {
	Service  ServicePort `json:"service"`
	Policies []string    `json:"policies"`
	// PodPort is the number or name behind the Service's port, and PodLabels pick its Pods.
	PodPort   string            `json:"podPort"`
	PodLabels map[string]string `json:"podLabels,omitempty"`
	// AdmitsOthers is true when a rule opens that port to some Pods, or to other addresses.
	AdmitsOthers bool `json:"admitsOthers,omitempty"`
}

// QuotaDefault is a LimitRange's default for a resource of which a quota has too little.
type QuotaDefault struct {
	Namespace  string `json:"namespace"`
	Quota      string `json:"quota"`
	LimitRange string `json:"limitRange"`
	// Resource is as the quota names it. Default is what each container gets.
	Resource string `json:"resource"`
	Default  string `json:"default"`
	// Containers run with the default, and take Taken of the quota's Hard.
	Containers int    `json:"containers,omitempty"`
	Taken      string `json:"taken,omitempty"`
	Hard       string `json:"hard"`
	// OfRefusedPod is true when a Pod that the quota refused leaves the resource to the default.
	OfRefusedPod bool `json:"ofRefusedPod,omitempty"`
}

// Operator is the workload that most likely is an object's controller. Kubernetes records no such link.
type Operator struct {
	// For is the title of the object that waits, and Finalizer what it waits for, if it was deleted.
	For       string `json:"for"`
	Finalizer string `json:"finalizer,omitempty"`

	Workload  ObjectRef `json:"workload"`
	Namespace string    `json:"namespace"`
	// Clue is why it was picked.
	Clue   string `json:"clue"`
	Wanted int    `json:"wanted"`
	Ready  int    `json:"ready"`
	// Down is read only when no Pod is ready. Lease is one that its Pods hold or held.
	Down  *BackendPods `json:"down,omitempty"`
	Lease *Lease       `json:"lease,omitempty"`
	// Permitted is true when it is known to hold every permission that was asked about.
	Permitted bool `json:"permitted,omitempty"`
}

// Denial is a permission that a user lacks now, and the role that comes nearest to granting it.
type Denial struct {
	User      string `json:"user"`
	Access    Access `json:"access"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// For is the title of the object that it holds up, and is empty for a request of our own.
	For       string `json:"for,omitempty"`
	Finalizer string `json:"finalizer,omitempty"`
	// Reported is true when that object's status or an Event has the 403.
	Reported bool `json:"reported,omitempty"`

	// Miss says what keeps Role from granting it, and is empty if no role comes near. Role may then be any that the user is bound to.
	Miss    string  `json:"miss,omitempty"`
	Role    RBACRef `json:"role,omitzero"`
	Binding RBACRef `json:"binding,omitzero"`
}

// RBACRef names a role or a binding.
type RBACRef struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

// Definition is the installed CRD that does not know a field.
type Definition struct {
	Name  string `json:"name"`
	Field string `json:"field"`
	// Changed is the last write of its spec, by Manager. Release is the chart or version in its labels.
	Changed time.Time `json:"changed"`
	Manager string    `json:"manager,omitempty"`
	Release string    `json:"release,omitempty"`
	// KnownIn is another served version that has the field, and Similar a field beside it with almost its name.
	KnownIn string `json:"knownIn,omitempty"`
	Similar string `json:"similar,omitempty"`
}
