// Package command builds every command that we suggest. The program, its verbs and its flags
// come from a constant; text from the cluster or the user can only be a value. It is pure.
package command

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
)

// Template is a shell line with %s for each value. It is a constant of ours, never made from foreign text.
type Template string

// Command is text that is safe to paste into a POSIX shell. The zero value is no command.
type Command struct {
	line string
	// input is the text of a here-document, with its last newline.
	input string
	Needs Needs
}

// No value holds these control characters, so they can mark where Sequence and Pipe have joined commands.
const stepBreak, pipeBreak = "\r", "\t"

// New fills a template. A value is passed exactly or not at all: there is no command if one cannot be pasted as it is,
// or if one that begins a word is empty or would read as a flag.
func New(template Template, values ...string) Command {
	if strings.Count(string(template), "%s") != len(values) {
		panic("command: wrong number of values for " + template)
	}
	if slices.ContainsFunc(values, func(value string) bool { return !pastesExactly(value) }) {
		return Command{}
	}
	words := strings.Split(string(template), " ")
	args := make([]string, len(words))
	for i, word := range words {
		parts := strings.Split(word, "%s")
		if len(parts) == 1 {
			args[i] = strings.Trim(word, "'")
			continue
		}
		args[i] = parts[0]
		for _, part := range parts[1:] {
			args[i] += values[0] + part
			values = values[1:]
		}
		if parts[0] == "" && (args[i] == "" || args[i][0] == '-') {
			return Command{}
		}
		words[i] = quote(args[i])
	}
	return Command{line: strings.Join(words, " "), Needs: needsOf(args)}
}

// pastesExactly is false for text that a terminal would act on or not show, and for text that was redacted.
func pastesExactly(value string) bool {
	invisible := func(r rune) bool { return !unicode.IsGraphic(r) }
	return utf8.ValidString(value) && !strings.ContainsFunc(value, invisible) && !strings.Contains(value, redact.Mark)
}

// Kubectl is a kubectl command in a namespace, or at cluster scope if that is empty.
func Kubectl(namespace string, template Template, values ...string) Command {
	if namespace == "" {
		return New("kubectl "+template, values...)
	}
	return New("kubectl -n %s "+template, append([]string{namespace}, values...)...)
}

// Then adds more words to a command.
func (c Command) Then(template Template, values ...string) Command {
	return join(" ", c, New(template, values...))
}

// Sequence runs each command only if the one before it succeeded.
func Sequence(steps ...Command) Command { return join(stepBreak, steps...) }

// Pipe gives one command's output to another.
func Pipe(writer, reader Command) Command { return join(pipeBreak, writer, reader) }

// ThenText adds a flag whose value has several lines, which is easier to review than one long one.
func (c Command) ThenText(flag Template, value string) Command {
	if !linesPasteExactly(value) {
		return Command{}
	}
	return join(" ", c.Then(flag), Command{line: quote(strings.TrimSuffix(value, "\n"))})
}

// endOfInput ends a here-document. It is quoted where it begins, so the shell expands nothing in between.
const endOfInput = "EOF"

// Reading gives a command a here-document. Nothing can be joined to it afterwards.
func (c Command) Reading(input string) Command {
	if c == (Command{}) || !linesPasteExactly(input) || slices.Contains(strings.Split(input, "\n"), endOfInput) {
		return Command{}
	}
	c.input = strings.TrimSuffix(input, "\n") + "\n"
	return c
}

func linesPasteExactly(text string) bool { return pastesExactly(strings.ReplaceAll(text, "\n", " ")) }

// join is no command if any of the parts is none. It needs what the first does.
func join(separator string, parts ...Command) Command {
	if len(parts) == 0 || slices.Contains(parts, Command{}) {
		return Command{}
	}
	if slices.ContainsFunc(parts, func(part Command) bool { return part.input != "" }) {
		panic("command: a here-document must come last")
	}
	joined := parts[0]
	for _, part := range parts[1:] {
		joined.line += separator + part.line
	}
	return joined
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-][A-Za-z0-9_@%+=:,./-]*$`)

// quote makes one literal word. A leading = is quoted too, since zsh expands it.
func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// String is the line, or "" for no command.
func (c Command) String() string { return c.For(nil) }
