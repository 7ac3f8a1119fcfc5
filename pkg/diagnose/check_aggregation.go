package diagnose

import (
	"fmt"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func apiServiceUnavailable(v *view) (findings []Finding) {
	report := func(name string, basis Basis, evidence ...string) *Finding {
		findings = append(findings, Finding{
			Stage: stage.Aggregation, Status: Fail, Culprit: name, Basis: basis, impact: blocksOthers,
			Summary:  "APIService " + name + " is unavailable",
			Evidence: append(evidence, "its requests get 503, discovery is incomplete, and deleted namespaces stay Terminating"),
			Next:     []string{text.Kubectl("describe", "apiservice", name)},
		})
		return &findings[len(findings)-1]
	}
	for _, service := range v.APIServices {
		if service.Unavailable {
			f := report(service.Name, FromConfig, fmt.Sprintf("%s for %s: %s", service.Reason, text.Span(v.now.Sub(service.Since)), text.Shorten(service.Message, 400)))
			f.Next = append(f.Next, showBackends(service.Service))
		}
	}
	if !v.read("apiservices") {
		for _, name := range v.history.of(evidence.APIServiceDown).where(func(s evidence.Series) bool { return s.Value > 0 }).names() {
			report(name, FromMetrics, "the apiserver's gauge aggregator_unavailable_apiservice says so")
		}
	}
	return findings
}

func showBackends(service evidence.ServicePort) string {
	return text.Kubectl("-n", service.Namespace, "describe", "service", service.Name)
}
