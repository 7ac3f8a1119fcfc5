package coverage

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestWebhooksShareListsOfTheNamespacesThatTheyRequire(t *testing.T) {
	var long []string
	for _, letter := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" {
		long = append(long, "team="+strings.Repeat(string(letter), 63))
	}
	for name, c := range map[string]struct{ selectors, lists []string }{
		"one label":                {[]string{"team=b", "team=a,tier!=test"}, []string{"team in (a,b)"}},
		"two labels":               {[]string{"team=a", "mesh in (on)"}, []string{"mesh in (on)", "team in (a)"}},
		"one that requires none":   {[]string{"team=a", "tier!=test"}, nil},
		"too many labels":          {[]string{"a=1", "b=1", "c=1", "d=1"}, nil},
		"more than a URL can hold": {long, nil},
	} {
		var wanted []labels.Selector
		for _, written := range c.selectors {
			selector, err := labels.Parse(written)
			if err != nil {
				t.Fatal(err)
			}
			wanted = append(wanted, selector)
		}
		if got := slices.Compact(slices.Sorted(maps.Values(sharedSelectors(wanted)))); !slices.Equal(got, c.lists) {
			t.Errorf("%s: got %q, want %q", name, got, c.lists)
		}
	}
}
