package exposition

import (
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestHandlerHistograms(t *testing.T) {
	histogram := func(name, labels, sum string) string {
		return name + "_sum{" + labels + "} " + sum + "\n" + name + "_count{" + labels + "} 2\n"
	}
	family := func(name string, lines ...string) string {
		return "# TYPE " + name + " histogram\n" + strings.Join(lines, "")
	}
	const runtime, kyverno, gatekeeper = "controller_runtime_webhook_latency_seconds", "kyverno_admission_review_duration_seconds", "gatekeeper_validation_request_duration_seconds"
	webhook := evidence.Webhook{WebhookRef: evidence.WebhookRef{Phase: evidence.Validating}, Path: "/v1/admit"}
	for name, exposition := range map[string]string{
		"controller-runtime": family(runtime, histogram(runtime, `webhook="/v1/admit"`, "3"), histogram(runtime, `webhook="/other"`, "9")),
		"Kyverno": family(kyverno, histogram(kyverno, `request_webhook="ValidatingWebhookConfiguration"`, "3"),
			histogram(kyverno, `request_webhook="MutatingWebhookConfiguration"`, "9")),
		"Gatekeeper, which has both": family(gatekeeper, histogram(gatekeeper, `admission_status="allow"`, "2.5")) + family(runtime, histogram(runtime, `webhook="/v1/admit"`, "3")),
	} {
		got, err := ReadHandlers(strings.NewReader(exposition), nil, []evidence.Webhook{webhook})
		if calls := series.Set(got.Series).Handling(webhook.WebhookRef).Histogram(); err != nil || calls.Count != 2 || calls.Sum != 3 {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
	if got, _ := ReadHandlers(strings.NewReader("<html>hello</html>\n"), nil, []evidence.Webhook{webhook}); len(got.Series) != 0 {
		t.Errorf("a page without metrics gave %+v", got)
	}
}
