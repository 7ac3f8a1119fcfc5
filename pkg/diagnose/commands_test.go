package diagnose_test

import (
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/output/command/commandtest"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

// eachText visits the strings under a value, each with the name of its field. It leaves out maps, which cannot be set in place.
func eachText(value reflect.Value, field string, visit func(field string, text reflect.Value)) {
	switch value.Kind() {
	case reflect.String:
		visit(field, value)
	case reflect.Pointer:
		eachText(value.Elem(), field, visit)
	case reflect.Slice:
		for i := range value.Len() {
			eachText(value.Index(i), field, visit)
		}
	case reflect.Struct:
		for i := range value.NumField() {
			if member := value.Type().Field(i); member.IsExported() || member.Anonymous {
				eachText(value.Field(i), member.Name, visit)
			}
		}
	}
}

// suggested is every command in the report of a run.
func suggested(run *evidence.Run) (lines []string) {
	eachText(reflect.ValueOf(diagnose.Judge(run)), "", func(field string, text reflect.Value) {
		if slices.Contains([]string{"Next", "Command", "Undo"}, field) && text.String() != "" {
			lines = append(lines, text.String())
		}
	})
	return lines
}

// rename replaces a name, in any case, wherever the evidence has it as a whole word. It returns the way back.
func rename(run *evidence.Run, name, to string) (undo func()) {
	word := regexp.MustCompile(`(?i)(^|[^\w.-])` + regexp.QuoteMeta(name) + `($|[^\w.-])`)
	before, lower := map[reflect.Value]string{}, strings.ToLower(name)
	eachText(reflect.ValueOf(run), "", func(_ string, text reflect.Value) {
		if old := text.String(); text.CanSet() && strings.Contains(strings.ToLower(old), lower) {
			before[text] = old
			text.SetString(word.ReplaceAllString(old, "${1}"+strings.ReplaceAll(to, "$", "$$")+"${2}"))
		}
	})
	return func() {
		for text, old := range before {
			text.SetString(old)
		}
	}
}

// Whatever word of a suggested command also stands in the evidence may have come from the cluster, so it is made hostile.
func TestHostileEvidenceIsOnlyEverAValueInACommand(t *testing.T) {
	const triesForEachWord = 2
	random, names := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`\w[\w.-]+\w`)
	tried := map[[2]string]bool{}
	var hostile []string
	for _, recording := range recorded.All() {
		run := recording.Run(t)
		for _, line := range suggested(run) {
			words := names.FindAllString(line, -1)
			for i, name := range words {
				// Each pair of words is tried once, since the same commands come in most recordings.
				key := [2]string{words[max(i-1, 0)], name}
				if tried[key] {
					continue
				}
				tried[key] = true
				for range triesForEachWord {
					undo := rename(run, name, commandtest.Hostile(random))
					hostile = append(hostile, suggested(run)...)
					undo()
				}
			}
		}
	}
	hostile = slices.DeleteFunc(hostile, func(line string) bool { return !strings.Contains(line, commandtest.Mark) })
	for _, verb := range []string{"describe replicaset", "describe service", "webhookconfiguration", "curl ", "--show-managed-fields"} {
		if !slices.ContainsFunc(hostile, func(line string) bool { return strings.Contains(line, verb) }) {
			t.Errorf("no hostile text reached a command with %q", verb)
		}
	}
	commandtest.OnlyValues(t, hostile)
}
