package manual

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// An output in the docs is a console block below a comment that says where it comes from:
//
//	<!-- recorded SCENARIO: diagnose ... -->   from the scenario's recording, through --from
//	<!-- saved: history ... -->                from the newest saved history, through --from
//	<!-- live SCENARIO: COMMAND ... -->        from the scenario, staged in the lab
//	<!-- offline: COMMAND ... -->              from a command that needs no cluster
//
// With ", 1 paragraph" or ", 2 paragraphs" before the colon, the rest is left out.
var markedOutput = regexp.MustCompile("(?m)^<!-- (recorded|saved|live|offline) ?([\\w-]*)(?:, (\\d) paragraphs?)?: (.+) -->\n```console\n((?s:.*?))^```$")

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n.*?^```$")
	colourCode  = regexp.MustCompile("\x1b\\[([0-9;]*)m")
)

const prompt = "$ kubectl reqpath "

type output struct {
	source, scenario, command string
	// paragraphs is 0 for all of them.
	paragraphs int
}

func TestGeneratedOutputs(t *testing.T) {
	for _, page := range pages(t) {
		filled := markedOutput.ReplaceAllStringFunc(read(t, page), func(block string) string {
			parts := markedOutput.FindStringSubmatch(block)
			o := output{source: parts[1], scenario: parts[2], command: parts[4]}
			o.paragraphs, _ = strconv.Atoi(parts[3])
			shown := parts[5]
			if o.source != "live" || *live {
				t.Run(page+" "+o.command, func(t *testing.T) { shown = o.text(t) })
			} else if !strings.HasPrefix(shown, prompt+o.command+"\n") {
				t.Errorf("%s has no output of %q: run make docs-live", page, o.command)
			}
			marker, _, _ := strings.Cut(block, "\n")
			return marker + "\n```console\n" + shown + "```"
		})
		keepCurrent(t, page, filled)
	}
}

func TestNoOutputIsWrittenByHand(t *testing.T) {
	for _, page := range pages(t) {
		for _, block := range fencedBlock.FindAllStringSubmatch(markedOutput.ReplaceAllString(read(t, page), ""), -1) {
			if !slices.Contains([]string{"sh", "go", "yaml", "promql"}, block[1]) {
				t.Errorf("%s: this needs a language, or a comment that says which run it is from:\n%s", page, block[0])
			}
		}
	}
}

func (o output) text(t *testing.T) string {
	text := colourCode.ReplaceAllString(o.run(t), "")
	if paragraphs := strings.Split(text, "\n\n"); o.paragraphs > 0 && len(paragraphs) > o.paragraphs {
		return strings.Join(paragraphs[:o.paragraphs], "\n\n") + "\n...\n"
	}
	return text
}

// run returns the command line and its output, as a terminal gets them.
func (o output) run(t *testing.T) string {
	// Words are split at spaces, except within double quotes.
	words := csv.NewReader(strings.NewReader(o.command))
	words.Comma = ' '
	args, err := words.Read()
	must(t, err)
	t.Setenv("KUBECONFIG", "")
	switch o.source {
	case "recorded":
		asRecorded := append([]string{"diagnose"}, scenarioNamed(t, o.scenario).Args...)
		if len(args) < len(asRecorded) || !slices.Equal(args[:len(asRecorded)], asRecorded) {
			t.Fatalf("%s was recorded as %q", o.scenario, asRecorded)
		}
		args = append([]string{"diagnose", "--from", recordingOf(t, o.scenario)}, args[len(asRecorded):]...)
	case "saved":
		const formatVersion = 3
		args = []string{"history", "--from", recorded.History(formatVersion).File(t)}
	case "live":
		l := lab.New(t)
		scenarioNamed(t, o.scenario).Stage(l)
		t.Setenv("KUBECONFIG", l.Kubeconfig(l.Client))
	}
	return prompt + o.command + "\n" + onTerminal(t, args...)
}

func scenarioNamed(t *testing.T, name string) scenario.Scenario {
	all := scenario.All()
	at := slices.IndexFunc(all, func(s scenario.Scenario) bool { return s.Name == name })
	if at < 0 {
		t.Fatalf("there is no scenario %q", name)
	}
	return all[at]
}

// recordingOf returns the path of a scenario's saved run, alone in its folder.
func recordingOf(t *testing.T, name string) string {
	all := recorded.Scenarios()
	at := slices.IndexFunc(all, func(r recorded.Recording) bool { return r.Name == name })
	if at < 0 {
		t.Fatalf("there is no recording %q", name)
	}
	return all[at].File(t)
}
