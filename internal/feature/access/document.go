// Package access has the answers of whoami-can and who-can. Package inquiry brings them from the cluster, and package rbac explains them.
package access

import (
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Header begins both documents.
type Header struct {
	APIVersion string        `json:"apiVersion"`
	Kind       string        `json:"kind"`
	Identity   rbac.Identity `json:"identity"`
	// Namespace is where the user asked; it is empty with AllNamespaces.
	Namespace     string `json:"namespace,omitempty"`
	AllNamespaces bool   `json:"allNamespaces,omitempty"`
	// Unread lists what could not be read, and so what the answer may lack.
	Unread []Unread `json:"unread"`
	// Hints point at what looks like a mistake in the question.
	Hints []string `json:"hints"`
	Notes []string `json:"notes"`
}

// Unread is a list or a review that failed.
type Unread struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// Access is the answer of whoami-can: a verdict on a question, or else the matrix.
type Access struct {
	Header
	// Error says why there is neither a verdict nor a matrix.
	Error    string         `json:"error,omitempty"`
	Question *rbac.Question `json:"question,omitempty"`
	// Allowed is the authorizer's answer. It is absent without a question.
	Allowed *bool `json:"allowed,omitempty"`
	// Reason and EvaluationError are the authorizer's own words.
	Reason          string          `json:"reason,omitempty"`
	EvaluationError string          `json:"evaluationError,omitempty"`
	Grants          []rbac.Grant    `json:"grants"`
	NearMisses      []rbac.NearMiss `json:"nearMisses"`
	// AllowedIn lists the other namespaces that were found to allow a refused question.
	AllowedIn []string `json:"allowedIn,omitempty"`
	// Suggestion is the YAML of the smallest role and binding that would allow a refused question.
	Suggestion string  `json:"suggestion,omitempty"`
	DryRun     *DryRun `json:"dryRun,omitempty"`

	Matrix []rbac.Row `json:"matrix"`
	// Unrestricted is true when the user is allowed every verb on everything, everywhere.
	Unrestricted bool         `json:"unrestricted,omitempty"`
	Powers       []rbac.Power `json:"powers"`
	Differences  []Difference `json:"differences"`
	// NamespacesCompared counts those examined for Differences.
	NamespacesCompared int `json:"namespacesCompared,omitempty"`
}

// NewAccess returns an answer whose lists are all empty.
func NewAccess(header Header) Access {
	return Access{
		Header: header.of("Access"), Grants: []rbac.Grant{}, NearMisses: []rbac.NearMiss{},
		Matrix: []rbac.Row{}, Powers: []rbac.Power{}, Differences: []Difference{},
	}
}

// Subjects is the answer of who-can.
type Subjects struct {
	Header
	Question rbac.Question `json:"question"`
	rbac.Holders
}

// NewSubjects returns the answer of who-can.
func NewSubjects(header Header, q rbac.Question, holders rbac.Holders) Subjects {
	return Subjects{Header: header.of("Subjects"), Question: q, Holders: holders}
}

func (h Header) of(kind string) Header {
	h.APIVersion, h.Kind = evidence.APIVersion, kind
	h.Unread, h.Hints, h.Notes = append([]Unread{}, h.Unread...), append([]string{}, h.Hints...), append([]string{}, h.Notes...)
	return h
}
