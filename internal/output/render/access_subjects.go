package render

import (
	"io"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Subjects prints the answer of who-can.
func Subjects(w io.Writer, answer access.Subjects, style Style) error {
	p := &page{Style: style}
	p.paragraph(bold, "", 0, subjectsHeadline(answer))
	p.hints(answer.Hints)
	p.identity(answer.Identity)
	p.blank()
	p.subjects(answer.Subjects, answer.Question)
	if len(answer.NamedOnly) > 0 {
		p.heading("Allowed only for objects that the rule names")
		p.subjects(answer.NamedOnly, answer.Question)
	}
	if len(answer.Undecided) > 0 {
		p.heading("Perhaps allowed: bound to a role that could not be read")
		p.subjects(answer.Undecided, answer.Question)
	}
	p.caveats(answer.Header)
	return p.writeTo(w)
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

func (p *page) subjects(subjects []access.Subject, q access.Question) {
	for _, subject := range subjects {
		p.verbatim(bold, "", subject.String())
		shown := min(len(subject.Grants), p.atMost(chainsShown))
		for _, grant := range subject.Grants[:shown] {
			p.joinedLinks(p.links(grant, q))
		}
		p.more("  ", len(subject.Grants)-shown)
	}
}

// joinedLinks puts as many links on a line as fit.
func (p *page) joinedLinks(links []string) {
	const arrow, hang = " -> ", 7
	lead, line := "  ", links[0]
	for _, link := range links[1:] {
		if len(lead)+len(line)+len(arrow)+len(link) <= p.Width {
			line += arrow + link
			continue
		}
		p.paragraph(plain, lead, hang, line)
		lead, line = strings.Repeat(" ", hang-len(arrow))+arrow, link
	}
	p.paragraph(plain, lead, hang, line)
}
