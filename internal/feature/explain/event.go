package explain

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// event is what is read of an audit.k8s.io/v1 Event. Request and response bodies are never decoded.
type event struct {
	AuditID          string            `json:"auditID"`
	Stage            string            `json:"stage"`
	RequestURI       string            `json:"requestURI"`
	Verb             string            `json:"verb"`
	UserAgent        string            `json:"userAgent"`
	User             userInfo          `json:"user"`
	ImpersonatedUser userInfo          `json:"impersonatedUser"`
	ObjectRef        objectRef         `json:"objectRef"`
	Status           responseStatus    `json:"responseStatus"`
	Received         string            `json:"requestReceivedTimestamp"`
	Ended            string            `json:"stageTimestamp"`
	Annotations      map[string]string `json:"annotations"`
	// annotatedTimeOnly is set for an export that has one timestamp, so that only slow requests have a duration.
	annotatedTimeOnly bool
	// incomplete is set when a record lacks a part that decides its meaning.
	incomplete bool
}

var auditStages = []string{"ResponseComplete", "RequestReceived", "ResponseStarted", "Panic"}

type userInfo struct {
	Username string `json:"username"`
}

type objectRef struct {
	Resource    string `json:"resource"`
	Subresource string `json:"subresource"`
	APIGroup    string `json:"apiGroup"`
	APIVersion  string `json:"apiVersion"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
}

type responseStatus struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// final reports whether this is a request's last event. A 401 is logged only as ResponseStarted.
func (e *event) final() bool {
	return e.Stage == "ResponseComplete" || e.Stage == "Panic" || e.Stage == "ResponseStarted" && e.Status.Code == http.StatusUnauthorized
}

func (e *event) isWrite() bool { return e.Verb != "get" && e.Verb != "list" }

// mayCommit reports whether the request can have written to etcd.
func (e *event) mayCommit() bool {
	refused := e.Status.Code >= http.StatusBadRequest && e.Status.Code < http.StatusInternalServerError
	return e.isWrite() && !refused && !strings.Contains(e.RequestURI, "dryRun=") && !strings.HasSuffix(e.ObjectRef.Resource, "reviews")
}

// longRunning requests last as long as their client likes.
func (e *event) longRunning() bool {
	streams := []string{"exec", "attach", "portforward", "proxy", "log"}
	return slices.Contains(streams, e.ObjectRef.Subresource) || strings.HasPrefix(e.RequestURI, "/debug/pprof/")
}

// longestKey keeps a tally small whatever the log holds.
const longestKey = 256

func (e *event) user() string {
	user := cmp.Or(e.User.Username, "(unauthenticated)")
	if as := e.ImpersonatedUser.Username; as != "" {
		user += " as " + as
	}
	return text.Shorten(user, longestKey)
}

// agent is the program's name without its version.
func (e *event) agent() string {
	agent := e.UserAgent
	if end := strings.IndexAny(agent, "/ "); end >= 0 {
		agent = agent[:end]
	}
	if len(e.UserAgent) > longestKey {
		return strings.Clone(text.Shorten(agent, longestKey))
	}
	return agent
}

// resource is written as kubectl takes it, or is the path without its query, which may hold anything.
func (e *event) resource() string {
	resource := e.ObjectRef.Resource
	if resource == "" {
		resource, _, _ = strings.Cut(e.RequestURI, "?")
		return strings.Clone(text.Shorten(resource, longestKey))
	}
	if e.ObjectRef.APIGroup != "" {
		resource += "." + e.ObjectRef.APIGroup
	}
	if e.ObjectRef.Subresource != "" {
		resource += "/" + e.ObjectRef.Subresource
	}
	return text.Shorten(resource, longestKey)
}

// timing is when the request arrived, and how long it took.
func (e *event) timing() (timestamp, time.Duration) {
	arrived, ended := eventTime(e.Received), eventTime(e.Ended)
	var elapsed time.Duration
	if !arrived.at.IsZero() && !ended.at.IsZero() {
		elapsed = ended.at.Sub(arrived.at)
	}
	return arrived, cmp.Or(e.latency("total"), plausible(elapsed))
}

// eventTime also reads a time as a spreadsheet or a query tool has rewritten it.
func eventTime(written string) timestamp {
	if at, err := time.Parse(time.RFC3339, written); err == nil {
		return timestamp{at: at, written: written}
	}
	return parseTimestamp(written)
}

func (e *event) latency(key string) time.Duration {
	value, found := e.Annotations["apiserver.latency.k8s.io/"+key]
	if !found {
		return 0
	}
	d, _ := time.ParseDuration(value)
	return plausible(d)
}

// plausible drops what a clock step or a damaged log produced, before it swamps or overflows a sum.
func plausible(d time.Duration) time.Duration {
	const longestRequest = 24 * time.Hour
	if d < 0 || d > longestRequest {
		return 0
	}
	return d
}

// mutators are the mutating webhooks that the request called, sorted.
func (e *event) mutators() []string {
	var names []string
	for key, value := range e.Annotations {
		if strings.HasPrefix(key, "mutation.webhook.admission.k8s.io/") {
			var call struct {
				Webhook string `json:"webhook"`
			}
			if fastJSON().UnmarshalFromString(value, &call) == nil {
				names = append(names, call.Webhook)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
