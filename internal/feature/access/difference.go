package access

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
)

// Difference is the access that some namespaces share, where it is not the cluster-wide access.
type Difference struct {
	Namespaces []string     `json:"namespaces"`
	Matrix     []rbac.Row   `json:"matrix"`
	Powers     []rbac.Power `json:"powers"`
}

// Differing returns the rows of a namespace's matrix that are not as in the cluster-wide one.
// The row of the Namespace object itself is left out, or no two namespaces would be alike.
func Differing(rows, clusterWide []rbac.Row) []rbac.Row {
	baseline := make(map[rbac.Target]rbac.Row, len(clusterWide))
	for _, row := range clusterWide {
		baseline[row.Target] = row
	}
	return slices.DeleteFunc(rows, func(row rbac.Row) bool {
		for verb, reach := range row.Verbs {
			if was := cmp.Or(baseline[row.Target].Verbs[verb], rbac.Nowhere); reach != was && (reach != rbac.ClusterWide || was == rbac.Unknown) {
				return row.Resource == "namespaces" && row.APIGroup == ""
			}
		}
		return true
	})
}

// GroupDifferences joins the namespaces whose differing rows are the same.
func GroupDifferences(differing map[string][]rbac.Row, release rbac.Release) []Difference {
	groups := []Difference{}
	for _, namespace := range slices.Sorted(maps.Keys(differing)) {
		rows := differing[namespace]
		at := slices.IndexFunc(groups, func(d Difference) bool {
			return slices.EqualFunc(d.Matrix, rows, func(a, b rbac.Row) bool { return a.Target == b.Target && maps.Equal(a.Verbs, b.Verbs) })
		})
		if at >= 0 {
			groups[at].Namespaces = append(groups[at].Namespaces, namespace)
		} else if len(rows) > 0 {
			powers := slices.DeleteFunc(rbac.Powers(rows, release), func(p rbac.Power) bool { return p.Reach == rbac.ClusterWide })
			groups = append(groups, Difference{Namespaces: []string{namespace}, Matrix: rows, Powers: powers})
		}
	}
	return groups
}
