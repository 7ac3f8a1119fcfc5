package render

import (
	"io"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Subjects prints the answer of who-can.
func Subjects(w io.Writer, answer access.Subjects, style Style) error {
	q := answer.Question
	return document{Headline: subjectsHeadline(answer), Blocks: []block{
		hints(answer.Hints), identitySection(answer.Identity),
		obvious("Allowed", style.subjects(answer.Subjects, q)...),
		titled("Allowed only for objects that the rule names", style.subjects(answer.NamedOnly, q)...),
		titled("Perhaps allowed: bound to a role that could not be read", style.subjects(answer.Undecided, q)...),
		caveats(answer.Header),
	}}.write(w, style)
}

func subjectsHeadline(answer access.Subjects) string {
	kinds := map[string]int{}
	for _, subject := range answer.Subjects {
		kinds[subject.Kind]++
	}
	action := answer.Question.String()
	if answer.AllNamespaces && answer.Question.Namespaced {
		action = answer.Question.Action() + " in some or all namespaces"
	}
	var counts []string
	for _, kind := range [][2]string{{rbacv1.UserKind, "user"}, {rbacv1.GroupKind, "group"}, {rbacv1.ServiceAccountKind, "service account"}} {
		if kinds[kind[0]] > 0 {
			counts = append(counts, text.Count(kinds[kind[0]], kind[1]))
		}
	}
	headline := strings.Join(counts, ", ") + " may " + action
	if len(answer.Unread) > 0 {
		return "INCOMPLETE: at least " + headline
	}
	return headline
}

func (s Style) subjects(subjects []rbac.Subject, q rbac.Question) (blocks []block) {
	for _, subject := range subjects {
		shown, rest := firstOf(s, chainsShown, subject.Grants, "grant")
		chains := each(shown, func(grant rbac.Grant) string { return strings.Join(s.links(grant, q), " -> ") })
		blocks = append(blocks, paragraphs(subject.String()), marked{Marker: indent + "- ", Items: text.Distinct(append(chains, rest.Text))})
	}
	return blocks
}
