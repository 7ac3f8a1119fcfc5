package classify

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
)

// values are what a rule's patterns captured, by name.
type values map[string]string

// fill replaces each {x}, and reports whether every x had a value.
func (v values) fill(template string) (string, bool) {
	var out strings.Builder
	complete := true
	for {
		before, rest, found := strings.Cut(template, "{")
		out.WriteString(before)
		if !found {
			return out.String(), complete
		}
		var key string
		key, template, _ = strings.Cut(rest, "}")
		out.WriteString(v[key])
		complete = complete && v[key] != ""
	}
}

// choose drops each [...] that lacks a value, and the brackets of the others.
func (v values) choose(template string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(template, "[")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		var optional string
		optional, template, _ = strings.Cut(rest, "]")
		if _, complete := v.fill(optional); complete {
			out.WriteString(optional)
		}
	}
}

func (v values) phrase(template string) string {
	filled, _ := v.fill(v.choose(template))
	return filled
}

// commands fills each template word by word, and leaves out those that lack a value.
func (v values) commands(templates []string) []string {
	commands := []string{}
	for _, template := range templates {
		if command, ok := v.command(template); ok {
			commands = append(commands, command)
		}
	}
	if len(commands) == 0 {
		return []string{diagnose}
	}
	return commands
}

func (v values) command(template string) (string, bool) {
	words := strings.Fields(v.choose(template))
	for i, word := range words {
		filled, complete := v.fill(word)
		// A name from the message must never act as a flag.
		if !complete || strings.Contains(filled, redacted) || word[0] == '{' && filled[0] == '-' {
			return "", false
		}
		words[i] = filled
	}
	return text.Command(words...), true
}
