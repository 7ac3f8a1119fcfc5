// Package commandtest checks, with a real shell, that foreign text in a suggested command is only ever a value.
package commandtest

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// Mark is in every piece of hostile text, as the flag or the program that it tries to become.
const Mark = "hostile"

var pieces = []string{
	"--hostile=https://a.test", "-hostile", " --hostile", "\t-hostile", "\n--hostile", "' --hostile '", `" --hostile "`, `\' --hostile`,
	"$(hostile)", "`hostile`", "'$(hostile)'", "; hostile", "| hostile", "& hostile", "\nhostile", "hostile'", `hostile\`,
	"hostile %s", "#hostile", "\x1b[2Jhostile", "\u202e-hostile",
}

// Hostile is text that tries to end a word, start a flag or run a program.
func Hostile(random *rand.Rand) string {
	var text strings.Builder
	for range 1 + random.IntN(2) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

// No program can be found. The functions print each word, also from within a pipe or a substitution.
const prelude = `PATH=/nonexistent
exec 3>&1
words() { printf 'word %s\n' "$@" >&3; }
kubectl() { words "$@"; }
grep() { words "$@"; }
hostile() { echo ran >&3; }
`

var (
	escaped = regexp.MustCompile(`(?m)^(?:ran$|word --?hostile)`)
	control = regexp.MustCompile(`[\x00-\x09\x0b-\x1f\x{202e}]`)
)

// OnlyValues fails the test for each line in which text from Hostile is a flag, a program or a syntax error.
func OnlyValues(t testing.TB, lines []string) {
	t.Helper()
	var script strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&script, "words %s\necho end\n", line)
	}
	shell := exec.CommandContext(t.Context(), "sh")
	shell.Dir, shell.Stdin = t.TempDir(), strings.NewReader(prelude+script.String())
	out, err := shell.Output()
	read := strings.Split(string(out), "\nend\n")
	if err != nil || len(read) != len(lines)+1 {
		t.Fatalf("the shell read %d of %d lines (%v): %s", len(read)-1, len(lines), err, lines[min(len(read), len(lines))-1])
	}
	for i, line := range lines {
		if escaped.MatchString(read[i]) || control.MatchString(line) {
			t.Errorf("foreign text is more than a value in %q", line)
		}
	}
}
