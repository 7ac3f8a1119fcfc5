// Package command builds every command that we suggest. The program, its verbs and its flags
// come from a constant; text from the cluster or the user can only be a value. It is pure.
package command

import (
	"regexp"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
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
func (c Command) String() string { return c.line }

// A plugin takes flags only after its own name.
var kubectlPrefix = regexp.MustCompile(`^kubectl( reqpath [a-z-]+)?`)

// For adds the user's flags, such as --context, to a kubectl command, so that it reaches the cluster that was examined.
func (c Command) For(flags []string) string {
	prefix := kubectlPrefix.FindString(c.line)
	if prefix == "" {
		return c.line
	}
	line := prefix
	for _, flag := range flags {
		line += " " + quote(flag)
	}
	return line + c.line[len(prefix):]
}

// Lines are the distinct commands, each with the user's flags. They are never nil.
func Lines(flags []string, commands ...Command) []string {
	lines := make([]string, len(commands))
	for i, c := range commands {
		lines[i] = c.For(flags)
	}
	return text.Distinct(lines)
}
