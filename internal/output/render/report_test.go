package render

import (
	"os"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
)

var everyStyle = map[string]Style{
	"table": {Width: 80}, "wide": {Width: 80, Wide: true}, "markdown": {Markup: Markdown, Wide: true}, "html": {Markup: HTML, Wide: true},
}

func savedReport(t *testing.T, name string) *diagnose.Report {
	t.Helper()
	file, err := os.Open("../../../pkg/saved/testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	run, err := saved.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	return diagnose.Judge(run)
}

func drawn(t *testing.T, report *diagnose.Report, style Style) string {
	t.Helper()
	var out strings.Builder
	if err := Report(&out, report, style); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEveryFormatHasTheSameTables(t *testing.T) {
	report := savedReport(t, "v1-cluster.json")
	report.Webhooks[0].HandlerSeconds = new(0.123)
	report.Traffic.Rejections = []diagnose.WebhookRejections{{Webhook: "busy", Calls: 4321}}
	for format, style := range everyStyle {
		out := strings.ToLower(strings.Join(strings.Fields(drawn(t, report, style)), " "))
		for _, want := range []string{"handler 123ms", "4321", "p99 within", "failed open", report.Probes[0].AuditID} {
			if style.Wide && !strings.Contains(out, want) {
				t.Errorf("%s lacks %q", format, want)
			}
		}
	}
}

func TestEveryFormatHasCandidatesPoliciesAndMitigations(t *testing.T) {
	report := savedReport(t, "v1-cluster.json")
	f := &report.Findings[0]
	f.Candidates = []string{"authz", "etcd"}
	f.Policies = []diagnose.Policy{{Name: "images", Rule: "signed", Message: "no signature", Seconds: new(1.5)}}
	f.Mitigations = []diagnose.Mitigation{{Command: "kubectl patch it", Risk: "nothing is checked", Undo: "kubectl restore it"}}
	for format, style := range everyStyle {
		rest := strings.Join(strings.Fields(drawn(t, report, style)), " ")
		for _, want := range []string{
			"policy images, rule signed takes 1.50s: no signature", "authz, etcd", "next:", f.Next[0],
			"this changes the cluster", "nothing is checked", "kubectl patch it", "undo:", "kubectl restore it",
		} {
			var found bool
			if _, rest, found = strings.Cut(rest, want); !found {
				t.Fatalf("%s lacks %q in its place", format, want)
			}
		}
	}
}
