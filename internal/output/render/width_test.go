package render

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

const narrowestTerminal = 40

// mustFit lets only a command, or a word that is longer than its room, run past the edge.
func mustFit(t *testing.T, name string, report *diagnose.Report, style Style) {
	t.Helper()
	out := drawn(t, report, style)
	commands := map[string]bool{}
	for _, f := range report.Findings {
		for _, line := range f.Next {
			commands["next: "+line], commands[line] = true, true
		}
		for _, m := range f.Mitigations {
			for line := range strings.Lines(m.Command) {
				commands[strings.TrimSpace(line)] = true
			}
		}
	}
	for line := range strings.SplitSeq(out, "\n") {
		words := strings.Fields(line)
		isCommand := commands[strings.TrimSpace(line)] || strings.Contains(line, "kubectl ")
		if utf8.RuneCountInString(line) > style.Width && !isCommand && len(words[len(words)-1]) < narrowestColumn {
			t.Errorf("%s at %d columns: %q", name, style.Width, line)
		}
	}
	flat := strings.Join(strings.Fields(out), " ")
	for _, row := range report.Rows() {
		if !strings.Contains(flat, row.ID.Name()+" "+statusWord(row.Status)) || !strings.Contains(flat, row.Summary) {
			t.Fatalf("%s at %d columns lacks the row of %s:\n%s", name, style.Width, row.ID, out)
		}
	}
}

func TestTextFitsEveryWidth(t *testing.T) {
	for _, name := range []string{"v1-cluster.json", "v1-manifest.json"} {
		report := savedReport(t, name)
		for width := narrowestTerminal; width <= 100; width += 3 {
			mustFit(t, name, report, Style{Width: width, Terminal: true, Wide: width%2 == 1})
		}
	}
}

func TestEveryRecordingFitsANarrowTerminal(t *testing.T) {
	for _, recording := range recorded.All() {
		mustFit(t, recording.Name, diagnose.Judge(recording.Run(t)), Style{Width: narrowestTerminal, Terminal: true})
	}
}
