package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// k9sPlugin has the fields of k9s's schema that we use.
type k9sPlugin struct {
	ShortCut    string   `json:"shortCut"`
	Description string   `json:"description"`
	Scopes      []string `json:"scopes"`
	Command     string   `json:"command"`
	Args        []string `json:"args"`
}

const k9sObjects = `
{apiVersion: v1, kind: Node, metadata: {name: web}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: web}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: nginx}]}}
`

var (
	k9sShortCut = regexp.MustCompile(`^Shift-[A-Z]$`)
	k9sVariable = regexp.MustCompile(`\$[\w-]+`)
)

func TestK9sPlugins(t *testing.T) {
	var file struct {
		Plugins map[string]k9sPlugin `json:"plugins"`
	}
	must(t, yaml.UnmarshalStrict([]byte(read(t, "deploy/k9s/reqpath.yaml")), &file))
	if len(file.Plugins) == 0 {
		t.Fatal("no plugins")
	}
	l := lab.Start(t)
	l.Apply(k9sObjects)
	// A name may hold anything, and must not reach the shell as code.
	const context = `prod "$(exit 1)"; eu`
	kubeconfig := l.Contexts(map[string]lab.Client{context: l.Client})
	keys := map[string]string{}
	for name, plugin := range file.Plugins {
		t.Run(name, func(t *testing.T) {
			if !k9sShortCut.MatchString(plugin.ShortCut) || plugin.Description == "" || len(plugin.Scopes) == 0 {
				t.Fatalf("k9s needs a key, a description and scopes: %+v", plugin)
			}
			for _, scope := range plugin.Scopes {
				key := plugin.ShortCut + " in " + scope
				if other := keys[key]; other != "" {
					t.Errorf("%s also has %s", other, key)
				}
				keys[key] = name
			}
			called := plugin.press(t, map[string]string{
				"$KUBECONFIG": kubeconfig, "$CONTEXT": context, "$NAMESPACE": "default", "$NAME": "web", "$RESOURCE_NAME": plugin.Scopes[0],
			})
			if called[0] != kubeconfig || called[1] != "reqpath" {
				t.Fatalf("kubectl got %q", called)
			}
			t.Setenv("KUBECONFIG", kubeconfig)
			if inPipe(t, called[2:]...) == "" {
				t.Errorf("%q prints nothing", called[2:])
			}
		})
	}
}

// press runs the plugin as k9s does, and returns the KUBECONFIG and the arguments that kubectl gets.
func (p k9sPlugin) press(t *testing.T, variables map[string]string) []string {
	var args []string
	for _, arg := range p.Args {
		args = append(args, k9sVariable.ReplaceAllStringFunc(arg, func(variable string) string {
			if variables[variable] == "" {
				t.Fatalf("k9s does not set %s", variable)
			}
			return variables[variable]
		}))
	}
	folder := t.TempDir()
	kubectl := filepath.Join(folder, "kubectl")
	must(t, os.WriteFile(kubectl, []byte("#!/bin/sh\nprintf '%s\\n' \"$KUBECONFIG\" \"$@\" >\"$0.called\"\n"), 0o700))
	cmd := exec.CommandContext(t.Context(), p.Command, args...)
	cmd.Env = []string{"PATH=" + folder + string(os.PathListSeparator) + os.Getenv("PATH")}
	cmd.Stdin = strings.NewReader("\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return strings.Split(strings.TrimSpace(read(t, kubectl+".called")), "\n")
}
