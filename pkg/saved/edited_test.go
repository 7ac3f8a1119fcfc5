package saved_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/internal/output/command/commandtest"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

var (
	edits = flag.Int("edits", 2, "random edits of each recording")
	seed  = flag.Uint64("seed", 1, "seed of the edits")
)

// editor changes one field of a JSON document, in some or all of the places that have it.
type editor struct {
	random *rand.Rand
	// values has what each field holds anywhere, by its path without the indexes.
	values map[string][]any
}

func (e editor) survey(path string, value any) {
	e.values[path] = append(e.values[path], value)
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			e.survey(path+"."+name, value[name])
		}
	case []any:
		for _, item := range value {
			e.survey(path+"[]", item)
		}
	}
}

// edit copies a value, and replaces what is at target with a chance of one in odds.
func (e editor) edit(path string, value any, target string, odds int) any {
	if path == target && e.random.IntN(odds) == 0 {
		return e.replacement(path, value)
	}
	if !strings.HasPrefix(target, path) {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		copied := map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			copied[name] = e.edit(path+"."+name, value[name], target, odds)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = e.edit(path+"[]", item, target, odds)
		}
		return copied
	}
	return value
}

func (e editor) replacement(path string, old any) any {
	choices := []any{nil, e.values[path][e.random.IntN(len(e.values[path]))]}
	switch old := old.(type) {
	case string:
		choices = append(choices, "x", commandtest.Hostile(e.random))
	case float64:
		choices = append(choices, -1, 1<<62, -1<<62)
	case bool:
		choices = append(choices, !old)
	case map[string]any:
		choices = append(choices, map[string]any{})
	case []any:
		choices = append(choices, old[:len(old)/2], old[len(old)/2:], slices.Concat(old, old))
	}
	return choices[e.random.IntN(len(choices))]
}

func newEditor(t *testing.T, content []byte, stream int) (e editor, document any) {
	if err := json.Unmarshal(content, &document); err != nil {
		t.Fatal(err)
	}
	e = editor{rand.New(rand.NewPCG(*seed, uint64(stream))), map[string][]any{}}
	e.survey("", document)
	return e, document
}

// editAtRandom changes up to three fields, and names them.
func (e editor) editAtRandom(document any) (edited []byte, fields []string) {
	paths := slices.Sorted(maps.Keys(e.values))
	for range 1 + e.random.IntN(3) {
		target := paths[1+e.random.IntN(len(paths)-1)]
		document, fields = e.edit("", document, target, 1+e.random.IntN(min(len(e.values[target]), 3))), append(fields, target)
	}
	edited, _ = json.Marshal(document)
	return edited, fields
}

// withoutPanic turns a panic into an error, so that the test can say which edit caused it.
func withoutPanic(try func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return try()
}

// judgeFile returns the commands of the file's report, which may be refused but must otherwise be whole.
func judgeFile(content []byte, original *evidence.Run, style render.Style) (commands []string, judged bool, err error) {
	err = withoutPanic(func() error {
		run, refusal := saved.Read(bytes.NewReader(content))
		if judged = refusal == nil; !judged {
			return nil
		}
		report := diagnose.Judge(run)
		if len(report.Stages) != 11 || report.Summary == "" {
			return fmt.Errorf("the report is not whole: %+v", report)
		}
		for _, f := range report.Findings {
			commands = append(commands, f.Next...)
			for _, m := range f.Mitigations {
				commands = append(commands, m.Command, m.Undo)
			}
		}
		if err := render.JSON(io.Discard, report); err != nil {
			return err
		}
		return render.Compared(io.Discard, compare.Since(original, run, report), style)
	})
	return commands, judged, err
}

var styles = []render.Style{{Width: 80}, {Width: 80, Wide: true}, {Markup: render.Markdown, Wide: true}, {Markup: render.HTML, Wide: true}}

func TestAnEditedRunIsRefusedOrJudged(t *testing.T) {
	var hostile []string
	tried, judged := 0, 0
	for i, recording := range recorded.All() {
		content, err := os.ReadFile(recording.File(t))
		if err != nil {
			t.Fatal(err)
		}
		original := recording.Run(t)
		e, document := newEditor(t, content, i)
		try := func(edited []byte, fields ...string) {
			commands, opened, err := judgeFile(edited, original, styles[tried%len(styles)])
			if err != nil {
				t.Errorf("%s with %s edited: %v", recording.Name, fields, err)
			}
			if tried++; opened {
				judged++
			}
			hostile = append(hostile, slices.DeleteFunc(commands, func(line string) bool { return !strings.Contains(line, commandtest.Mark) })...)
		}
		for range *edits {
			edited, fields := e.editAtRandom(document)
			try(edited, fields...)
		}
		// Probes refer to these parts, so their loss is the likeliest to be missed.
		run := document.(map[string]any)["run"].(map[string]any)
		for _, part := range []string{"request", "manifest", "deletions"} {
			if kept := run[part]; kept != nil {
				run[part] = nil
				edited, _ := json.Marshal(document)
				try(edited, part)
				run[part] = kept
			}
		}
	}
	if judged < tried/2 {
		t.Errorf("only %d of %d files were judged", judged, tried)
	}
	if len(hostile) > 0 {
		commandtest.OnlyValues(t, hostile)
	}
}

func TestFlagsFromAFileOnlyChooseTheCluster(t *testing.T) {
	for flag, opens := range map[string]bool{
		"--context=a b": true, "--server=api.test:6443": true, "--server=https://api.test:6443/": true,
		"--server=https://other.test": false, "delete": false, "--as=root": false, "--context": false, "--insecure-skip-tls-verify=true": false,
	} {
		run := recorded.Scenarios()[0].Run(t)
		run.Target.Server, run.Target.Flags = "https://api.test:6443", []string{flag}
		var file bytes.Buffer
		if err := saved.Write(&file, run); err != nil {
			t.Fatal(err)
		}
		if _, err := saved.Read(&file); (err == nil) != opens || err != nil && !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: %v", flag, err)
		}
	}
}

func TestAnEditedHistoryIsRefusedOrJudged(t *testing.T) {
	judged := 0
	for i, recording := range recorded.Scenarios() {
		run := recording.Run(t)
		if run.Metrics == nil || len(run.Metrics.Window) == 0 {
			continue
		}
		// Each step repeats what the apiserver counted during the run's window.
		past := &evidence.History{Since: run.Started, Until: run.Started.Add(time.Hour), Step: time.Minute, ScrapeInterval: time.Minute}
		for step := range 4 {
			start := run.Started.Add(time.Duration(step) * time.Minute)
			past.Intervals = append(past.Intervals, evidence.Interval{Instance: "a", Start: start, Elapsed: time.Minute, Series: run.Metrics.Window[0].Series})
		}
		past.Flags = []string{"--context=prod"}
		past.Breaks = []evidence.Break{{Instance: "a", Start: past.Intervals[3].End(), End: past.Until, Failed: 9, Hung: 9, Restart: past.Until}}
		var file bytes.Buffer
		if err := saved.WriteHistory(&file, past); err != nil {
			t.Fatal(err)
		}
		e, document := newEditor(t, file.Bytes(), i)
		for round := range 4 * *edits {
			edited, fields := e.editAtRandom(document)
			err := withoutPanic(func() error {
				past, refusal := saved.ReadHistory(bytes.NewReader(edited))
				if refusal != nil {
					return nil
				}
				judged++
				history := diagnose.JudgeHistory(past)
				return errors.Join(render.JSON(io.Discard, history), render.History(io.Discard, history, styles[round%len(styles)]))
			})
			if err != nil {
				t.Errorf("the history of %s with %s edited: %v", recording.Name, fields, err)
			}
		}
	}
	if judged == 0 {
		t.Error("no history was judged")
	}
}
