package classify

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/command/commandtest"
)

func allTemplates() []string {
	templates := []string{diagnoseFile}
	for _, parent := range table() {
		for _, r := range append(parent.variants, parent) {
			templates = append(templates, r.next...)
		}
	}
	slices.Sort(templates)
	return slices.Compact(templates)
}

// A real shell splits each command. It must find the words of the template, and no flag but the template's own.
func TestHostileTextIsOnlyEverAValue(t *testing.T) {
	random, name := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`\{(\w+)\}`)
	var script strings.Builder
	var want []string
	for _, template := range allTemplates() {
		for range 40 {
			captured := values{}
			for _, key := range name.FindAllStringSubmatch(template, -1) {
				captured[key[1]] = PrintableName(commandtest.Hostile(random))
			}
			line := captured.command(template).String()
			if line == "" {
				continue
			}
			words := strings.Fields(strings.ReplaceAll(captured.choose(template), "'", ""))
			for i, word := range words {
				words[i], _ = captured.fill(word, asIs)
				if word[0] != '-' && words[i][0] == '-' {
					t.Errorf("a value became a flag: %s", line)
				}
			}
			fmt.Fprintf(&script, "printf '<%%s>' %s\necho\n", line)
			want = append(want, "<"+strings.Join(words, "><")+">")
		}
	}
	shell := exec.CommandContext(t.Context(), "sh")
	shell.Dir, shell.Stdin = t.TempDir(), strings.NewReader(script.String())
	out, err := shell.CombinedOutput()
	got := strings.Split(strings.TrimSpace(string(out)), "\n")
	if err != nil || len(got) != len(want) || len(want) < len(allTemplates()) {
		t.Fatalf("%d commands gave %d lines: %v", len(want), len(got), err)
	}
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("the shell read %s\nwant %s", got[i], want[i])
		}
	}
}

func TestHostileNamesInMessagesAddNoFlag(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	names := regexp.MustCompile(`\b(?:hook\.shop\.test|cart|shop|ci|owners|compute|pods|list|guard)\b`)
	var lines []string
	for _, w := range wordings {
		for range 20 {
			fault, _ := Message(names.ReplaceAllStringFunc(w.text, func(name string) string {
				return []string{name, commandtest.Hostile(random)}[random.IntN(2)]
			}))
			lines = append(lines, command.Lines(nil, fault.Next...)...)
		}
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, commandtest.Mark) })
	if len(lines) == 0 {
		t.Fatal("no command repeats a name")
	}
	commandtest.OnlyValues(t, lines)
}
