package rbac

import (
	"fmt"
	"path"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// mostListed keeps a hint to one line.
const mostListed = 3

// Resolved is how a typed question was understood.
type Resolved struct {
	Question Question
	// Hints point at what looks like a mistake; Notes at what may only surprise.
	Hints, Notes []string
}

// Resolve turns what was typed into the question that the server would ask. A doubtful question is still asked.
func (a *API) Resolve(typed Typed) Resolved {
	if strings.HasPrefix(typed.Target, "/") {
		return Resolved{Question: Question{Verb: typed.Verb, Target: Target{URL: typed.Target}}, Hints: urlVerbHints(typed.Verb)}
	}
	word, name, _ := strings.Cut(typed.Target, "/")
	q := Question{Verb: typed.Verb, Target: Target{Name: name, Subresource: typed.Subresource, Namespaced: true}}
	hints := verbHints(q.Verb)
	candidates := a.candidates(q.Verb, word)
	resource, found := catalog.Find(candidates, word)
	if !found {
		asked := catalog.ParseType(word)
		q.Resource, q.APIGroup = asked.Resource, asked.Group
		if q.Resource != rbacv1.ResourceAll {
			hints = append(hints, a.unknownResource(q))
		} else if word == rbacv1.ResourceAll {
			q.APIGroup = rbacv1.APIGroupAll
		}
		return Resolved{Question: q.In(typed.Namespace), Hints: hints}
	}

	q.Resource, q.APIGroup, q.Namespaced = resource.Resource, resource.Group, resource.Namespaced
	if q.bindsClusterRole() && !typed.NamespaceGiven {
		typed.Namespace = ""
	}
	q = q.scopedFor(typed.Namespace)

	resolved := Resolved{Question: q, Hints: append(hints, subresourceHints(q, resource)...), Notes: ambiguityNotes(word, resource, candidates)}
	if typed.NamespaceGiven && !q.Namespaced && q.Namespace == "" {
		resolved.Notes = append(resolved.Notes, q.GroupResource().String()+" are cluster-scoped, so the question was asked without a namespace")
	}
	if q.Name != "" && q.nameless() && len(resolved.Hints) == 0 {
		resolved.Notes = append(resolved.Notes, "a plain "+q.Verb+" request carries no name, so only a rule without resourceNames allows it")
	}
	return resolved
}

// candidates are the resources that a word may mean after this verb.
func (a *API) candidates(verb, word string) []catalog.Resource {
	if slices.Contains(impersonationVerbs, verb) {
		// These verbs have users, nodes and service accounts of their own, in another API group.
		return identities
	}
	if slices.Contains(specialVerbs, verb) {
		// A CRD may be called users or groups too; a verb such as impersonate tells which is meant.
		withVerb := slices.DeleteFunc(slices.Clone(a.Resources), func(r catalog.Resource) bool { return !slices.Contains(r.Verbs, verb) })
		if _, found := catalog.Find(withVerb, word); found {
			return withVerb
		}
	}
	return a.Resources
}

func ambiguityNotes(word string, chosen catalog.Resource, candidates []catalog.Resource) []string {
	var others []string
	for _, other := range candidates {
		if other.IsCalled(word) && other.GroupResource() != chosen.GroupResource() {
			others = append(others, other.GroupResource().String())
		}
	}
	// Whoever types "pods" does not mean pods.metrics.k8s.io.
	if len(others) == 0 || chosen.Group == "" {
		return nil
	}
	return []string{fmt.Sprintf("%q was read as %s; it can also mean %s", word, chosen.GroupResource(), text.List(others, mostListed))}
}

func subresourceHints(q Question, resource catalog.Resource) []string {
	subresources := subresourceNames(resource)
	switch last := path.Base(q.Name); {
	case q.Subresource == "" && slices.Contains(subresources, last):
		meant := command.New("%s %s --subresource %s", q.Verb, path.Join(q.Label(), path.Dir(q.Name)), last)
		return []string{fmt.Sprintf("%q was read as a name; did you mean: %s", q.Name, meant)}
	case !knownSubresource(resource, q.Subresource) && q.Subresource != rbacv1.ResourceAll:
		return []string{fmt.Sprintf("%s has no subresource %q%s", q.GroupResource(), q.Subresource, didYouMean(q.Subresource, subresources))}
	default:
		return nil
	}
}

func (a *API) unknownResource(q Question) string {
	if a.undiscovered(q.APIGroup) {
		return fmt.Sprintf("discovery could not confirm %q, so it was asked as typed, which takes the form PLURAL.GROUP", q.GroupResource())
	}
	return a.NotServed(q.GroupResource())
}

// What kubectl's commands and HTTP's methods are to the authorizer.
var verbsMeant = map[string]string{
	"apply": "patch", "edit": "patch", "label": "patch", "annotate": "patch", "replace": "update", "put": "update",
	"post": "create", "run": "create", "write": "create", "describe": "get", "read": "get", "view": "get", "remove": "delete",
	"exec": "create with --subresource exec", "attach": "create with --subresource attach",
	"port-forward": "create with --subresource portforward", "evict": "create with --subresource eviction",
	"logs": "get with --subresource log", "scale": "patch with --subresource scale",
}

func verbHints(verb string) []string {
	if verb == rbacv1.VerbAll || slices.Contains(Verbs(), verb) || isImpersonateOn(verb) {
		return nil
	}
	note := fmt.Sprintf("%q is not a verb that Kubernetes asks about", verb)
	if meant, ok := verbsMeant[strings.ToLower(verb)]; ok {
		return []string{note + "; did you mean " + meant + "?"}
	}
	return []string{note + didYouMean(verb, Verbs())}
}

func urlVerbHints(verb string) []string {
	if verb == rbacv1.VerbAll || slices.Contains(urlVerbs, verb) || isImpersonateOn(verb) {
		return nil
	}
	return []string{fmt.Sprintf("%q is not a verb for a URL, which takes HTTP methods in lower case, such as get or post", verb)}
}

func didYouMean(typed string, known []string) string {
	if at := text.Closest(typed, known); at >= 0 {
		return "; did you mean " + known[at] + "?"
	}
	return ""
}
