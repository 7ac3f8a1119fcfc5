package evidence

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// Namespace is the examined namespace, or one that a webhook should stay out of.
type Namespace struct {
	Name   string     `json:"name"`
	Labels labels.Set `json:"labels,omitempty"`
	// Deleted is when its deletion began.
	Deleted time.Time `json:"deleted,omitzero"`
}

// APIService is an API that another server provides behind the apiserver.
type APIService struct {
	Name        string      `json:"name"`
	Service     ServicePort `json:"service"`
	Unavailable bool        `json:"unavailable,omitempty"`
	Reason      string      `json:"reason,omitempty"`
	Message     string      `json:"message,omitempty"`
	Since       time.Time   `json:"since,omitzero"`
}

// FlowSchema gives names to the UID in an answer's flow-control header.
type FlowSchema struct {
	UID           string `json:"uid"`
	Name          string `json:"name"`
	PriorityLevel string `json:"priorityLevel"`
}

// FailedCreate is a controller's event about an object that it could not create.
type FailedCreate struct {
	Kind    string    `json:"kind"`
	Name    string    `json:"name"`
	Message string    `json:"message"`
	Count   int       `json:"count"`
	Last    time.Time `json:"last"`
}

// NodeLeases is one page of the kubelets' heartbeats.
type NodeLeases struct {
	Count int `json:"count"`
	// Renewed is the latest among them.
	Renewed time.Time `json:"renewed,omitzero"`
}
