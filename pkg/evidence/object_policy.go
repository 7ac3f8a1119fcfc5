package evidence

import registration "k8s.io/api/admissionregistration/v1"

// Policy is a CEL admission policy under one of its bindings.
type Policy struct {
	Phase Phase  `json:"phase"`
	Name  string `json:"name"`
	// Binding is empty for a policy that has none, and so does nothing.
	Binding string `json:"binding,omitempty"`
	// Constraints are the policy's criteria, and BoundTo the binding's.
	Constraints *registration.MatchResources    `json:"constraints,omitempty"`
	BoundTo     *registration.MatchResources    `json:"boundTo,omitempty"`
	Conditions  []registration.MatchCondition   `json:"conditions,omitempty"`
	FailOpen    bool                            `json:"failOpen,omitempty"`
	Actions     []registration.ValidationAction `json:"actions,omitempty"`
	// ReadsUser is true when an expression asks who makes the request.
	ReadsUser bool `json:"readsUser,omitempty"`
}
