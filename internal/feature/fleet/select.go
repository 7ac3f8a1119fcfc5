package fleet

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// An error names this many of the contexts that there are.
const contextsOffered = 8

// Select returns the names that the patterns match, sorted. Each pattern must match one at least.
func Select(patterns, names []string) ([]string, error) {
	selected := sets.New[string]()
	for _, pattern := range patterns {
		matching, err := match(pattern, names)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%q is not a valid pattern", pattern)
		case len(names) == 0:
			return nil, fmt.Errorf("%q matches nothing, as there are no contexts", pattern)
		case len(matching) == 0:
			return nil, fmt.Errorf("%q matches none of %s", pattern, text.List(slices.Sorted(slices.Values(names)), contextsOffered))
		}
		selected.Insert(matching...)
	}
	return sets.List(selected), nil
}

func match(pattern string, names []string) (matching []string, err error) {
	if slices.Contains(names, pattern) {
		return []string{pattern}, nil
	}
	// A context is no path: * must cross the slashes in the names that EKS and OpenShift give.
	flatten := strings.NewReplacer("/", "\x00").Replace
	for _, name := range names {
		matches, err := path.Match(flatten(pattern), flatten(name))
		if err != nil {
			return nil, err
		}
		if matches {
			matching = append(matching, name)
		}
	}
	return matching, nil
}
