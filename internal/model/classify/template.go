package classify

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
)

// values are what a rule's patterns captured, by name.
type values map[string]string

// fill replaces each {x} with what put makes of its value, and reports whether every x had one.
func (v values) fill(template string, put func(value string) string) (string, bool) {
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
		out.WriteString(put(v[key]))
		complete = complete && v[key] != ""
	}
}

func asIs(value string) string { return value }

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
		if _, complete := v.fill(optional, asIs); complete {
			out.WriteString(optional)
		}
	}
}

func (v values) phrase(template string) string {
	filled, _ := v.fill(v.choose(template), asIs)
	return filled
}

// commands leaves out each template that lacks a value.
func (v values) commands(templates []string) (commands []command.Command) {
	for _, template := range templates {
		if next := v.command(template); next.String() != "" {
			commands = append(commands, next)
		}
	}
	if commands == nil {
		return []command.Command{command.New(diagnose)}
	}
	return commands
}

// command never puts a capture into the template, so text from a message is only ever a value.
func (v values) command(template string) command.Command {
	if !strings.Contains(template, "{") {
		return command.New(command.Template(template))
	}
	var arguments []string
	template, complete := v.fill(v.choose(template), func(value string) string {
		arguments = append(arguments, value)
		return "%s"
	})
	if !complete {
		return command.Command{}
	}
	return command.New(command.Template(strings.Join(strings.Fields(template), " ")), arguments...)
}
