// Package series selects from and adds up an apiserver's metrics, whatever their source. It is pure.
package series

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Set is a selection of series.
type Set []evidence.Series

// Where keeps the series that pass a test.
func (s Set) Where(keep func(evidence.Series) bool) (kept Set) {
	for _, candidate := range s {
		if keep(candidate) {
			kept = append(kept, candidate)
		}
	}
	return kept
}

// Of keeps one family. Every check begins with it, so it does not copy each series to a function as Where does.
func (s Set) Of(family evidence.Family) (kept Set) {
	for i := range s {
		if s[i].Family == family {
			kept = append(kept, s[i])
		}
	}
	return kept
}

// Named keeps one Name.
func (s Set) Named(name string) Set {
	return s.Where(func(c evidence.Series) bool { return c.Name == name })
}

// In keeps one Phase.
func (s Set) In(phase evidence.Phase) Set {
	return s.Where(func(c evidence.Series) bool { return c.Phase == phase })
}

// Doing keeps some Operations.
func (s Set) Doing(operations ...string) Set {
	return s.Where(func(c evidence.Series) bool { return slices.Contains(operations, c.Operation) })
}

// Ending keeps some Outcomes.
func (s Set) Ending(outcomes ...string) Set {
	return s.Where(func(c evidence.Series) bool { return slices.Contains(outcomes, c.Outcome) })
}

// NotEnding drops one Outcome.
func (s Set) NotEnding(outcome string) Set {
	return s.Where(func(c evidence.Series) bool { return c.Outcome != outcome })
}

// About keeps one Resource.
func (s Set) About(resource string) Set {
	return s.Where(func(c evidence.Series) bool { return c.Resource == resource })
}

// Handling keeps a webhook's own histogram of its calls. Gatekeeper counts each call in two, of which this takes the longer.
func (s Set) Handling(webhook evidence.WebhookRef) (longest Set) {
	calls := s.Of(evidence.HandlerTime).In(webhook.Phase).Named(webhook.Name)
	for _, name := range calls.Operations() {
		if candidate := calls.Doing(name); longest == nil || candidate.Histogram().Sum > longest.Histogram().Sum {
			longest = candidate
		}
	}
	return longest
}

// Count adds up the values. Prometheus extrapolates, so it need not be whole.
func (s Set) Count() (total float64) {
	for _, c := range s {
		total += c.Value
	}
	return total
}

// keys lists the values of one label, the most counted first.
func (s Set) keys(label func(evidence.Series) string) []string {
	counts := map[string]float64{}
	for _, c := range s {
		counts[label(c)] += c.Value
	}
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}

// Names lists the Names, the most counted first. Resources, Operations and Outcomes do likewise.
func (s Set) Names() []string { return s.keys(func(c evidence.Series) string { return c.Name }) }

func (s Set) Resources() []string {
	return s.keys(func(c evidence.Series) string { return c.Resource })
}

func (s Set) Operations() []string {
	return s.keys(func(c evidence.Series) string { return c.Operation })
}

func (s Set) Outcomes() []string { return s.keys(func(c evidence.Series) string { return c.Outcome }) }

// FromAPIServer tells an apiserver's scrape from that of a gateway, which may link the same libraries but times no filters.
func (s Set) FromAPIServer() bool {
	return len(s.Of(evidence.FilterTime))+len(s.Of(evidence.Requests)) > 0
}
