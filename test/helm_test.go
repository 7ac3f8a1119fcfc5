package test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// chart has the files beside Chart.yaml. A bare name is a template.
type chart map[string]string

// helmCase is a command on a chart, what we must say of it, and so what the real command must do.
type helmCase struct {
	name string
	// before is installed first; prepare runs after that.
	before  chart
	prepare func(helmStand)
	chart   chart
	// args follow "helm", with CHART for the folder.
	args string
	// failsOn has the major versions of Helm on which it fails.
	failsOn string
	// says holds in every case, and saysIfFails only then.
	says, saysIfFails []string
}

const (
	helmUpgrade = "upgrade --install web CHART"
	both        = "3 4"
	// helmValue is given to every command, and must never be seen again.
	helmValue = "c0rrect-h0rse-battery"
)

type helmStand struct {
	stand
	helm string
}

func (s helmStand) write(files chart) string {
	folder := s.t.TempDir()
	all := chart{"./Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}"}
	maps.Copy(all, files)
	for name, content := range all {
		if !strings.Contains(name, "/") {
			name, content = "templates/"+name+".yaml", blockYAML(s.t, content)
		}
		s.Must(os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
		s.Must(os.WriteFile(filepath.Join(folder, name), []byte(s.fill(content)), 0o600))
	}
	return folder
}

// blockYAML spares Helm the flow style, whose braces it would take for JSON or for a template's.
func blockYAML(t *testing.T, content string) string {
	if !strings.HasPrefix(content, "{") {
		return content
	}
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(content), &object.Object); err != nil {
		t.Fatal(err)
	}
	block, _ := yaml.Marshal(object.Object)
	return string(block)
}

func (s helmStand) line(args string, files chart) []string {
	args = strings.Replace(s.fill(cmp.Or(args, helmUpgrade)), "CHART", s.write(files), 1)
	return append(strings.Fields(args), "--set", "phrase="+helmValue)
}

func (s helmStand) run(args ...string) result {
	return finish(s.t, command(s.t, s.kubeconfig, s.helm, args...))
}

func (s helmStand) install(files chart, flags ...string) {
	s.t.Helper()
	if r := s.run(append(s.line("", files), flags...)...); r.code != 0 {
		s.t.Fatal(r)
	}
}

func (c helmCase) check(s helmStand, major string) {
	if c.before != nil {
		s.install(c.before)
	}
	if c.prepare != nil {
		c.prepare(s)
	}
	line, saved := s.line(c.args, c.chart), s.File("run-*.json", "")
	r := s.foretell(slices.Concat([]string{"--save", saved, "--", s.helm}, line)...)
	fails, exit, says := strings.Contains(c.failsOn, major), 0, append([]string{"!" + helmValue}, c.says...)
	if fails {
		exit, says = 1, append(says, c.saysIfFails...)
	}
	for i := range says {
		says[i] = s.fill(says[i])
	}
	r.says(s.t, exit, says...)
	evidence, err := os.ReadFile(saved)
	if s.Must(err); strings.Contains(string(evidence), helmValue) {
		s.t.Error("the saved run has a value")
	}
	if again := reqpath(s.t, "", "diagnose", "--from", saved); !sameReport(r, again) {
		s.t.Errorf("the saved run is judged differently:\n%s", again)
	}
	if real := s.run(line...); (real.code != 0) != fails {
		s.t.Errorf("Helm disagrees:\n%s\nwith:\n%s", real, r)
	} else if *show {
		s.t.Log(real.stderr)
	}
}

// testHelmCommandLines covers what is settled before, or instead of, a report.
func testHelmCommandLines(s helmStand) {
	t, folder := s.t, s.write(chart{"settings": configMapOf("settings", ""), "crds/gizmos.yaml": definitionOf("Gizmo")})
	// A stand-in for Helm notes that it ran, and then hangs in a child.
	fake := filepath.Join(t.TempDir(), "helm")
	s.Must(os.WriteFile(fake, []byte("#!/bin/sh\ntouch \"$0.ran\"\n[ \"$1\" = version ] && exec echo v3.19.0\nsleep 120 & wait"), 0o700))
	for args, says := range map[string]string{
		"uninstall web":                           "only helm install or helm upgrade",
		"secrets upgrade web CHART":               "only helm install or helm upgrade",
		"upgrade web CHART --dry-run=none":        "would undo the dry run",
		"upgrade web CHART --dry-run=false":       "would undo the dry run",
		"upgrade web CHART --post-renderer x":     "it runs a program",
		"upgrade web CHART --dependency-update":   "it writes to the chart",
		"upgrade web CHART --new-flag":            "not known to be safe",
		"upgrade web CHART --description":         "needs an argument",
		"upgrade web CHART -- --dry-run=none":     "a release's name and a chart",
		"upgrade web CHART --namespace=another":   "--namespace and Helm's --namespace differ",
		"upgrade web CHART --dry-run --dry-run=0": "would undo the dry run",
	} {
		r := s.foretell(append([]string{"-n", s.namespace, "--", fake}, strings.Fields(strings.Replace(args, "CHART", folder, 1))...)...)
		if r.says(t, 2, says); strings.Count(r.stderr, "\n") != 1 {
			t.Errorf("want one line:\n%s", r)
		}
	}
	if _, err := os.Stat(fake + ".ran"); err == nil {
		t.Error("Helm was run")
	}
	s.foretell("--", filepath.Join(folder, "helm"), "install", "web", folder).says(t, 2, "is not installed")

	began := time.Now()
	startAlone(s.Lab, command(t, s.kubeconfig, plugin, "diagnose", "--timeout=3s", "--warn-after=10s", "--slow-after=20s", "--", fake, "install", "web", folder))().
		says(t, 3, "raise --timeout")
	if time.Since(began) > time.Minute {
		t.Error("Helm outlived the deadline")
	}

	install := []string{"--", s.helm, "install", "web", folder}
	// A flag's value that looks like a flag stays a value.
	s.foretell(append(install, "--description", "--dry-run=none", "-o", "table", "--debug", "--hide-secret")...).says(t, 0, "would pass")
	s.foretell("--", s.helm, "install", "web", folder+"/absent").says(t, 2, "not found")
	leaky := s.write(chart{"check": "a: {{ fail .Values.phrase }}"})
	s.foretell("--", s.helm, "install", "web", leaky, "--set", "phrase="+helmValue).says(t, 2, "web/templates/check.yaml:1", "!"+helmValue)

	withEnv := func(variable, stdin string, args ...string) result {
		cmd := command(t, s.kubeconfig, plugin, append([]string{"diagnose", "--warn-after=10s", "--slow-after=20s"}, args...)...)
		cmd.Env, cmd.Stdin = append(cmd.Env, variable), strings.NewReader(stdin)
		return finish(t, cmd)
	}
	withEnv("HELM_DRIVER=sql", "", install...).says(t, 2, "HELM_DRIVER")
	withEnv("HELM_DRIVER=configmap", "", install...).says(t, 0, "ConfigMap/sh.helm.release.v1.web.v1")
	withEnv("HELM_KUBEASUSER=nobody", "", install...).says(t, 1, "as nobody")
	s.foretell(append([]string{"--as=nobody"}, install...)...).says(t, 1, "Helm's dry run stopped here", `User "nobody"`)
	named := s.write(chart{"a": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ required \"\" .Values.name }}", "crds/a.yaml": definitionOf("Gizmo")})
	withEnv("HELM_DEBUG=true", "name: piped", "--", s.helm, "install", "web", named, "-f", "-").says(t, 0, "ConfigMap/piped", "gizmos")

	// Only Helm lists Secrets.
	behind := s.With(t)
	behind.Gateway(s.Client, func(w http.ResponseWriter, r *http.Request) bool {
		lists := r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/secrets")
		if lists {
			http.Error(w, "etcdserver: request timed out", http.StatusInternalServerError)
		}
		return lists
	})
	reqpath(t, s.Kubeconfig(behind.Client), "diagnose", "--", s.helm, "upgrade", "web", folder).says(t, 1, "stage 9, etcd", "Helm's dry run stopped")

	for _, drop := range []func(*http.Request){lab.DropQuery, lab.DropBody} {
		damaged := s.Damaging(drop)
		damaged.Namespace = s.namespace + "-new"
		s.kubeconfig = s.Kubeconfig(damaged)
		if r := s.foretell(append(install, "--create-namespace")...); r.code == 0 {
			t.Errorf("nothing could be tried, and yet:\n%s", r)
		}
	}
}

func definitionOf(kind string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {plural: %[1]ss, kind: %[2]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, strings.ToLower(kind), kind)
}
