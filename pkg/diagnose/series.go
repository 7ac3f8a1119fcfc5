package diagnose

import (
	"cmp"
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// series is a selection of metrics.
type series []evidence.Series

func (s series) where(keep func(evidence.Series) bool) (kept series) {
	for _, candidate := range s {
		if keep(candidate) {
			kept = append(kept, candidate)
		}
	}
	return kept
}

func (s series) of(family evidence.Family) series {
	return s.where(func(c evidence.Series) bool { return c.Family == family })
}

func (s series) named(name string) series {
	return s.where(func(c evidence.Series) bool { return c.Name == name })
}

func (s series) in(phase evidence.Phase) series {
	return s.where(func(c evidence.Series) bool { return c.Phase == phase })
}

func (s series) doing(operations ...string) series {
	return s.where(func(c evidence.Series) bool { return slices.Contains(operations, c.Operation) })
}

func (s series) ending(outcomes ...string) series {
	return s.where(func(c evidence.Series) bool { return slices.Contains(outcomes, c.Outcome) })
}

func (s series) notEnding(outcome string) series {
	return s.where(func(c evidence.Series) bool { return c.Outcome != outcome })
}

func (s series) about(resource string) series {
	return s.where(func(c evidence.Series) bool { return c.Resource == resource })
}

func (s series) count() int {
	total := 0.0
	for _, c := range s {
		total += c.Value
	}
	return int(total)
}

// keys lists the values of one label, the most counted first.
func (s series) keys(label func(evidence.Series) string) []string {
	counts := map[string]float64{}
	var keys []string
	for _, c := range s {
		if _, seen := counts[label(c)]; !seen {
			keys = append(keys, label(c))
		}
		counts[label(c)] += c.Value
	}
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	return keys
}

func (s series) names() []string { return s.keys(func(c evidence.Series) string { return c.Name }) }
func (s series) resources() []string {
	return s.keys(func(c evidence.Series) string { return c.Resource })
}
func (s series) operations() []string {
	return s.keys(func(c evidence.Series) string { return c.Operation })
}
func (s series) outcomes() []string {
	return s.keys(func(c evidence.Series) string { return c.Outcome })
}
