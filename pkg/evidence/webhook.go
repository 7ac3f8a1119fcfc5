package evidence

import (
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Phase is one of the two rounds of admission.
type Phase string

// The phases of admission.
const (
	Mutating   Phase = "mutating"
	Validating Phase = "validating"
)

// WebhookRef names a webhook; its name alone need not be unique.
type WebhookRef struct {
	Phase         Phase  `json:"phase"`
	Configuration string `json:"configuration"`
	Name          string `json:"name"`
}

// Webhook is an admission webhook as configured.
type Webhook struct {
	WebhookRef
	Rules             []registration.RuleWithOperations `json:"rules,omitempty"`
	ExactMatch        bool                              `json:"exactMatch,omitempty"`
	NamespaceSelector *metav1.LabelSelector             `json:"namespaceSelector,omitempty"`
	ObjectSelector    *metav1.LabelSelector             `json:"objectSelector,omitempty"`
	Conditions        []registration.MatchCondition     `json:"conditions,omitempty"`
	FailOpen          bool                              `json:"failOpen,omitempty"`
	Timeout           time.Duration                     `json:"timeoutNs"`
	// Reinvoked webhooks are called again when a later one changes the object.
	Reinvoked bool `json:"reinvoked,omitempty"`
	// HasSideEffects webhooks make the server refuse every dry run that they match.
	HasSideEffects bool `json:"hasSideEffects,omitempty"`
	// Managed is true when the cloud provider owns the configuration.
	Managed bool `json:"managed,omitempty"`
	// Changed and ChangedBy, a field manager, are the configuration's latest write.
	Changed   time.Time `json:"changed,omitzero"`
	ChangedBy string    `json:"changedBy,omitempty"`
	Keeper    Keeper    `json:"keeper,omitempty"`

	// Service is nil for a webhook at a URL, of which Host is kept.
	Service  *ServicePort  `json:"service,omitempty"`
	Host     string        `json:"host,omitempty"`
	Path     string        `json:"path,omitempty"`
	CABundle []Certificate `json:"caBundle,omitempty"`
}

// Keeper is what restores a configuration that was changed by hand. It is empty where the configuration shows none.
type Keeper string

// The keepers. KeptByOwner is the controller of an owner reference.
const (
	KeptByKyverno Keeper = "kyverno"
	KeptByArgoCD  Keeper = "argo-cd"
	KeptByFlux    Keeper = "flux"
	KeptByOwner   Keeper = "owner"
	KeptByHelm    Keeper = "helm"
)

// ServicePort is a port of a Service.
type ServicePort struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      int32  `json:"port"`
}

// Unexercised says why no probe was sent to a webhook.
type Unexercised struct {
	WebhookRef
	Why string `json:"why"`
	// Idle is true when nothing that the cluster serves could call the webhook.
	Idle bool `json:"idle,omitempty"`
}

// Backend is the state of a webhook's Service.
type Backend struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Missing   bool   `json:"missing,omitempty"`
	Endpoints int    `json:"endpoints"`
	Ready     int    `json:"ready"`
	// Pod is one of the ready pods.
	Pod string `json:"pod,omitempty"`
	// Down is read only when no endpoint is ready.
	Down *BackendPods `json:"down,omitempty"`
}

// Serves reports whether w calls this Service.
func (b Backend) Serves(w Webhook) bool {
	return w.Service != nil && b.Namespace == w.Service.Namespace && b.Name == w.Service.Name
}

// BackendPods is what a Service's selector finds.
type BackendPods struct {
	Selector string     `json:"selector"`
	Pods     []PodState `json:"pods,omitempty"`
	// ReplicaSets is nil unless there are no Pods, and the ReplicaSets could be read.
	ReplicaSets *ReplicaSets `json:"replicaSets,omitempty"`
}

// PodState says why a Pod is not ready, in Kubernetes' own reasons.
type PodState struct {
	Name  string `json:"name"`
	Ready bool   `json:"ready,omitempty"`
	// Reason is the Pod's, such as Unschedulable, or that for which Container waits.
	Reason    string `json:"reason,omitempty"`
	Container string `json:"container,omitempty"`
	// LastExit is the reason for which Container last ended, such as OOMKilled.
	LastExit string `json:"lastExit,omitempty"`
	Restarts int    `json:"restarts,omitempty"`
}

// ReplicaSets sums up those that would create a Service's Pods.
type ReplicaSets struct {
	Count  int `json:"count"`
	Wanted int `json:"wanted"`
	// Refusal is the error that one of them gets when it creates a Pod.
	Refusal string `json:"refusal,omitempty"`
}

// Handler is a webhook server's own account of its time during the run.
type Handler struct {
	Webhook string `json:"webhook"`
	// Source is where its metrics were read.
	Source  string        `json:"source,omitempty"`
	Calls   int           `json:"calls"`
	Total   time.Duration `json:"totalNs"`
	Problem string        `json:"problem,omitempty"`

	Phase Phase `json:"phase,omitempty"`
	// Replicas is how many processes were read, and Since when the last of them was first read.
	Replicas   int                `json:"replicas,omitempty"`
	Since      time.Time          `json:"since,omitzero"`
	Histograms *HandlerHistograms `json:"histograms,omitempty"`
}

// HandlerHistograms are what grew, with separate series for each replica.
type HandlerHistograms struct {
	Calls []Series `json:"calls,omitempty"`
	Rules []Series `json:"rules,omitempty"`
}

// The families of a webhook's own server.
const (
	HandlerTime Family = "handler-time" // Name (webhook), Phase, Operation (the histogram's name)
	RuleTime    Family = "rule-time"    // Name (policy), Phase, Operation (rule)
)

// NotMatched is the Why of a webhook that is not on the path of the request that the user named.
const NotMatched = "this request does not match it"
