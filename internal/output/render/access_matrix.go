package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// One heading for each of catalog.Verbs.
var verbHeadings = []string{"GET", "LIST", "WATCH", "CREATE", "UPDATE", "PATCH", "DELETE", "DELCOL"}

var reachCells = map[access.Reach]string{access.ClusterWide: "all", access.InNamespace: "ns", access.Nowhere: "-", access.Unknown: "?"}

var reachTints = map[access.Reach]tint{access.ClusterWide: green, access.InNamespace: green, access.Nowhere: dim, access.Unknown: yellow}

func (p *page) accessMatrix(answer access.Access) {
	p.paragraph(bold, "", 0, matrixHeadline(answer))
	p.identity(answer.Identity)
	if !answer.Unrestricted {
		p.powers(answer.Powers, answer.Namespace)
	}
	hidden := p.grid(answer.Matrix, answer.Namespace)
	p.urls(answer.Matrix)
	for _, difference := range answer.Differences {
		p.heading(fmt.Sprintf("Different in %s", text.List(difference.Namespaces, p.atMost(namespacesNamed))))
		p.powers(difference.Powers, "the namespace")
		hidden += p.grid(difference.Matrix, "the namespace")
	}
	p.blank()
	legend := fmt.Sprintf("all: cluster-wide; ns: in %s only; -: no; ?: no answer; blank: no such verb; "+
		"DELCOL: deletecollection; [NAME]: that object only", cmp.Or(answer.Namespace, "the namespace"))
	p.paragraph(dim, "", 0, legend)
	if hidden > 0 {
		more := "-o wide also shows " + text.Count(hidden, "row") + " for resources that rules name but the server does not have"
		answer.Notes = append(slices.Clip(answer.Notes), more)
	}
	p.caveats(answer.Header)
}

func matrixHeadline(answer access.Access) string {
	who := userName(answer.Identity.User)
	if answer.Unrestricted {
		return who + " may do everything, in every namespace"
	}
	// Everybody may create reviews of themselves.
	reads, writes := map[string]bool{}, map[string]bool{}
	for _, row := range answer.Matrix {
		for verb, reach := range row.Verbs {
			switch at := slices.Index(catalog.Verbs, verb); {
			case !reach.Allowed() || at < 0 || row.URL != "" || row.Unserved || strings.HasPrefix(row.Resource, "selfsubject"):
			case at <= slices.Index(catalog.Verbs, "watch"):
				reads[row.GroupResource().String()] = true
			default:
				writes[row.GroupResource().String()] = true
			}
		}
	}
	summary := fmt.Sprintf("%s may read %s and write %d", who, text.Count(len(reads), "resource"), len(writes))
	if slices.ContainsFunc(answer.Matrix, func(row access.Row) bool {
		return slices.Contains(slices.Collect(maps.Values(row.Verbs)), access.Unknown)
	}) {
		summary = "as far as is known, " + summary
	}
	if !answer.AllNamespaces {
		return summary + " in " + answer.Namespace
	}
	differing := 0
	for _, difference := range answer.Differences {
		differing += len(difference.Namespaces)
	}
	examined := text.Count(answer.NamespacesCompared, "namespace")
	return fmt.Sprintf("%s cluster-wide; access differs in %d of %s examined", summary, differing, examined)
}

func reachWords(reach access.Reach, namespace string) string {
	if reach == access.ClusterWide {
		return "cluster-wide"
	}
	return "in " + namespace
}

func (p *page) powers(powers []access.Power, namespace string) {
	if len(powers) > 0 {
		p.heading("Powers that amount to admin")
	}
	for _, power := range powers {
		what := strings.Join(power.Verbs, ", ") + " " + power.Resource
		if len(power.Names) > 0 {
			what += " [" + text.List(power.Names, p.atMost(objectsNamed)) + "]"
		}
		p.paragraph(yellow, "  ! ", 4, fmt.Sprintf("%s %s: %s", what, reachWords(power.Reach, namespace), power.Why))
	}
}

// grid prints the resources of a matrix, and counts the rows that it left out.
// It aligns by hand, since one name too long for its column must not widen it for all.
func (p *page) grid(matrix []access.Row, namespace string) (hidden int) {
	var rows []access.Row
	for _, row := range matrix {
		if row.Unserved && !p.Wide {
			hidden++
		} else if row.URL == "" {
			rows = append(rows, row)
		}
	}
	headings := strings.Join(verbHeadings, " ")
	labels, width := p.rowLabels(rows, p.atMost(max(p.Width, 80)-len(headings)-1))
	title := ""
	for i, row := range rows {
		cells := p.verbCells(row)
		if cells == "" {
			continue
		}
		if scope := scopeTitle(row); scope != title {
			title = scope
			p.blank()
			p.line("", bold, fmt.Sprintf("%-*s %s", width, title, headings))
		}
		label := labels[i]
		if twwidth.Width(label) > width {
			p.line("", plain, label)
			label = ""
		}
		p.line(label+strings.Repeat(" ", width-twwidth.Width(label)+1), plain, cells)
	}
	p.otherVerbs(rows, labels, namespace)
	return hidden
}

func scopeTitle(row access.Row) string {
	if row.Namespaced {
		return "NAMESPACED"
	}
	return "CLUSTER-SCOPED"
}

// rowLabels names each row, and leaves out an API group for which there is no room if no other could be meant.
func (p *page) rowLabels(rows []access.Row, room int) (labels []string, width int) {
	width = len(scopeTitle(access.Row{}))
	for _, row := range rows {
		label := rowLabel(row)
		if twwidth.Width(label) > room && row.Unique {
			row.APIGroup = ""
			label = rowLabel(row)
		}
		if size := twwidth.Width(label); size <= room {
			width = max(width, size)
		}
		labels = append(labels, label)
	}
	return labels, width
}

func rowLabel(row access.Row) string {
	label := row.Label()
	if row.Name != "" {
		label += " [" + row.Name + "]"
	}
	if row.Unserved {
		label += " (not served)"
	}
	return text.Inert(label)
}

// verbCells is empty for a row that has nothing to say about the ordinary verbs.
func (p *page) verbCells(row access.Row) string {
	var line strings.Builder
	worthIt := false
	for i, verb := range catalog.Verbs {
		reach := row.Verbs[verb]
		worthIt = worthIt || reach != "" && (p.Wide || reach != access.Nowhere)
		entry := reachCells[reach]
		line.WriteString(p.paint(reachTints[reach], entry) + strings.Repeat(" ", len(verbHeadings[i])+1-len(entry)))
	}
	if !worthIt {
		return ""
	}
	return line.String()
}

func (p *page) otherVerbs(rows []access.Row, labels []string, namespace string) {
	var lines bullets
	for i, row := range rows {
		for _, reach := range []access.Reach{access.ClusterWide, access.InNamespace} {
			verbs := slices.DeleteFunc(verbsAt(row, reach), func(verb string) bool { return slices.Contains(catalog.Verbs, verb) })
			if len(verbs) > 0 {
				lines = append(lines, fmt.Sprintf("%s: %s %s", labels[i], strings.Join(verbs, ", "), reachWords(reach, namespace)))
			}
		}
	}
	p.draw(titled("OTHER VERBS", lines))
}

func verbsAt(row access.Row, reach access.Reach) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(row.Verbs)), func(verb string) bool { return row.Verbs[verb] != reach })
}

// urls prints non-resource URLs, joined by the verbs that they allow.
func (p *page) urls(matrix []access.Row) {
	byVerbs := map[string][]string{}
	for _, row := range matrix {
		if row.URL == "" {
			continue
		}
		verbs := strings.Join(verbsAt(row, access.ClusterWide), ", ")
		if row.Empty() {
			verbs = "no"
		}
		verbs = cmp.Or(verbs, "no answer")
		byVerbs[verbs] = append(byVerbs[verbs], row.URL)
	}
	if len(byVerbs) > 0 {
		p.heading("URLS")
	}
	for _, verbs := range slices.Sorted(maps.Keys(byVerbs)) {
		p.paragraph(plain, "", 2, verbs+": "+strings.Join(byVerbs[verbs], " "))
	}
}
