package command

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// clusterFlags are those that lead kubectl to a cluster. None holds a secret.
var clusterFlags = []string{"--kubeconfig", "--context", "--server", "--cluster", "--user"}

// IsClusterFlag reports whether For takes a word, which must be written as --name=value.
func IsClusterFlag(word string) bool {
	name, _, hasValue := strings.Cut(word, "=")
	return hasValue && slices.Contains(clusterFlags, name)
}

// WithContext adds the examined context to the user's flags, for a command that changes a cluster:
// by the time that it is pasted, another context may be the current one.
func WithContext(flags []string, context string) []string {
	if context == "" || slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--context=") }) {
		return flags
	}
	return append(slices.Clip(flags), "--context="+context)
}

// ForSharing are the flags for a report that someone else reads: their current context and their kubeconfig's path are not ours.
func ForSharing(flags []string, context string) []string {
	isPath := func(flag string) bool { return strings.HasPrefix(flag, "--kubeconfig=") }
	return WithContext(slices.DeleteFunc(slices.Clone(flags), isPath), context)
}

// For is the line with the user's flags, such as --context, on each kubectl in it, so that it reaches the cluster that was examined.
// It is empty for no command, and for flags that cannot be given.
func (c Command) For(flags []string) string {
	if slices.ContainsFunc(flags, func(flag string) bool { return !IsClusterFlag(flag) || !pastesExactly(flag) }) {
		return ""
	}
	steps := strings.Split(c.line, stepBreak)
	for i, step := range steps {
		programs := strings.Split(step, pipeBreak)
		for j, program := range programs {
			programs[j] = withFlags(program, flags)
		}
		steps[i] = strings.Join(programs, " | ")
	}
	line := strings.Join(steps, " && ")
	if len(line) > longestLine {
		line = strings.Join(steps, " &&\n  ")
	}
	if c.input != "" {
		line += " <<'" + endOfInput + "'\n" + c.input + endOfInput
	}
	return line
}

// A longer command is hard to review, so it is broken into lines where the shell allows that.
const longestLine = 160

// A plugin takes flags only after its own name.
var kubectlPrefix = regexp.MustCompile(`^kubectl( reqpath [a-z-]+)?`)

func withFlags(program string, flags []string) string {
	prefix := kubectlPrefix.FindString(program)
	if prefix == "" {
		return program
	}
	line := prefix
	for _, flag := range flags {
		if strings.HasPrefix(flag, "--context=") && strings.HasPrefix(program, prefix+" --context=") {
			// The command is meant for another context.
			continue
		}
		// In "create rolebinding", --user names a subject, so the kubeconfig's user would be granted the role too.
		if !strings.HasPrefix(flag, "--user=") || !strings.Contains(program, "rolebinding ") || !strings.Contains(program, " create ") {
			line += " " + quote(flag)
		}
	}
	return line + program[len(prefix):]
}

// Lines are the distinct commands, each with the user's flags. They are never nil.
func Lines(flags []string, commands ...Command) []string {
	lines := make([]string, len(commands))
	for i, c := range commands {
		lines[i] = c.For(flags)
	}
	return text.Distinct(lines)
}
