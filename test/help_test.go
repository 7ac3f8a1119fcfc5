package test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestOfflineHelpLeadsWithExamples(t *testing.T) {
	for _, name := range commandNames(t) {
		r := reqpath(t, "", strings.Fields(name+" --help")...)
		sections := strings.Split(r.stdout, "\n\n")
		if r.code != 0 || len(sections) < 3 || !strings.HasPrefix(sections[1], "Examples:") ||
			!strings.Contains(sections[1], "kubectl reqpath "+name) {
			t.Errorf("the help of %q does not lead with examples:\n%s", name, r)
		}
		if strings.Contains(r.stdout, "--tls-server-name") || !strings.Contains(r.stdout, "Usage:\n  kubectl reqpath") {
			t.Errorf("the help of %q has rare flags, or the binary's name:\n%s", name, r)
		}
	}
	if r := reqpath(t, "", "options"); !strings.Contains(r.stdout, "--tls-server-name") {
		t.Errorf("options lacks the rare flags:\n%s", r)
	}
}

func TestOfflineVersion(t *testing.T) {
	plain := reqpath(t, "", "version")
	for _, format := range []string{"json", "yaml"} {
		var got struct{ APIVersion, Kind, Version string }
		r := reqpath(t, "", "version", "-o", format)
		err := yaml.Unmarshal([]byte(r.stdout), &got)
		if err != nil || got.APIVersion != "reqpath/v1" || got.Kind != "Version" ||
			!strings.HasPrefix(plain.stdout, "kubectl reqpath "+got.Version+" (") {
			t.Errorf("%v\n%s\n%s", err, r, plain)
		}
	}
}

func TestOfflineCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		if r := reqpath(t, "", "completion", shell); r.code != 0 || !strings.Contains(r.stdout, "# "+shell+" completion") {
			t.Errorf("%s:\n%s", shell, r)
		}
	}
	if r := reqpath(t, "", "completion", "csh"); r.code != 2 || strings.Count(r.stderr, "\n") != 1 {
		t.Errorf("an unknown shell:\n%s", r)
	}

	binaries, err := lab.Binaries()
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "kubectl_complete-reqpath"), []byte(reqpath(t, "", "completion", "kubectl").stdout),
		0o700); err != nil {
		t.Fatal(err)
	}
	for typed, want := range map[string]string{"dia": "diagnose", "diagnose -o mark": "markdown", "diagnose --compa": "--compare",
		"diagnose --tls-s": "--tls-server-name"} {
		cmd := command(t, "", filepath.Join(binaries, "kubectl"), strings.Fields("__complete reqpath "+typed)...)
		cmd.Env = append(cmd.Env, "PATH="+folder+string(os.PathListSeparator)+filepath.Dir(plugin))
		if r := finish(t, cmd); !slices.Contains(strings.Fields(r.stdout), want) {
			t.Errorf("kubectl does not complete %q:\n%s", typed, r)
		}
	}
}
