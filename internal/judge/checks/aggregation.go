package checks

import (
	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func aggregationRow(in Input) Row {
	switch listed := in.Listed("apiservices"); {
	case listed && len(in.APIServices) == 0:
		return works("no aggregated APIs")
	case listed:
		return works(text.Count(len(in.APIServices), "APIService") + " available")
	case len(in.SinceStart.Of(evidence.APIServiceDown)) > 0:
		return works("no APIService is down")
	default:
		return unseen(wording.Obstacle(in.Lookup("list", "apiservices")))
	}
}

func apiServiceUnavailable(in Input) (findings []Finding) {
	report := func(name string, basis finding.Basis, seen string, more ...command.Command) {
		findings = append(findings, Finding{
			Stage: stage.Aggregation, Status: finding.Fail, Culprit: name, Basis: basis, Impact: finding.BlocksOthers,
			Summary:  "APIService " + name + " is unavailable",
			Evidence: []string{seen, "its requests get 503, discovery is incomplete, and deleted namespaces stay Terminating"},
			Next:     append(next(command.New(command.DescribeAPIService, name)), more...),
		})
	}
	for _, service := range in.APIServices {
		switch {
		case service.Unavailable && service.Service.Name == "":
			report(service.Name, finding.FromProbe, "discovery marks its group as stale, and a request to it gets 503")
		case service.Unavailable:
			seen := service.Reason + " for " + text.Span(in.Now.Sub(service.Since)) + ": " + wording.Quote(service.Message)
			report(service.Name, finding.FromConfig, seen, advice.ShowService(service.Service))
		}
	}
	for _, gauge := range in.SinceStart.Of(evidence.APIServiceDown) {
		if gauge.Value > 0 && !in.Listed("apiservices") && len(in.APIServices) == 0 {
			report(gauge.Name, finding.FromMetrics, "the apiserver's gauge aggregator_unavailable_apiservice says so")
		}
	}
	return findings
}
