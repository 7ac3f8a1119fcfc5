package explain

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Report is the document that explain prints.
type Report struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Explanations has the most telling first.
	Explanations []Explanation `json:"explanations"`
	// Timeline is set when the faults have times, and those differ.
	Timeline *Timeline `json:"timeline,omitempty"`
	// Audit is set when the input held audit events.
	Audit *Audit `json:"audit,omitempty"`
	Lines int    `json:"lines"`
	// Notes say what was skipped or could not be seen.
	Notes []string `json:"notes"`
}

// Timeline is the axis along which each explanation is counted.
type Timeline struct {
	Start       time.Time `json:"start"`
	StepSeconds int64     `json:"stepSeconds"`
	Steps       int       `json:"steps"`
}

// Recognised reports whether the input held an API error or an audit event.
func (r Report) Recognised() bool { return len(r.Explanations) > 0 || r.Audit != nil }

// Explanation is a group of equal faults.
type Explanation struct {
	ID classify.Kind `json:"id"`
	// Stage is set only when the input settles it; otherwise Candidates are, likeliest first.
	Stage      stage.ID   `json:"stage"`
	Candidates []stage.ID `json:"candidates"`
	Culprit    string     `json:"culprit"`
	Summary    string     `json:"summary"`
	// Detail is what the webhook, policy or plugin said the first time.
	Detail  string `json:"detail,omitempty"`
	Meaning string `json:"meaning" redact:"-"`
	Count   int    `json:"count"`
	// First and Last are times as the log wrote them.
	First string `json:"first,omitempty"`
	Last  string `json:"last,omitempty"`
	// Timeline is the count in each step of the report's.
	Timeline []int `json:"timeline"`
	// Line is where the fault first appears in its file.
	Line int `json:"line"`
	// Objects are the first few that the faults concern.
	Objects []string `json:"objects"`
	// Policies are those that a Gatekeeper or Kyverno denial lists.
	Policies []Policy `json:"policies"`
	// Webhooks are the cluster's webhooks of the culprit's name; only --live fills it.
	Webhooks []Webhook `json:"webhooks"`
	Next     []string  `json:"next" redact:"-"`
	// NamesWebhook is set when Culprit is an admission webhook.
	NamesWebhook bool `json:"-"`
}

// Policy is a violation of a Gatekeeper constraint, or of a Kyverno policy's rule.
type Policy struct {
	Name    string `json:"name"`
	Rule    string `json:"rule,omitempty"`
	Message string `json:"message"`
	// Command shows the policy.
	Command string `json:"command" redact:"-"`
}

// Audit sums up the requests of an audit log. Each list is cut to its largest entries.
type Audit struct {
	Events int `json:"events"`
	// Requests counts each finished request once, and no watches.
	Requests       int    `json:"requests"`
	SkippedWatches int    `json:"skippedWatches"`
	MalformedLines int    `json:"malformedLines"`
	First          string `json:"first,omitempty"`
	Last           string `json:"last,omitempty"`
	// Failed leaves out NotFound, which counts the 404s for objects that do not exist.
	Failed   int `json:"failed"`
	NotFound int `json:"notFound"`
	// Slow counts the requests of over half a second, and SlowSeconds is their total time.
	Slow        int     `json:"slow"`
	SlowSeconds float64 `json:"slowSeconds"`

	Failures   []Failure        `json:"failures"`
	Time       []TimeSpent      `json:"time"`
	FailedOpen []FailedOpen     `json:"failedOpen"`
	Slowest    []SlowRequest    `json:"slowest"`
	Clients    []Client         `json:"clients"`
	Deprecated []DeprecatedCall `json:"deprecated"`
}

// DeprecatedCall counts the requests, watches too, of one user and program to a deprecated API.
type DeprecatedCall struct {
	// APIVersion is as in a manifest: "batch/v1beta1".
	APIVersion string `json:"apiVersion"`
	Resource   string `json:"resource"`
	// RemovedRelease is empty when no removal is planned.
	RemovedRelease string `json:"removedRelease"`
	User           string `json:"user"`
	Agent          string `json:"agent"`
	Count          int    `json:"count"`
}

// Failure counts the failed requests of one user on one resource at one stage.
type Failure struct {
	Stage      stage.ID   `json:"stage"`
	Candidates []stage.ID `json:"candidates"`
	Code       int        `json:"code"`
	User       string     `json:"user"`
	Resource   string     `json:"resource"`
	Count      int        `json:"count"`
}

// TimeSpent is the time that slow requests spent in one part of the server.
type TimeSpent struct {
	// Stage is empty for the parts "encoding", "likely-commit" and "unattributed".
	Stage      stage.ID `json:"stage"`
	Part       string   `json:"part"`
	Seconds    float64  `json:"seconds"`
	MaxSeconds float64  `json:"maxSeconds"`
	Requests   int      `json:"requests"`
}

// FailedOpen counts the requests that passed without a webhook's verdict.
type FailedOpen struct {
	Stage   stage.ID `json:"stage"`
	Webhook string   `json:"webhook"`
	Count   int      `json:"count"`
}

// SlowRequest is one request, and the part that took most of its time.
type SlowRequest struct {
	AuditID     string   `json:"auditID"`
	Time        string   `json:"time"`
	Seconds     float64  `json:"seconds"`
	User        string   `json:"user"`
	Verb        string   `json:"verb"`
	Resource    string   `json:"resource"`
	Namespace   string   `json:"namespace,omitempty"`
	Name        string   `json:"name,omitempty"`
	Code        int      `json:"code"`
	Stage       stage.ID `json:"stage"`
	Part        string   `json:"part"`
	PartSeconds float64  `json:"partSeconds"`
}

// Client is the load from one user and program. Seconds is the server's time on its requests, less their wait in a queue.
type Client struct {
	User     string  `json:"user"`
	Agent    string  `json:"agent"`
	Requests int     `json:"requests"`
	Lists    int     `json:"lists"`
	Failed   int     `json:"failed"`
	Seconds  float64 `json:"seconds"`
}

// Webhook is an admission webhook as the cluster has it now.
type Webhook struct {
	Stage          stage.ID `json:"stage"`
	Configuration  string   `json:"configuration"`
	FailurePolicy  string   `json:"failurePolicy"`
	TimeoutSeconds int32    `json:"timeoutSeconds"`
	// State is a sentence on its Service and endpoints, or its host.
	State string `json:"state"`
}
