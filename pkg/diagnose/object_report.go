package diagnose

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// ObjectResult is what an apply would do with one object of a manifest.
type ObjectResult struct {
	// Source is the file and line.
	Source     string          `json:"source"`
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Namespace  string          `json:"namespace,omitempty"`
	Name       string          `json:"name"`
	Action     evidence.Action `json:"action,omitempty"`

	// Status and Summary cover the object's Pods too.
	Status  Status `json:"status"`
	Summary string `json:"summary"`
	// Stage and Culprit say what stopped, slowed or hid it.
	Stage    StageID  `json:"stage,omitempty"`
	Culprit  string   `json:"culprit,omitempty"`
	Evidence []string `json:"evidence"`
	// Next are shell commands.
	Next      []string        `json:"next"`
	Conflicts []FieldConflict `json:"conflicts"`
	// Policies are those inside a policy engine that refuse it or its Pod.
	Policies []Policy `json:"policies"`

	WriteResult
	// Pod is the dry run of the Pod that a workload's controller would create.
	Pod *WriteResult `json:"pod,omitempty"`
}

// Title is the object's kind and name, as in "Deployment/web".
func (o ObjectResult) Title() string { return o.Kind + "/" + o.Name }

// WriteResult is the way that one dry run took.
type WriteResult struct {
	// Reached is the last stage that it entered. It and Seconds are absent when nothing was sent.
	Reached StageID  `json:"reached,omitempty"`
	Seconds *float64 `json:"seconds,omitempty"`
	// Admission lists the webhooks and policies that match, in the server's order, and Skipped the others.
	Admission []Admitter `json:"admission"`
	Skipped   []Admitter `json:"skipped"`
	// Unlisted counts those that are left out of the two lists, as they are in the report of a long manifest.
	Unlisted int           `json:"unlisted,omitempty"`
	Changes  []FieldChange `json:"changes"`
	Warnings []string      `json:"warnings"`
}

// Admitter is an admission webhook, or a CEL policy under one binding.
type Admitter struct {
	Name string `json:"name"`
	// Type is "webhook" or "policy".
	Type  string  `json:"type"`
	Stage StageID `json:"stage"`
	// Configuration is a webhook's configuration, or a policy's binding.
	Configuration string `json:"configuration,omitempty"`
	// Match is "yes", "no" or "maybe"; Reason explains the last two.
	Match  string `json:"match"`
	Reason string `json:"reason,omitempty"`

	FailurePolicy  string  `json:"failurePolicy,omitempty"`
	TimeoutSeconds float64 `json:"timeoutSeconds,omitempty"`
	// Calls and Seconds, their mean, cover the whole run and include other clients' requests.
	Calls   int      `json:"calls,omitempty"`
	Seconds *float64 `json:"seconds,omitempty"`
	// Summary words the fields from Match on, and whether it refused the write.
	Summary string `json:"summary,omitempty"`
}

// FieldChange is a difference between what was sent and what would be stored.
type FieldChange struct {
	Path string `json:"path"`
	// Sent and Stored are JSON, cut short if long. Sent is absent for an addition, and Stored for a removal.
	Sent   string `json:"sent,omitempty"`
	Stored string `json:"stored,omitempty"`
	// By names the mutator, or words the candidates.
	By string `json:"by"`
}

// FieldConflict is a field that a server-side apply would take from another manager.
type FieldConflict struct {
	Field     string    `json:"field"`
	Manager   string    `json:"manager"`
	LastWrite time.Time `json:"lastWrite,omitzero"`
	// Live and Sent are JSON, and absent where the object could not be read.
	Live string `json:"live,omitempty"`
	Sent string `json:"sent,omitempty"`
	// Autoscaler names the HorizontalPodAutoscaler behind the manager.
	Autoscaler string `json:"autoscaler,omitempty"`
}
