package manual

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

func TestRecordedReportsFitTheSchema(t *testing.T) {
	schema := LoadSchema(t, schemaFile)
	for _, recording := range recorded.All() {
		t.Run(recording.Name, func(t *testing.T) {
			t.Parallel()
			var report strings.Builder
			must(t, render.JSON(&report, diagnose.Judge(recording.Run(t))))
			schema.Check(t, report.String())
		})
	}
}

func TestTheSchemaRefusesABrokenReport(t *testing.T) {
	schema := LoadSchema(t, schemaFile)
	report := inPipe(t, "diagnose", "-o", "json", "--from", recordingOf(t, "slow-webhook"))
	for field, value := range map[string]any{"kind": "Fleet", "findings": nil, "cause": "a webhook", "status": 1} {
		var document map[string]any
		must(t, json.Unmarshal([]byte(report), &document))
		document[field] = value
		if schema.Validate(document) == nil {
			t.Errorf("it accepts %s: %v", field, value)
		}
	}
}

func TestEveryKindFitsTheSchema(t *testing.T) {
	schema := LoadSchema(t, schemaFile)
	l := lab.Start(t)
	l.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")
	l.Validating(lab.Webhook{Name: "down.example.com", URL: "https://" + lab.ClosedPort})
	t.Setenv("KUBECONFIG", l.Kubeconfig(l.Client))
	earlier := recordingOf(t, "slow-webhook")
	// History needs a Prometheus, so the tests of that command check it.
	kinds := []string{"History"}
	for _, args := range [][]string{
		{"diagnose", "--compare", earlier},
		{"diagnose", "--from", filepath.Dir(earlier), "--contexts=*"},
		{"timeline", "configmap/settings"},
		{"top", "--for=500ms"},
		{"monitor", "--for=1ms"},
		{"whoami-can"},
		{"whoami-can", "create", "pods"},
		{"whoami-can", "get", "secrets", "--as=ana"},
		{"who-can", "get", "secrets"},
		{"explain", "etcdserver: request timed out"},
		{"version"},
	} {
		kinds = append(kinds, schema.Check(t, inPipe(t, append(args, "-o", "json")...))...)
	}
	for kind := range Documents {
		if !slices.Contains(kinds, kind) {
			t.Errorf("no command printed a %s", kind)
		}
	}
}
