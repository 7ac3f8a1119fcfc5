package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// How many chains or near misses, and how many names in a list, the default view shows.
const chainsShown, namespacesNamed, objectsNamed = 5, 10, 3

// Access prints the answer of whoami-can.
func Access(w io.Writer, answer access.Access, style Style) error {
	p := &page{Style: style}
	switch {
	case answer.Error != "":
		p.paragraph(plain, p.paint(yellow, "UNKNOWN")+"  ", 9, "the server would not say what "+userName(answer.Identity.User)+" may do")
		p.identity(answer.Identity)
	case answer.Question == nil:
		p.accessMatrix(answer)
	default:
		p.accessQuestion(answer)
	}
	return p.writeTo(w)
}

func (p *page) accessQuestion(answer access.Access) {
	p.verdict(answer)
	p.hints(answer.Hints)
	p.identity(answer.Identity)
	if answer.Reason != "" && (p.Wide || !strings.HasPrefix(answer.Reason, "RBAC: ")) {
		p.heading("The authorizer says")
		p.paragraph(plain, "  ", 2, answer.Reason)
	}
	if *answer.Allowed {
		p.grants(answer)
		p.dryRun(answer.DryRun)
	} else {
		p.nearMisses(answer)
	}
	p.caveats(answer.Header)
	p.suggestion(answer.Suggestion)
}

func (p *page) hints(hints []string) {
	for _, hint := range hints {
		p.paragraph(yellow, "hint: ", len("hint: "), hint)
	}
}

func (p *page) verdict(answer access.Access) {
	who, q := userName(answer.Identity.User), answer.Question
	word, color, sentence := "YES", green, fmt.Sprintf("%s may %s", who, q)
	switch {
	case !*answer.Allowed:
		word, color, sentence = "NO", red, fmt.Sprintf("%s may not %s", who, q)
		if answer.EvaluationError != "" {
			sentence += ", perhaps only because an authorizer failed: " + answer.EvaluationError
		} else if answer.AllNamespaces && len(answer.AllowedIn) > 0 {
			sentence += ", only in " + text.List(answer.AllowedIn, p.atMost(namespacesNamed))
		}
	case answer.DryRun != nil && answer.DryRun.Outcome == access.Refused:
		color, sentence = yellow, sentence+", but a dry run is refused: "+answer.DryRun.Summary
	}
	p.paragraph(plain, p.paint(color, word)+"  ", len(word)+2, sentence)
}

func userName(user access.User) string { return cmp.Or(user.Username, "this user") }

func (p *page) identity(id access.Identity) {
	field := func(name, value string) { p.field(fmt.Sprintf("%-7s", name), value) }
	p.blank()
	field("user", cmp.Or(id.Username, "unknown"))
	field("uid", id.UID)
	field("groups", strings.Join(id.Groups, ", "))
	for _, key := range slices.Sorted(maps.Keys(id.Extra)) {
		field("extra", key+": "+strings.Join(id.Extra[key], ", "))
	}
	if caller := id.ImpersonatedBy; caller != nil {
		field("caller", fmt.Sprintf("%s (groups %s), through --as", userName(*caller), cmp.Or(strings.Join(caller.Groups, ", "), "unknown")))
	}
	method := id.Method
	if id.Plugin != "" {
		method += " from the credential plugin " + id.Plugin
	}
	if !id.Expires.IsZero() {
		left := time.Duration(id.ExpiresInSeconds) * time.Second
		when := "expires in " + text.Span(left)
		if left < 0 {
			when = "expired " + text.Span(left) + " ago"
		}
		method += fmt.Sprintf(", %s (%s)", when, id.Expires.UTC().Format("2006-01-02 15:04 MST"))
	}
	if id.Expires.IsZero() && strings.HasSuffix(id.Method, "token") {
		method += ", which states no expiry"
	}
	field("method", method)
}

// links words each link of a chain after its subject.
func (p *page) links(grant access.Grant, q access.Question) []string {
	if grant.Source == access.BuiltIn {
		return []string{"built in: the server allows this group everything, bound or not"}
	}
	var links []string
	for _, ref := range []access.Ref{grant.Binding, grant.Role} {
		if ref.Name != "" {
			links = append(links, ref.String())
		}
	}
	for _, member := range grant.AggregatedFrom {
		links = append(links, "aggregates ClusterRole "+member)
	}
	if grant.Rule != nil {
		links = append(links, "rule: "+access.DescribeRule(*grant.Rule, q, p.Wide))
	}
	return links
}

func (p *page) chain(indent int, grant access.Grant, q access.Question) {
	margin := strings.Repeat(" ", indent)
	if grant.Subject.Name != "" {
		p.paragraph(plain, margin, indent, grant.Subject.String())
	}
	for _, link := range p.links(grant, q) {
		p.paragraph(plain, margin+"-> ", indent+3, link)
	}
}

func (p *page) more(margin string, hidden int) {
	if hidden > 0 {
		p.paragraph(dim, margin, len(margin), fmt.Sprintf("and %d more: -o wide shows all", hidden))
	}
}

func (p *page) grants(answer access.Access) {
	p.heading("Why")
	shown := min(len(answer.Grants), p.atMost(chainsShown))
	for i, grant := range answer.Grants[:shown] {
		if i > 0 {
			p.blank()
		}
		p.chain(2, grant, *answer.Question)
		if grant.Source == access.FromAuthorizer {
			p.paragraph(dim, "  ", 2, "(as the authorizer names it; other bindings may allow this too)")
		}
	}
	p.more("  ", len(answer.Grants)-shown)
	if shown == 0 {
		p.paragraph(plain, "  ", 2, "No RBAC binding that could be read allows this: "+
			"it comes from another authorizer, such as Node, a webhook or a cloud's IAM.")
	}
}

func (p *page) dryRun(result *access.DryRun) {
	if result == nil {
		return
	}
	title := "Dry run"
	if result.Sent != "" {
		title += " of " + result.Sent
	}
	p.heading(title)
	outcome := strings.ReplaceAll(string(result.Outcome), "-", " ")
	if result.Outcome == access.Refused && result.Stage != "" {
		outcome += " at " + result.Stage.Title()
	}
	p.paragraph(plain, "  ", 2, outcome+": "+result.Summary)
	if result.Message != "" {
		p.paragraph(dim, "  ", 2, "server: "+result.Message)
	}
	for _, warning := range result.Warnings {
		p.paragraph(yellow, "  ", 2, "warning: "+warning)
	}
	if result.Outcome == access.Refused {
		p.paragraph(plain, "  ", 2, "Your own object may fare differently: `kubectl reqpath diagnose -f FILE` tries it.")
	}
}

func (p *page) nearMisses(answer access.Access) {
	if len(answer.NearMisses) == 0 {
		p.heading("No near miss was found")
		return
	}
	p.heading("Near misses")
	rest := answer.NearMisses
	for shown := 0; len(rest) > 0 && shown < p.atMost(chainsShown); shown++ {
		miss := rest[0]
		p.paragraph(yellow, "  * ", 4, miss.Summary)
		p.chain(6, miss.Grant, *answer.Question)
		// One team's binding in fifty namespaces is one near miss.
		var alike []string
		rest = rest[1:]
		for !p.Wide && len(rest) > 0 && sameElsewhere(miss, rest[0]) {
			alike, rest = append(alike, rest[0].Binding.Namespace), rest[1:]
		}
		if len(alike) > 0 {
			p.paragraph(plain, "      ", 6, "and likewise in "+text.List(alike, namespacesNamed))
		}
	}
	p.more("  ", len(rest))
}

func sameElsewhere(a, b access.NearMiss) bool {
	return a.Miss == access.OtherNamespace && b.Miss == a.Miss && a.Subject == b.Subject && a.Role.Name == b.Role.Name &&
		a.Binding.Namespace != b.Binding.Namespace
}

// caveats prints the notes, and what could not be read, joined by reason.
func (p *page) caveats(header access.Header) {
	notes := slices.Clip(header.Notes)
	for _, line := range byReason(header.Unread, len(header.Unread), func(u access.Unread) (string, string) { return u.What, u.Why }) {
		notes = append(notes, "could not read "+line)
	}
	p.draw(notesSection("Notes", notes))
}

// suggestion comes last and at the margin, so that it can be cut out and applied.
func (p *page) suggestion(yaml string) {
	if yaml == "" {
		return
	}
	p.heading("This would allow it. Review it first: nothing was applied.")
	for line := range strings.SplitSeq(strings.TrimSuffix(yaml, "\n"), "\n") {
		p.verbatim(plain, "", line)
	}
}
