package helm

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Helm reads a flag's value from the next word unless it is attached, and takes the last of a repeated flag.
func TestNoCommandLineUndoesTheDryRun(t *testing.T) {
	words := []string{"--", "-", "web", "--dry-run", "--dry-run=none", "--dry-run=client", "none", "-i", "-if", "-n", "-o", "--wait=--dry-run"}
	for _, list := range slices.Concat(slices.Sorted(maps.Values(switches)), slices.Sorted(maps.Values(valueFlags))) {
		for name := range strings.FieldsSeq(list) {
			words = append(words, "--"+name)
		}
	}
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		verb := rapid.SampledFrom([]string{"install", "upgrade"}).Draw(t, "verb")
		c, err := Parse(append([]string{"helm", verb, "web", "chart"}, rapid.SliceOfN(rapid.SampledFrom(words), 0, 6).Draw(t, "words")...))
		if err != nil {
			return
		}
		accepted++
		args := c.dryRunArgs()
		flags := args[1:slices.Index(args, "--")]
		loose := slices.ContainsFunc(flags, func(word string) bool { return !strings.HasPrefix(word, "--") || !strings.Contains(word, "=") })
		dryRuns := slices.DeleteFunc(slices.Clone(flags), func(word string) bool { return !strings.HasPrefix(word, "--dry-run") })
		if args[0] != verb || loose || !slices.Equal(dryRuns, []string{"--dry-run=server"}) {
			t.Fatalf("it would run helm %q", args)
		}
	})
	if accepted == 0 {
		t.Error("every command line was refused")
	}
}

func TestNoErrorRepeatsAValue(t *testing.T) {
	const value = "c0rrect-h0rse"
	for _, message := range []string{
		"UPGRADE FAILED: execution error at (web/templates/a.yaml:3:7): bad password " + value,
		"INSTALLATION FAILED: YAML parse error on web/charts/db/templates/a.yaml: error converting YAML to JSON: " + value,
		"values don't meet the specifications of the schema(s) in the following chart(s):\nweb:\n- at '/a': '" + value + "' does not match",
		`failed parsing --set data: key "` + value + `" has no value`,
		`unable to build kubernetes objects from release manifest: error validating "": error validating data: ` + value,
		"something new: " + value,
	} {
		said := mistakeIn(message)
		if refusal := refusalIn(message); refusal != nil {
			said += refusal.Message + refusal.Object + refusal.OwnedBy
		}
		if strings.Contains(said, value) {
			t.Errorf("%q became %q", message, said)
		}
	}
}
