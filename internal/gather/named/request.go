package named

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Request is one request to follow, by reads and dry runs, in the examined namespace.
type Request struct {
	Verb evidence.Verb
	// Type is a resource as kubectl takes it, such as "deploy". Name is empty for a list, and only then.
	Type, Name string
	// MoreNodes are drained after the one in Name. Selector picks the Nodes by their labels instead.
	MoreNodes []string
	Selector  string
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
	for _, name := range append([]string{r.Name}, r.MoreNodes...) {
		if len(content.IsPathSegmentName(name)) > 0 {
			return fmt.Errorf("no object can be called %q", name)
		}
	}
	if _, err := labels.Parse(r.Selector); err != nil {
		return fmt.Errorf("the selector: %w", err)
	}
	lists := r.Verb == evidence.VerbList
	switch {
	case forms[r.Verb].follow == nil:
		return fmt.Errorf("%q is no request that can be followed", r.Verb)
	case r.Type == "":
		return errors.New("the request names no type")
	case lists && r.Name != "":
		return errors.New("a list takes no name: get reads one object")
	case r.Verb != evidence.VerbDrain && (r.Selector != "" || len(r.MoreNodes) > 0):
		return errors.New("only a drain takes a selector, or several names")
	case r.Selector != "" && r.Name != "":
		return errors.New("a drain takes names or a selector, not both")
	case !lists && r.Name == "" && r.Selector == "":
		return fmt.Errorf("name one object: %s/NAME", r.Type)
	case r.AllNamespaces && !lists:
		return errors.New("only a list can cover all namespaces")
	case r.Replicas != nil && (r.Verb != evidence.VerbScale || *r.Replicas < 0):
		return errors.New("only scale takes replicas, and not below zero")
	default:
		return nil
	}
}
