package render

import (
	"errors"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestYAMLSpellsOutInvisibleCharacters(t *testing.T) {
	for value, want := range map[string]string{
		"a\u202eb":         `a\u202eb`,
		"a\U000e0041":      `a\udb40\udc41`,
		"\\\u200b":         `\\u200b`,
		`typed \u202e \\`:  `typed \u202e \\`,
		"\x1b[2J\u009b\né": "\x1b[2J\u009b\né",
	} {
		var out strings.Builder
		var got []string
		if err := YAML(&out, []string{value}); err != nil {
			t.Fatal(err)
		}
		if err := yaml.Unmarshal([]byte(out.String()), &got); err != nil || got[0] != want || strings.ContainsAny(out.String(), "\x1b\u009b") {
			t.Errorf("%q is written %q: %v", value, out.String(), err)
		}
	}
}

func TestYAMLInPiecesIsTheWholeDocuments(t *testing.T) {
	report := savedReport(t, "v1-manifest.json")
	want, err := yaml.Marshal(report)
	var got strings.Builder
	if err := errors.Join(err, YAML(&got, report)); err != nil || got.String() != string(want) {
		t.Errorf("%v:\n%s", err, got.String())
	}
}
