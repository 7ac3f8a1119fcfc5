package access

import (
	"cmp"
	"maps"
	"slices"
)

// Difference is the access that some namespaces share, where it is not the cluster-wide access.
type Difference struct {
	Namespaces []string `json:"namespaces"`
	Matrix     []Row    `json:"matrix"`
	Powers     []Power  `json:"powers"`
}

// Differing returns the rows of a namespace's matrix that are not as in the cluster-wide one.
// The row of the Namespace object itself is left out, or no two namespaces would be alike.
func Differing(rows, clusterWide []Row) []Row {
	baseline := make(map[Target]Row, len(clusterWide))
	for _, row := range clusterWide {
		baseline[row.Target] = row
	}
	return slices.DeleteFunc(rows, func(row Row) bool {
		for verb, reach := range row.Verbs {
			if was := cmp.Or(baseline[row.Target].Verbs[verb], Nowhere); reach != was && (reach != ClusterWide || was == Unknown) {
				return row.Resource == "namespaces" && row.APIGroup == ""
			}
		}
		return true
	})
}

// GroupDifferences joins the namespaces whose differing rows are the same.
func GroupDifferences(differing map[string][]Row, release Release) []Difference {
	groups := []Difference{}
	for _, namespace := range slices.Sorted(maps.Keys(differing)) {
		rows := differing[namespace]
		at := slices.IndexFunc(groups, func(d Difference) bool {
			return slices.EqualFunc(d.Matrix, rows, func(a, b Row) bool { return a.Target == b.Target && maps.Equal(a.Verbs, b.Verbs) })
		})
		if at >= 0 {
			groups[at].Namespaces = append(groups[at].Namespaces, namespace)
		} else if len(rows) > 0 {
			powers := slices.DeleteFunc(Powers(rows, release), func(p Power) bool { return p.Reach == ClusterWide })
			groups = append(groups, Difference{Namespaces: []string{namespace}, Matrix: rows, Powers: powers})
		}
	}
	return groups
}
