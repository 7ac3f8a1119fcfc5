package metrics

import (
	"io"
	"net/http"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// HandlerTotals is what a webhook's server has counted for that webhook since it started.
type HandlerTotals struct {
	ProcessStart float64
	Calls        int
	Total        time.Duration
}

// handlerHistograms tell, for each framework's histogram, whether a series belongs to a webhook.
var handlerHistograms = map[string]func(*dto.Metric, evidence.Webhook) bool{
	"controller_runtime_webhook_latency_seconds": func(metric *dto.Metric, w evidence.Webhook) bool {
		return label(metric, "webhook") == w.Path
	},
	"kyverno_admission_review_duration_seconds": func(metric *dto.Metric, w evidence.Webhook) bool {
		kind := strings.ToLower(label(metric, "request_webhook"))
		return kind == "" || strings.HasPrefix(kind, string(w.Phase))
	},
	"gatekeeper_validation_request_duration_seconds": inPhase(evidence.Validating),
	"gatekeeper_mutation_request_duration_seconds":   inPhase(evidence.Mutating),
}

func inPhase(phase evidence.Phase) func(*dto.Metric, evidence.Webhook) bool {
	return func(_ *dto.Metric, w evidence.Webhook) bool { return w.Phase == phase }
}

// ReadHandler decodes the metrics of a webhook's own server: controller-runtime, Kyverno or Gatekeeper.
// A histogram appears with its first call, so none is no error.
func ReadHandler(body io.Reader, header http.Header, webhook evidence.Webhook) (HandlerTotals, error) {
	var start float64
	byFamily := map[string]HandlerTotals{}
	err := decode(body, header, visitor{
		wants: func(family string) bool { return handlerHistograms[family] != nil || family == processStart },
		visit: func(family string, metric *dto.Metric) {
			if family == processStart {
				start = value(metric)
			} else if belongs := handlerHistograms[family]; belongs != nil && belongs(metric, webhook) {
				totals := byFamily[family]
				totals.Calls += int(observations(metric.GetHistogram()))
				totals.Total += time.Duration(metric.GetHistogram().GetSampleSum() * float64(time.Second))
				byFamily[family] = totals
			}
		},
	})
	if err != nil {
		return HandlerTotals{}, err
	}
	// Gatekeeper is built on controller-runtime, and counts each call in both histograms.
	var best HandlerTotals
	for _, totals := range byFamily {
		if totals.Total >= best.Total {
			best = totals
		}
	}
	best.ProcessStart = start
	return best, nil
}
