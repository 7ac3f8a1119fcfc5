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
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// How many chains or near misses, and how many names in a list, the default view shows.
const chainsShown, namespacesNamed, objectsNamed = 5, 10, 3

// Access prints the answer of whoami-can.
func Access(w io.Writer, answer access.Access, style Style) error {
	switch {
	case answer.Error != "":
		headline := "the server would not say what " + userName(answer.Identity.User) + " may do"
		return document{Status: diagnose.Unknown, Headline: headline, Blocks: []block{identitySection(answer.Identity)}}.write(w, style)
	case answer.Question == nil:
		return style.matrixDocument(answer).write(w, style)
	default:
		return style.questionDocument(answer).write(w, style)
	}
}

func (s Style) questionDocument(answer access.Access) document {
	d := s.verdict(answer)
	d.Blocks = []block{hints(answer.Hints), identitySection(answer.Identity)}
	if s.Wide || !strings.HasPrefix(answer.Reason, "RBAC: ") {
		d.Blocks = append(d.Blocks, titled("The authorizer says", paragraphs(answer.Reason)))
	}
	if *answer.Allowed {
		d.Blocks = append(d.Blocks, s.grants(answer), dryRunSection(answer.DryRun))
	} else {
		d.Blocks = append(d.Blocks, s.nearMisses(answer))
	}
	d.Blocks = append(d.Blocks, caveats(answer.Header), suggestion(answer.Suggestion))
	return d
}

func hints(all []string) block { return marked{"hint: ", all, diagnose.Warn} }

func (s Style) verdict(answer access.Access) document {
	who, q := userName(answer.Identity.User), answer.Question
	d := document{Verdict: "YES", Status: diagnose.OK, Headline: fmt.Sprintf("%s may %s", who, q)}
	switch {
	case !*answer.Allowed:
		d = document{Verdict: "NO", Status: diagnose.Fail, Headline: fmt.Sprintf("%s may not %s", who, q)}
		if answer.EvaluationError != "" {
			d.Headline += ", perhaps only because an authorizer failed: " + answer.EvaluationError
		} else if answer.AllNamespaces && len(answer.AllowedIn) > 0 {
			d.Headline += ", only in " + text.List(answer.AllowedIn, s.atMost(namespacesNamed))
		}
	case answer.DryRun != nil && answer.DryRun.Outcome == access.Refused:
		d.Status = diagnose.Warn
		d.Headline += ", but a dry run is refused: " + answer.DryRun.Summary
	}
	return d
}

func userName(user rbac.User) string { return cmp.Or(user.Username, "this user") }

func identitySection(id rbac.Identity) block {
	fields := table{Columns: []string{"Field", "Value"}, Obvious: true}
	field := func(name, value string) {
		if value != "" {
			fields.add(name, value)
		}
	}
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
	return titled("", fields)
}

// links words each link of a chain after its subject.
func (s Style) links(grant rbac.Grant, q rbac.Question) []string {
	if grant.Source == rbac.BuiltIn {
		return []string{"built in: the server allows this group everything, bound or not"}
	}
	var links []string
	for _, ref := range []rbac.Ref{grant.Binding, grant.Role} {
		if ref.Name != "" {
			links = append(links, ref.String())
		}
	}
	for _, member := range grant.AggregatedFrom {
		links = append(links, "aggregates ClusterRole "+member)
	}
	if grant.Rule != nil {
		links = append(links, "rule: "+rbac.DescribeRule(*grant.Rule, q, s.Wide))
	}
	return links
}

// chain leads from a subject through its binding and role to the rule.
func (s Style) chain(margin string, grant rbac.Grant, q rbac.Question) []block {
	blocks := []block{marked{Marker: margin + "-> ", Items: s.links(grant, q)}}
	if grant.Subject.Name == "" {
		return blocks
	}
	return slices.Insert(blocks, 0, block(marked{Marker: margin, Items: []string{grant.Subject.String()}}))
}

func (s Style) grants(answer access.Access) block {
	if len(answer.Grants) == 0 {
		return titled("Why", paragraphs("No RBAC binding that could be read allows this: "+
			"it comes from another authorizer, such as Node, a webhook or a cloud's IAM."))
	}
	shown, rest := firstOf(s, chainsShown, answer.Grants, "grant")
	var blocks []block
	for _, grant := range shown {
		blocks = append(blocks, s.chain("", grant, *answer.Question)...)
		if grant.Source == rbac.FromAuthorizer {
			blocks = append(blocks, note{Text: "(as the authorizer names it; other bindings may allow this too)"})
		}
	}
	return titled("Why", append(blocks, rest)...)
}

func dryRunSection(result *access.DryRun) block {
	if result == nil {
		return nil
	}
	title, outcome := "Dry run", strings.ReplaceAll(string(result.Outcome), "-", " ")
	if result.Sent != "" {
		title += " of " + result.Sent
	}
	var advice string
	if result.Outcome == access.Refused {
		advice = "Your own object may fare differently: `kubectl reqpath diagnose -f FILE` tries it."
		if result.Stage != "" {
			outcome += " at " + result.Stage.Title()
		}
	}
	return titled(title, paragraphs(outcome+": "+result.Summary), note{Label: "server", Text: result.Message},
		marked{"warning: ", result.Warnings, diagnose.Warn}, paragraphs(advice))
}

func (s Style) nearMisses(answer access.Access) block {
	if len(answer.NearMisses) == 0 {
		return obvious("Near misses", paragraphs("No near miss was found"))
	}
	// One team's binding in fifty namespaces is one near miss.
	var groups [][]rbac.NearMiss
	for _, miss := range answer.NearMisses {
		if last := len(groups) - 1; last >= 0 && !s.Wide && sameElsewhere(groups[last][0], miss) {
			groups[last] = append(groups[last], miss)
		} else {
			groups = append(groups, []rbac.NearMiss{miss})
		}
	}
	shown, rest := firstOf(s, chainsShown, groups, "binding")
	const margin = indent + indent
	var blocks []block
	for _, group := range shown {
		blocks = append(blocks, marked{"* ", []string{group[0].Summary}, diagnose.Warn})
		blocks = append(blocks, s.chain(margin, group[0].Grant, *answer.Question)...)
		if alike := each(group[1:], func(miss rbac.NearMiss) string { return miss.Binding.Namespace }); len(alike) > 0 {
			blocks = append(blocks, marked{Marker: margin, Items: []string{"and the same in " + text.List(alike, namespacesNamed)}})
		}
	}
	return titled("Near misses", append(blocks, rest)...)
}

func sameElsewhere(a, b rbac.NearMiss) bool {
	return a.Miss == rbac.OtherNamespace && b.Miss == a.Miss && a.Subject == b.Subject && a.Role.Name == b.Role.Name &&
		a.Binding.Namespace != b.Binding.Namespace
}

// caveats are the notes, and what could not be read, joined by reason.
func caveats(header access.Header) block {
	notes := slices.Clip(header.Notes)
	for _, line := range groupByReason(header.Unread, len(header.Unread), func(u access.Unread) (string, string) { return u.What, u.Why }) {
		notes = append(notes, "could not read "+line)
	}
	return notesSection("Notes", notes)
}

// suggestion comes last and at the margin, so that it can be cut out and applied.
func suggestion(yaml string) block {
	if yaml == "" {
		return nil
	}
	lines := strings.Split(strings.TrimSuffix(yaml, "\n"), "\n")
	return obvious("Suggestion", paragraphs("This would allow it. Review it first: nothing was applied."), commands{Lines: lines})
}
