package test

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const exampleObjects = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: nginx}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-1}}
`

const (
	exampleError = "Error from server: etcdserver: request timed out\n"
	exampleAudit = `{"kind":"Event","apiVersion":"audit.k8s.io/v1","stage":"ResponseComplete","verb":"create","requestURI":"/api/v1/pods",` +
		`"responseStatus":{"code":500,"message":"etcdserver: request timed out"},"stageTimestamp":"2026-01-02T03:00:00.000000Z"}` + "\n"
)

// exampleFiles are those that the examples read.
func exampleFiles() map[string]string {
	var rotated bytes.Buffer
	packer := gzip.NewWriter(&rotated)
	_, _ = packer.Write([]byte(exampleAudit))
	_ = packer.Close()
	return map[string]string{
		"app.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}", "audit.log": exampleAudit, "audit-1.log.gz": rotated.String(),
		"kube-apiserver.log": `E0102 03:00:00.000000 1 status.go:71] apiserver received an error: etcdserver: request timed out` + "\n",
	}
}

// inLab changes no more in an example than what would take long, or would leave the lab.
var inLab = []struct{ pattern, replacement string }{
	// Other programs' errors come on stdin, and nothing reads our output.
	{`^.* \| (kubectl reqpath)`, "$1"},
	{` \| .*`, ""},
	{`--(window|for|interval)[= ]\S+`, "--$1=1s"},
	{`reqpath (monitor|top)`, "reqpath $1 --for=1s"},
	{`--listen \S+`, "--listen 127.0.0.1:0"},
	{`reqpath history`, "reqpath history --prometheus x"},
	{`--prometheus[= ]\S+`, "--prometheus $$PROMETHEUS"},
}

var remoteURL = regexp.MustCompile(`\w+://\S+`)

// examplesOf returns the shell lines in a command's help. The empty name is the plugin itself.
func examplesOf(t *testing.T, name string) (lines []string) {
	_, help, _ := strings.Cut(reqpath(t, "", strings.Fields(name+" --help")...).stdout, "Examples:\n")
	for line := range strings.Lines(help) {
		if line != "\n" && !strings.HasPrefix(line, "  ") {
			break
		}
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}

// commandNames are those that the plugin completes, and the empty one for itself.
func commandNames(t *testing.T) []string {
	return append(slices.DeleteFunc(completions(t, ""), func(name string) bool { return name == "help" }), "")
}

func TestEveryExampleInTheHelpRuns(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	l.Apply(exampleObjects)
	kubeconfig := l.Contexts(map[string]lab.Client{"prod-eu": l.Client, "edge-1": l.Client})
	if r := kubectl(t, l, kubeconfig, "config", "use-context", "prod-eu"); r.code != 0 {
		t.Fatal(r)
	}
	prometheus := l.StartPrometheus()
	for _, name := range commandNames(t) {
		folder, examples := t.TempDir(), examplesOf(t, name)
		l.Must(os.MkdirAll(filepath.Join(folder, ".local", "bin"), 0o700))
		for file, content := range exampleFiles() {
			l.Must(os.WriteFile(filepath.Join(folder, file), []byte(content), 0o600))
		}
		if len(examples) == 0 {
			t.Errorf("%q has no examples", name)
		}
		for _, example := range examples {
			line := example
			for _, change := range inLab {
				line = regexp.MustCompile(change.pattern).ReplaceAllString(line, change.replacement)
			}
			if remoteURL.MatchString(line) {
				t.Fatalf("%s would leave the lab", line)
			}
			cmd := command(t, kubeconfig, "bash", "-c", "PATH="+l.Binary("")+":$PATH; HOME=$PWD; "+line)
			cmd.Env = append(cmd.Env, "PROMETHEUS="+prometheus.URL)
			cmd.Dir, cmd.Stdin = folder, strings.NewReader(exampleError)
			// Exits 1 and 3 are answers, which must then be printed.
			if r := finish(t, cmd); r.code == 2 || r.code > 3 || r.code > 0 && r.stdout == "" || strings.Contains(r.stderr, "error") {
				t.Errorf("%s\nwas run as %s\n%s", example, line, r)
			}
		}
	}
}
