package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func checkIgnored(findings []string) error {
	for _, ignored := range findings {
		if id, _, _ := strings.Cut(ignored, "="); !slices.Contains(checks.IDs(), id) {
			return fmt.Errorf("--ignore: there is no check %q; a finding's first word is its check", id)
		}
	}
	return nil
}

// overrideSettings replaces those settings of a saved file for which a flag was given.
func overrideSettings(kept *evidence.Settings, given evidence.Settings, changed func(flag string) bool) {
	if changed("warn-after") {
		kept.WarnAfter = given.WarnAfter
	}
	if changed("slow-after") {
		kept.SlowAfter = given.SlowAfter
	}
	if changed("ignore") {
		kept.Ignore = given.Ignore
	}
	kept.WarnAfter = min(cmp.Or(kept.WarnAfter, evidence.DefaultWarnAfter), cmp.Or(kept.SlowAfter, evidence.DefaultSlowAfter))
}
