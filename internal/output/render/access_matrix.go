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
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// One heading for each of catalog.Verbs.
var verbHeadings = []string{"GET", "LIST", "WATCH", "CREATE", "UPDATE", "PATCH", "DELETE", "DELCOL"}

var reachCells = map[rbac.Reach]string{rbac.ClusterWide: "all", rbac.InNamespace: "ns", rbac.Nowhere: "-", rbac.Unknown: "?"}

var reachTints = map[rbac.Reach]tint{rbac.ClusterWide: green, rbac.InNamespace: green, rbac.Nowhere: dim, rbac.Unknown: yellow}

func (s Style) matrixDocument(answer access.Access) document {
	blocks, hidden := []block{identitySection(answer.Identity)}, 0
	addMatrix := func(matrix []rbac.Row, namespace string) {
		resources := slices.DeleteFunc(slices.Clone(matrix), func(row rbac.Row) bool { return row.URL != "" })
		shown := slices.DeleteFunc(resources, func(row rbac.Row) bool { return row.Unserved && !s.Wide })
		hidden += len(resources) - len(shown)
		blocks = append(blocks, grid(shown), otherVerbs(shown, namespace))
	}
	if !answer.Unrestricted {
		blocks = append(blocks, s.powers(answer.Powers, answer.Namespace))
	}
	addMatrix(answer.Matrix, answer.Namespace)
	blocks = append(blocks, urls(answer.Matrix))
	for _, difference := range answer.Differences {
		title := "Different in " + text.List(difference.Namespaces, s.atMost(namespacesNamed))
		blocks = append(blocks, obvious(title, paragraphs(title)), s.powers(difference.Powers, "the namespace"))
		addMatrix(difference.Matrix, "the namespace")
	}
	legend := fmt.Sprintf("all: cluster-wide; ns: in %s only; -: no; ?: no answer; blank: no such verb; "+
		"DELCOL: deletecollection; [NAME]: that object only", cmp.Or(answer.Namespace, "the namespace"))
	if hidden > 0 {
		more := "-o wide also shows " + text.Count(hidden, "row") + " for resources that rules name but the server does not have"
		answer.Notes = append(slices.Clip(answer.Notes), more)
	}
	return document{Headline: matrixHeadline(answer), Blocks: append(blocks, obvious("Legend", note{Text: legend}), caveats(answer.Header))}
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
	if slices.ContainsFunc(answer.Matrix, func(row rbac.Row) bool {
		return slices.Contains(slices.Collect(maps.Values(row.Verbs)), rbac.Unknown)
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

func reachWords(reach rbac.Reach, namespace string) string {
	if reach == rbac.ClusterWide {
		return "cluster-wide"
	}
	return "in " + namespace
}

func (s Style) powers(powers []rbac.Power, namespace string) block {
	lines := each(powers, func(power rbac.Power) string {
		what := strings.Join(power.Verbs, ", ") + " " + power.Resource
		if len(power.Names) > 0 {
			what += " [" + text.List(power.Names, s.atMost(objectsNamed)) + "]"
		}
		return fmt.Sprintf("%s %s: %s", what, reachWords(power.Reach, namespace), power.Why)
	})
	return titled("Powers that amount to admin", marked{"! ", lines, diagnose.Warn})
}

// grid is the resources of a matrix, which only a terminal shows.
// It is no table, since one name too long for its column must not widen it for all.
type grid []rbac.Row

func (g grid) empty() bool       { return len(g) == 0 }
func (grid) markdown(int) string { return "" }

func (g grid) drawText(p *page) {
	headings := strings.Join(verbHeadings, " ")
	labels, width := rowLabels(g, p.atMost(max(p.Width, 80)-len(headings)-1))
	title := ""
	for i, row := range g {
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
}

func scopeTitle(row rbac.Row) string {
	if row.Namespaced {
		return "NAMESPACED"
	}
	return "CLUSTER-SCOPED"
}

// rowLabels names each row, and leaves out an API group for which there is no room if no other could be meant.
func rowLabels(rows []rbac.Row, room int) (labels []string, width int) {
	width = len(scopeTitle(rbac.Row{}))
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

func rowLabel(row rbac.Row) string {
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
func (p *page) verbCells(row rbac.Row) string {
	var line strings.Builder
	informative := false
	for i, verb := range catalog.Verbs {
		reach := row.Verbs[verb]
		informative = informative || reach != "" && (p.Wide || reach != rbac.Nowhere)
		entry := reachCells[reach]
		line.WriteString(p.paint(reachTints[reach], entry) + strings.Repeat(" ", len(verbHeadings[i])+1-len(entry)))
	}
	if !informative {
		return ""
	}
	return line.String()
}

func otherVerbs(rows []rbac.Row, namespace string) block {
	var lines bullets
	for _, row := range rows {
		for _, reach := range []rbac.Reach{rbac.ClusterWide, rbac.InNamespace} {
			verbs := slices.DeleteFunc(verbsAt(row, reach), func(verb string) bool { return slices.Contains(catalog.Verbs, verb) })
			if len(verbs) > 0 {
				lines = append(lines, fmt.Sprintf("%s: %s %s", rowLabel(row), strings.Join(verbs, ", "), reachWords(reach, namespace)))
			}
		}
	}
	return titled("OTHER VERBS", lines)
}

func verbsAt(row rbac.Row, reach rbac.Reach) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(row.Verbs)), func(verb string) bool { return row.Verbs[verb] != reach })
}

// urls lists non-resource URLs, joined by the verbs that they allow.
func urls(matrix []rbac.Row) block {
	byVerbs := map[string][]string{}
	for _, row := range matrix {
		if row.URL == "" {
			continue
		}
		verbs := strings.Join(verbsAt(row, rbac.ClusterWide), ", ")
		if row.Empty() {
			verbs = "no"
		}
		verbs = cmp.Or(verbs, "no answer")
		byVerbs[verbs] = append(byVerbs[verbs], row.URL)
	}
	lines := each(slices.Sorted(maps.Keys(byVerbs)), func(verbs string) string { return verbs + ": " + strings.Join(byVerbs[verbs], " ") })
	return titled("URLS", bullets(lines))
}
