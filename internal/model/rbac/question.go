// Package rbac reasons about RBAC: which rules allow a request, which nearly
// do, and what would. It is pure, and serves whoami-can, who-can and diagnose.
package rbac

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Target is what a verb acts on: a resource, or else a URL.
type Target struct {
	APIGroup    string `json:"apiGroup,omitempty"`
	Resource    string `json:"resource,omitempty"`
	Subresource string `json:"subresource,omitempty"`
	Name        string `json:"name,omitempty"`
	URL         string `json:"url,omitempty"`
	Namespaced  bool   `json:"namespaced"`
}

// GroupResource is the target without its subresource and name.
func (t Target) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: t.APIGroup, Resource: t.Resource}
}

// ruleResource is the resource as a rule names it: "pods" or "pods/exec".
func (t Target) ruleResource() string { return withSubresource(t.Resource, t.Subresource) }

// Label is the target without an object name: "deployments.apps/scale" or "/metrics".
func (t Target) Label() string {
	return cmp.Or(t.URL, withSubresource(t.GroupResource().String(), t.Subresource))
}

func withSubresource(resource, subresource string) string {
	if subresource == "" {
		return resource
	}
	return resource + "/" + subresource
}

// Question is one request as the authorizer sees it.
type Question struct {
	Verb string `json:"verb"`
	Target
	// Namespace is empty at cluster scope, which for a namespaced resource means all namespaces.
	Namespace string `json:"namespace,omitempty"`
}

// Action words the question without its namespace: `get secrets "db"`.
func (q Question) Action() string {
	label := q.Label()
	if label == "*.*" {
		label = "*"
	}
	if q.Name != "" {
		return fmt.Sprintf("%s %s %q", q.Verb, label, q.Name)
	}
	return q.Verb + " " + label
}

func (q Question) String() string {
	switch {
	case q.Namespace != "" && !q.ownNamespace():
		return q.Action() + " in " + q.Namespace
	case q.Namespaced:
		return q.Action() + " in all namespaces"
	default:
		return q.Action()
	}
}

// In returns the question asked in another namespace.
func (q Question) In(namespace string) Question {
	q.Namespace = namespace
	return q
}

// ownNamespace reports a request for one Namespace object, which the server authorizes inside that namespace.
func (q Question) ownNamespace() bool {
	return q.APIGroup == "" && q.Resource == "namespaces" && q.Name != "" &&
		(q.Verb == "get" || q.Verb == "update" || q.Verb == "patch" || q.Verb == "delete")
}

// bindsClusterRole reports the one other cluster-scoped request that is
// authorized in a namespace: that of the RoleBinding being written.
func (q Question) bindsClusterRole() bool {
	return q.Verb == "bind" && q.APIGroup == rbacv1.GroupName && q.Resource == "clusterroles"
}

// scopedFor places the question as the server would for somebody who works in namespace.
func (q Question) scopedFor(namespace string) Question {
	switch {
	case q.ownNamespace():
		return q.In(q.Name)
	case q.Namespaced || q.bindsClusterRole():
		return q.In(namespace)
	default:
		return q.In("")
	}
}

// nameless reports a request whose URL holds no name, so that resourceNames never match it.
func (q Question) nameless() bool {
	return q.Subresource == "" && (q.Verb == "create" || q.Verb == "deletecollection")
}

// Typed is a question as the command line gives it.
type Typed struct {
	Verb, Target, Subresource string
	// Namespace is empty for all namespaces; NamespaceGiven is true for -n.
	Namespace      string
	NamespaceGiven bool
}

// Validate refuses what cannot be a question on any cluster.
func (t Typed) Validate() error {
	resource, name, named := strings.Cut(t.Target, "/")
	switch {
	case strings.TrimSpace(t.Verb) == "" || strings.TrimSpace(t.Target) == "":
		return errors.New("the verb and the resource must not be empty")
	case strings.Contains(t.Verb, ",") || strings.Contains(resource, ","):
		return errors.New("ask about one verb and one resource at a time")
	case resource == "" && t.Subresource != "":
		return errors.New("--subresource cannot be used with a URL")
	case strings.HasPrefix(resource, "."):
		return fmt.Errorf("%q names no resource: write RESOURCE.GROUP", t.Target)
	case resource != "" && named && name == "":
		return fmt.Errorf("%q has no name after the slash", t.Target)
	default:
		return nil
	}
}
