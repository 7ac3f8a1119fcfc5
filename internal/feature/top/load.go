// Package top says who loads the apiserver, from samples and metrics. It is pure.
package top

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Load is the document of the top command.
type Load struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Summary    string `json:"summary"`

	Context string    `json:"context,omitempty"`
	Server  string    `json:"server"`
	Version string    `json:"version,omitempty"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`

	// Clients rest on Samples, from APIServers in all. They come heaviest first.
	Samples    int      `json:"samples"`
	APIServers int      `json:"apiServers"`
	Clients    []Client `json:"clients"`

	// Resources are exact, from the metrics of MeasuredAPIServers over MeasuredSeconds.
	MeasuredAPIServers int          `json:"measuredApiServers"`
	MeasuredSeconds    float64      `json:"measuredSeconds"`
	Resources          []Resource   `json:"resources"`
	Deprecated         []Deprecated `json:"deprecated"`

	// Limits say what could not be seen, and Next what to run then.
	Limits []string `json:"limits"`
	Next   []string `json:"next"`
	// Unavailable is true when waiting would show nothing: there is no connection, or no permission.
	Unavailable bool `json:"-"`
}

// Usage is estimated from the samples.
type Usage struct {
	// Share is of the server time of all clients, from 0 to 1.
	Share float64 `json:"share"`
	// Seconds is server time, and QueuedSeconds the time spent waiting for a seat.
	Seconds       float64 `json:"seconds"`
	QueuedSeconds float64 `json:"queuedSeconds"`
	// Running is the mean number of requests that were being served, and Seats what they held.
	Running float64 `json:"running"`
	Seats   float64 `json:"seats"`
}

// Client is a user, or the group of all nodes.
type Client struct {
	User string `json:"user"`
	Usage
	PriorityLevels []string  `json:"priorityLevels"`
	Requests       []Request `json:"requests"`
	// Members are the nodes of the group.
	Members []Client `json:"members"`
	// Workloads, Notes, Next and Mitigations are given for the first few clients only.
	Workloads   []Workload            `json:"workloads"`
	Notes       []string              `json:"notes"`
	Next        []string              `json:"next"`
	Mitigations []diagnose.Mitigation `json:"mitigations"`
}

// Target is a verb as RBAC has it, on a resource or else a URL.
type Target struct {
	Verb        string `json:"verb"`
	Group       string `json:"group,omitempty"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	URL         string `json:"url,omitempty"`
}

// Request is one kind of a client's requests.
type Request struct {
	Target
	Usage
	// Object is the one that most of them were for, if there is one.
	Object string `json:"object,omitempty"`
}

// Workload owns Pods that run as a ServiceAccount.
type Workload struct {
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Pods      []string `json:"pods"`
}

// Resource is what all clients did with one verb and resource. A request counts when it ends.
type Resource struct {
	Target
	RequestsPerSecond float64 `json:"requestsPerSecond"`
	// ErrorsPerSecond are the requests that got 429 or 5xx.
	ErrorsPerSecond float64 `json:"errorsPerSecond"`
	// Seconds includes time in a queue. It is 0 for watches and other requests that stay open.
	Seconds        float64 `json:"seconds"`
	BytesPerSecond float64 `json:"bytesPerSecond"`
	// These are of lists. ReadPerReturned counts the objects read for each one returned, or all of them if none was.
	ObjectsReadPerSecond float64 `json:"objectsReadPerSecond,omitempty"`
	ReadPerReturned      float64 `json:"readPerReturned,omitempty"`
	FromEtcd             bool    `json:"fromEtcd,omitempty"`
	EventsPerSecond      float64 `json:"eventsPerSecond,omitempty"`
}

// Deprecated is an API that has been requested since an apiserver started.
type Deprecated struct {
	Group       string `json:"group"`
	Version     string `json:"version"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	// RemovedRelease is empty while no removal is planned.
	RemovedRelease string `json:"removedRelease"`
	// Callers are those that a sample caught.
	Callers []string `json:"callers"`
}
