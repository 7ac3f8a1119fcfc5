package access

import (
	"fmt"
	"path"
	"regexp"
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
	hints, found := verbHints(q.Verb), a.find(word)
	if slices.Contains(impersonationVerbs, q.Verb) {
		// These verbs have users, nodes and service accounts of their own, in another API group.
		found = (&API{resources: identities}).find(word)
	}
	if len(found) == 0 {
		resource, group, dotted := strings.Cut(word, ".")
		q.Resource, q.APIGroup = resource, withoutVersion(group)
		if resource != rbacv1.ResourceAll {
			hints = append(hints, a.unknownResource(q))
		} else if !dotted {
			q.APIGroup = rbacv1.APIGroupAll
		}
		return Resolved{Question: q.In(typed.Namespace), Hints: hints}
	}

	// A CRD may be called users or groups too; a verb such as impersonate tells which is meant.
	at := slices.IndexFunc(found, func(r catalog.Resource) bool { return slices.Contains(r.Verbs, q.Verb) })
	if at > 0 && slices.Contains(specialVerbs, q.Verb) {
		found = found[at : at+1]
	}
	q.Resource, q.APIGroup, q.Namespaced = found[0].Resource, found[0].Group, found[0].Namespaced
	if q.bindsClusterRole() && !typed.NamespaceGiven {
		typed.Namespace = ""
	}
	q = q.scopedFor(typed.Namespace)

	resolved := Resolved{Question: q, Hints: append(hints, subresourceHints(q, found[0])...), Notes: ambiguityNotes(word, found)}
	if typed.NamespaceGiven && !q.Namespaced && q.Namespace == "" {
		resolved.Notes = append(resolved.Notes, q.GroupResource().String()+" are cluster-scoped, so the question was asked without a namespace")
	}
	if q.Name != "" && q.nameless() && len(resolved.Hints) == 0 {
		resolved.Notes = append(resolved.Notes, "a plain "+q.Verb+" request carries no name, so only a rule without resourceNames allows it")
	}
	return resolved
}

var leadingVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)`)

func withoutVersion(group string) string { return leadingVersion.ReplaceAllString(group, "") }

func ambiguityNotes(word string, found []catalog.Resource) []string {
	// Whoever types "pods" does not mean pods.metrics.k8s.io.
	if len(found) == 1 || found[0].Group == "" {
		return nil
	}
	var others []string
	for _, other := range found[1:] {
		others = append(others, other.GroupResource().String())
	}
	return []string{fmt.Sprintf("%q was read as %s; it can also mean %s", word, found[0].GroupResource(), text.List(others, mostListed))}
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
	asked := q.GroupResource().String()
	if a.undiscovered(q.APIGroup) {
		return fmt.Sprintf("discovery could not confirm %q, so it was asked as typed, which takes the form PLURAL.GROUP", asked)
	}
	note := fmt.Sprintf("the server has no resource %q", asked)
	var words, meanings []string
	for _, resource := range a.resources {
		for _, word := range allNames(resource) {
			words, meanings = append(words, word), append(meanings, resource.GroupResource().String())
		}
	}
	if at := closest(q.Resource, words); at >= 0 {
		return note + "; did you mean " + meanings[at] + "?"
	}
	if q.Resource == "logs" || q.Resource == "log" {
		return note + "; did you mean pods --subresource log?"
	}
	if stale := a.StaleGroups(); len(stale) > 0 {
		return note + ", unless it is in " + text.List(stale, mostListed) + ", whose discovery is failing"
	}
	return note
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
	if at := closest(typed, known); at >= 0 {
		return "; did you mean " + known[at] + "?"
	}
	return ""
}

// closest finds the first of the likeliest words that typed is a slip for, or -1.
func closest(typed string, words []string) int {
	// More edits than these make another word, not a slip.
	const lettersPerEdit, mostEdits = 3, 3
	best, least := -1, min(max(len(typed)/lettersPerEdit, 1), mostEdits)+1
	typed = strings.ToLower(typed)
	for i, word := range words {
		if gap := len(word) - len(typed); word == "" || max(gap, -gap) >= least {
			continue
		}
		if edits := editDistance(typed, strings.ToLower(word)); edits < least {
			best, least = i, edits
		}
	}
	return best
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				rows[i][j] = 1 + min(rows[i-2][j-2], rows[i-1][j], rows[i][j-1])
			default:
				rows[i][j] = 1 + min(rows[i-1][j-1], rows[i-1][j], rows[i][j-1])
			}
		}
	}
	return rows[len(a)][len(b)]
}
