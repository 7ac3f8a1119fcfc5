package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// firstGiven returns the first of the flags that is on the command line, or "".
func firstGiven(given func(flag string) bool, flags ...string) string {
	if at := slices.IndexFunc(flags, given); at >= 0 {
		return flags[at]
	}
	return ""
}

// validateSettings also lowers --warn-after to --slow-after.
func validateSettings(s *evidence.Settings) error {
	if s.Timeout <= 0 || s.WarnAfter <= 0 || s.SlowAfter <= 0 {
		return errors.New("--timeout, --warn-after and --slow-after must be above zero")
	}
	if s.Window < 0 {
		return errors.New("--window must not be below zero")
	}
	s.WarnAfter = min(s.WarnAfter, s.SlowAfter)
	for _, ignored := range s.Ignore {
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
