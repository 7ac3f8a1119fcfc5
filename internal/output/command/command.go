// Package command builds every command that we suggest. The program, its verbs and its flags
// come from a constant; text from the cluster or the user can only be a value. It is pure.
package command

import (
	"regexp"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Template is a shell line with %s for each value. It is a constant of ours, never made from foreign text.
type Template string

// Command is a line that is safe to paste into a POSIX shell. The zero value is no command.
type Command struct{ line string }

// New fills a template. It gives no command when a value that begins a word is empty or would read as a flag.
func New(template Template, values ...string) Command {
	if strings.Count(string(template), "%s") != len(values) {
		panic("command: wrong number of values for " + template)
	}
	words := strings.Split(string(template), " ")
	for i, word := range words {
		parts := strings.Split(word, "%s")
		if len(parts) == 1 {
			continue
		}
		filled := parts[0]
		for _, part := range parts[1:] {
			filled += text.Inert(values[0]) + part
			values = values[1:]
		}
		if parts[0] == "" && (filled == "" || filled[0] == '-') {
			return Command{}
		}
		words[i] = quote(filled)
	}
	return Command{strings.Join(words, " ")}
}

// Then adds more words, or a pipe, to a command.
func (c Command) Then(template Template, values ...string) Command {
	more := New(template, values...)
	if c.line == "" || more.line == "" {
		return Command{}
	}
	return Command{c.line + " " + more.line}
}

// Values are inert, so only Sequence can put a newline in a line.
const stepBreak = "\n"

// Sequence runs each command only if the one before it succeeded. It is no command if any of them is none.
func Sequence(steps ...Command) Command {
	lines := make([]string, len(steps))
	for i, step := range steps {
		if lines[i] = step.line; step.line == "" {
			return Command{}
		}
	}
	return Command{strings.Join(lines, stepBreak)}
}

// Likewise, only Reading can put a tab in a line.
const pipeBreak = "\t"

// Reading pipes one line of text into a single command.
func (c Command) Reading(input string) Command {
	if c.line == "" {
		return c
	}
	// Not echo, which reads backslashes in some shells.
	return Command{"printf %s " + quote(input) + pipeBreak + c.line}
}

// Kubectl is a kubectl command in a namespace, or at cluster scope if that is empty.
func Kubectl(namespace string, template Template, values ...string) Command {
	if namespace == "" {
		return New("kubectl").Then(template, values...)
	}
	return New("kubectl -n %s", namespace).Then(template, values...)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-][A-Za-z0-9_@%+=:,./-]*$`)

// quote makes one literal word. A leading = is quoted too, since zsh expands it.
func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(text.Inert(word), "'", `'\''`) + "'"
}

// String is the line, or "" for no command.
func (c Command) String() string { return c.For(nil) }

// A plugin takes flags only after its own name.
var kubectlPrefix = regexp.MustCompile(`^kubectl( reqpath [a-z-]+)?`)

// For adds the user's flags, such as --context, to a kubectl command, so that it reaches the cluster that was examined.
func (c Command) For(flags []string) string {
	steps := strings.Split(c.line, stepBreak)
	for i, step := range steps {
		steps[i] = withFlags(step, flags)
	}
	return strings.Join(steps, " && ")
}

func withFlags(step string, flags []string) string {
	if writer, reader, piped := strings.Cut(step, pipeBreak); piped {
		return writer + " | " + withFlags(reader, flags)
	}
	prefix := kubectlPrefix.FindString(step)
	if prefix == "" {
		return step
	}
	line := prefix
	for _, flag := range flags {
		line += " " + quote(flag)
	}
	return line + step[len(prefix):]
}

// Lines are the distinct commands, each with the user's flags. They are never nil.
func Lines(flags []string, commands ...Command) []string {
	lines := make([]string, len(commands))
	for i, c := range commands {
		lines[i] = c.For(flags)
	}
	return text.Distinct(lines)
}
