package prometheus

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheSelectorHintPicksTheValueWhenPasted(t *testing.T) {
	for _, value := range []string{"prod", `z'$(echo ran)'`, "a  b", "`echo ran`", "a\"b\n"} {
		_, hint, _ := strings.Cut(SeveralClusters{"cluster", []string{"a", value}}.Error(), "pick one with --selector ")
		typed, err := exec.CommandContext(t.Context(), "sh", "-c", "printf %s "+hint).Output()
		if err != nil {
			t.Fatal(hint, err)
		}
		if selector, err := ParseSelector(string(typed)); err != nil || len(selector) != 1 || selector[0].value != value {
			t.Errorf("%s selects %v, want %q (%v)", hint, selector, value, err)
		}
	}
}
