package test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
	"github.com/reqpath/kubectl-reqpath/test/manual"
)

var promise = flag.Bool("promise", false, "add today's flags, ids and JSON fields to those that must stay")

const promisedInterface = "testdata/promised/interface.txt"

func TestOfflineReleasedInterfaceStays(t *testing.T) {
	today := commandLine(t)
	for _, id := range checks.IDs() {
		today = append(today, "check "+id)
	}
	for _, id := range stage.All() {
		today = append(today, fmt.Sprintf("stage %s %d", id, id.Number()))
	}
	for kind, document := range manual.Documents {
		today = append(today, jsonFields("json "+kind, document, nil)...)
	}
	promised, err := os.ReadFile(promisedInterface)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(promised)) {
		if line = strings.TrimSpace(line); !slices.Contains(today, line) {
			t.Errorf("a release had this, and it is gone or changed: %s", line)
		}
	}
	if *promise && !t.Failed() {
		slices.Sort(today)
		if err := os.WriteFile(promisedInterface, []byte(strings.Join(slices.Compact(today), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// commandLine lists the commands, their flags and their output formats, as the plugin completes them.
func commandLine(t *testing.T) (lines []string) {
	everywhere := completions(t, "options", "-")
	for _, name := range everywhere {
		lines = append(lines, "flag "+name)
	}
	for _, command := range completions(t, "") {
		lines = append(lines, "command "+command)
		flags := completions(t, command, "-")
		for _, name := range flags {
			if !slices.Contains(everywhere, name) {
				lines = append(lines, "flag "+command+" "+name)
			}
		}
		for _, name := range []string{"--output", "--fail-on"} {
			if !slices.Contains(flags, name) {
				continue
			}
			for _, value := range completions(t, command, name, "") {
				lines = append(lines, "flag "+command+" "+name+"="+value)
			}
		}
	}
	return lines
}

// A completion is a line's first word. The last line, which begins with a colon, is for the shell.
var completionWord = regexp.MustCompile(`(?m)^[\w-]+`)

func completions(t *testing.T, words ...string) []string {
	return completionWord.FindAllString(reqpath(t, "", append([]string{"__complete"}, words...)...).stdout, -1)
}

// jsonFields lists each path in the JSON of a type, with the kind of its value. A field that is never left out has a second line.
func jsonFields(path string, of reflect.Type, enclosing []reflect.Type) (lines []string) {
	switch kind := of.Kind(); {
	case kind == reflect.Pointer:
		return jsonFields(path, of.Elem(), enclosing)
	case of.Implements(reflect.TypeFor[json.Marshaler]()):
		return []string{path + " " + of.Name()}
	case kind == reflect.Slice || kind == reflect.Array:
		return jsonFields(path+"[]", of.Elem(), enclosing)
	case kind == reflect.Map:
		return jsonFields(path+".*", of.Elem(), enclosing)
	case kind >= reflect.Int && kind <= reflect.Float64:
		return []string{path + " number"}
	case kind != reflect.Struct || slices.Contains(enclosing, of):
		return []string{path + " " + kind.String()}
	}
	enclosing = append(slices.Clip(enclosing), of)
	for field := range of.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "":
			lines = append(lines, jsonFields(path, field.Type, enclosing)...)
		case field.IsExported() && name != "-":
			inner := path + "." + cmp.Or(name, field.Name)
			lines = append(lines, jsonFields(inner, field.Type, enclosing)...)
			if !strings.Contains(options, "omit") {
				lines = append(lines, inner+" always")
			}
		}
	}
	return lines
}

// TestOfflineFormat1OpensWhole compares today's reports with those that the first release made of the same files.
func TestOfflineFormat1OpensWhole(t *testing.T) {
	content, err := os.ReadFile("testdata/promised/format1.txt")
	if err != nil {
		t.Fatal(err)
	}
	released := map[string]string{}
	for line := range strings.Lines(string(content)) {
		name, outline, _ := strings.Cut(strings.TrimSpace(line), " ")
		released[name] = outline
	}
	recordings := recorded.Format1()
	if len(recordings) != len(released) {
		t.Errorf("%d files for %d reports", len(recordings), len(released))
	}
	for _, recording := range recordings {
		report, r := diagnoseJSON(t, "", "--from", recording.File(t))
		if got := outlineOf(report, r.code); got != released[recording.Name] {
			t.Errorf("%s:\nwas %s\nnow %s", recording.Name, released[recording.Name], got)
		}
	}
}

// outlineOf leaves out the wording, which may change.
func outlineOf(report diagnose.Report, exit int) string {
	cause := "none"
	if c := report.Cause; c != nil {
		cause = fmt.Sprintf("%s/%s/%s", c.Stage, c.ID, c.Culprit)
	}
	var objects []string
	for _, object := range report.Objects {
		objects = append(objects, fmt.Sprintf("%s:%s", object.Kind, object.Status))
	}
	return fmt.Sprintf("exit=%d cause=%s requests=%d probes=%d webhooks=%d objects=%s",
		exit, cause, report.Run.Requests, len(report.Probes), len(report.Webhooks), strings.Join(objects, ","))
}
