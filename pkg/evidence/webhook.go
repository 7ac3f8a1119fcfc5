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

	// Service is nil for a webhook at a URL, of which Host is kept.
	Service  *ServicePort  `json:"service,omitempty"`
	Host     string        `json:"host,omitempty"`
	Path     string        `json:"path,omitempty"`
	CABundle []Certificate `json:"caBundle,omitempty"`
}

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
}

// Handler is a webhook server's own account of its time during the run.
type Handler struct {
	Webhook string `json:"webhook"`
	// Source is where its metrics were read.
	Source  string        `json:"source,omitempty"`
	Calls   int           `json:"calls"`
	Total   time.Duration `json:"totalNs"`
	Problem string        `json:"problem,omitempty"`
}
