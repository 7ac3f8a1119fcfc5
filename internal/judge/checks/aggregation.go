package checks

import (
	"fmt"
	"net/http"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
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

// showBackend lists the Services that there are, where the APIService's own is gone.
func showBackend(service evidence.APIService) command.Command {
	if service.Reason == "ServiceNotFound" {
		return command.Kubectl(service.Service.Namespace, "get services")
	}
	return advice.ShowService(service.Service)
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
			report(service.Name, finding.FromConfig, seen, showBackend(service))
		}
	}
	for _, gauge := range in.SinceStart.Of(evidence.APIServiceDown) {
		if gauge.Value > 0 && !in.Listed("apiservices") && len(in.APIServices) == 0 {
			report(gauge.Name, finding.FromMetrics, "the apiserver's gauge aggregator_unavailable_apiservice says so")
		}
	}
	return append(findings, apiServiceFailing(in)...)
}

// refusedByAggregated reports an aggregated server's 401, or its 403 for an anonymous user. Either is about the apiserver's
// front-proxy certificate: the user's own credential never gets that far, and has passed other requests.
func refusedByAggregated(in Input, a *facts.Attempts) bool {
	passedOn := a.Kind == evidence.ProbeAggregated || in.IsAggregated(a)
	refused := a.Code == http.StatusUnauthorized || a.Code == http.StatusForbidden && a.Fault.Kind == classify.Anonymous
	return passedOn && refused && in.User != nil && Anonymous(in) == nil && !plainReadsFail(in)
}

func refusesAPIServer(name string) Finding {
	return Finding{
		Stage: stage.Aggregation, Culprit: name,
		Summary:  "the server behind APIService " + name + " refuses the apiserver's front-proxy certificate",
		Evidence: []string{"your own credential is fine: each apiserver's --proxy-client-cert-file must fit the requestheader CA and names in this ConfigMap"},
		Next:     next(command.Kubectl("kube-system", "get configmap extension-apiserver-authentication -o yaml"), command.New(command.DescribeAPIService, name)),
	}
}

// apiServiceFailing reports an APIService that is marked available, and yet fails through some or all of the apiservers.
func apiServiceFailing(in Input) (findings []Finding) {
	for _, a := range in.All(evidence.ProbeAggregated) {
		var bad []*facts.Attempts
		for _, p := range a.Tries {
			try := in.RepresentedBy(p, a.Tries)
			if refusedByAggregated(in, try) || p.Answered() && p.Code >= http.StatusInternalServerError && !plainReadsFail(in) {
				bad = append(bad, try)
			}
		}
		if len(bad) == 0 {
			continue
		}
		f := refusesAPIServer(a.Subject)
		if !refusedByAggregated(in, bad[0]) {
			f.Summary, f.Evidence, f.Next = "APIService "+a.Subject+" is marked available, but its server fails", nil, f.Next[1:]
		}
		if len(bad) < len(a.Tries) {
			f.Summary += fmt.Sprintf(" on %d of %d connections", len(bad), len(a.Tries))
		}
		findings = append(findings, failed(f, bad[:1]))
	}
	return findings
}
