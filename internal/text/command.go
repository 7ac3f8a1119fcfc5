package text

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// Quote makes arg one literal word of a POSIX shell.
func Quote(arg string) string {
	if plainWord.MatchString(arg) {
		return arg
	}
	return "'" + strings.ReplaceAll(Inert(arg), "'", `'\''`) + "'"
}

// Command joins words into a line that is safe to paste into a shell.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}

// Kubectl is Command for a kubectl invocation.
func Kubectl(args ...string) string { return "kubectl " + Command(args...) }

// A plugin takes flags only after its own name.
var kubectlPrefix = regexp.MustCompile(`^kubectl( reqpath [a-z-]+)?`)

// WithFlags adds flags such as --context to a suggested kubectl command, so
// that pasting it reaches the cluster that was examined. Other commands are unchanged.
func WithFlags(command string, flags []string) string {
	prefix := kubectlPrefix.FindString(command)
	if prefix == "" || len(flags) == 0 {
		return command
	}
	return prefix + " " + Command(flags...) + command[len(prefix):]
}
