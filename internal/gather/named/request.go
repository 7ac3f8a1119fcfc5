package named

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Request is one request to follow, by reads and dry runs, in the examined namespace.
type Request struct {
	Verb evidence.Verb
	// Type is a resource as kubectl takes it, such as "deploy". Name is empty for a list, and only then.
	Type, Name string
	// AllNamespaces widens a list.
	AllNamespaces bool
	// Replicas is what to scale to. It defaults to one more than now.
	Replicas *int64
}

// Validate reports a request that could not be followed on any cluster. A nil one is valid.
func (r *Request) Validate() error {
	if r == nil {
		return nil
	}
	lists := r.Verb == evidence.VerbList
	switch {
	case forms[r.Verb].follow == nil:
		return fmt.Errorf("%q is no request that can be followed", r.Verb)
	case r.Type == "":
		return errors.New("the request names no type")
	case lists && r.Name != "":
		return errors.New("a list takes no name: get reads one object")
	case !lists && r.Name == "":
		return fmt.Errorf("name one object: %s/NAME", r.Type)
	case len(content.IsPathSegmentName(r.Name)) > 0:
		return fmt.Errorf("no object can be called %q", r.Name)
	case r.AllNamespaces && !lists:
		return errors.New("only a list can cover all namespaces")
	case r.Replicas != nil && (r.Verb != evidence.VerbScale || *r.Replicas < 0):
		return errors.New("only scale takes replicas, and not below zero")
	default:
		return nil
	}
}
