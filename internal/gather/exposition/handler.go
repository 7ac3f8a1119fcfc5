package exposition

import (
	"io"
	"net/http"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// handlerHistograms tell, for each framework's histogram, whether a series belongs to a webhook.
var handlerHistograms = map[string]func(*dto.Metric, evidence.Webhook) bool{
	"controller_runtime_webhook_latency_seconds": func(metric *dto.Metric, w evidence.Webhook) bool {
		return label(metric, "webhook") == w.Path
	},
	"kyverno_admission_review_duration_seconds": func(metric *dto.Metric, w evidence.Webhook) bool {
		kind := strings.ToLower(label(metric, "request_webhook"))
		return kind == "" || strings.HasPrefix(kind, string(w.Phase))
	},
	"gatekeeper_validation_request_duration_seconds": func(_ *dto.Metric, w evidence.Webhook) bool {
		return w.Phase == evidence.Validating && !strings.HasSuffix(w.Path, "/admitlabel")
	},
	"gatekeeper_mutation_request_duration_seconds": func(_ *dto.Metric, w evidence.Webhook) bool { return w.Phase == evidence.Mutating },
}

// Kyverno times each rule of a classic policy, and each CEL policy.
var ruleHistograms = []string{"kyverno_policy_execution_duration_seconds", "kyverno_validating_policy_execution_duration_seconds"}

// ruleLabels is false for a rule that no request waits for: Kyverno audits and generates in the background.
func ruleLabels(metric *dto.Metric) (evidence.Labels, bool) {
	labels := evidence.Labels{
		Family: evidence.RuleTime, Phase: evidence.Mutating, Name: label(metric, "policy_name"), Operation: label(metric, "rule_name"),
	}
	switch label(metric, "rule_type") {
	case "mutate", "imageVerify":
		return labels, true
	case "validate":
		labels.Phase = evidence.Validating
		return labels, label(metric, "policy_validation_mode") != "audit"
	default:
		labels.Phase = evidence.Validating
		return labels, labels.Operation == ""
	}
}

// ReadHandlers decodes the metrics of the server behind some webhooks: controller-runtime, Kyverno or Gatekeeper.
// A histogram appears with its first call, so none is no error.
func ReadHandlers(body io.Reader, header http.Header, webhooks []evidence.Webhook) (Scrape, error) {
	wants := func(family string) bool {
		return handlerHistograms[family] != nil || slices.Contains(ruleHistograms, family)
	}
	return read(body, header, wants, func(family string, metric *dto.Metric) []evidence.Labels {
		counted := sets.New[evidence.Labels]()
		for _, w := range webhooks {
			if belongs := handlerHistograms[family]; belongs != nil && belongs(metric, w) {
				counted.Insert(evidence.Labels{Family: evidence.HandlerTime, Name: w.Name, Phase: w.Phase, Operation: family})
			}
		}
		if labels, waitedFor := ruleLabels(metric); waitedFor && slices.Contains(ruleHistograms, family) {
			counted.Insert(labels)
		}
		return counted.UnsortedList()
	})
}
