// Package advice adds to a finding what to look at next, and the changes that would relieve it. Nothing here decides what is wrong.
package advice

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// ListWebhooks, ShowConfiguration and ShowService are commands to suggest.
func ListWebhooks(phase evidence.Phase) command.Command {
	return command.New("kubectl get %swebhookconfigurations -o custom-columns='NAME:.metadata.name,WEBHOOKS:.webhooks[*].name'", string(phase))
}

func ShowConfiguration(w evidence.Webhook) command.Command {
	return command.New("kubectl get %swebhookconfiguration %s -o yaml", string(w.Phase), w.Configuration)
}

func ShowService(service evidence.ServicePort) command.Command {
	return command.Kubectl(service.Namespace, "describe service %s", service.Name)
}

// NamedRequestFor is the request that would test a webhook which a plain run cannot reach. It is no command for any other.
func NamedRequestFor(f *facts.Facts, w evidence.Webhook) command.Command {
	if left := f.Unprobed(w); left.Why == "" || left.Idle || f.Request != nil {
		return command.Command{}
	}
	for _, rule := range w.Rules {
		switch {
		case slices.Contains(rule.Resources, "pods/eviction"):
			return command.New("kubectl reqpath diagnose evict pod/NAME")
		case slices.Equal(rule.Operations, []registration.OperationType{registration.Delete}) && len(rule.Resources) > 0:
			resource, _, _ := strings.Cut(rule.Resources[0], "/")
			if group := cmp.Or(rule.APIGroups...); len(rule.APIGroups) == 1 && group != "" && group != "*" {
				resource += "." + group
			}
			if strings.HasPrefix(resource, "*") {
				resource = "TYPE"
			}
			return command.New("kubectl reqpath diagnose delete %s/NAME", resource)
		}
	}
	return command.Command{}
}

// Runnable reports whether a command is of use here: the platform has what it reads, and this user is not known to be refused it.
func Runnable(f *facts.Facts, c command.Command) bool {
	if !WithinReach(f, c) || c.Needs.ControlPlane && (f.Platform.Name != "" || f.Denied(probeset.ControlPlaneLogs)) {
		return false
	}
	reads := c.Needs.Read
	return reads == "" || !slices.ContainsFunc(f.Sent, func(p evidence.Probe) bool {
		// With --as, only lookups are made as the user who would run the command.
		ours := f.Target.As == "" || !probeset.Has(p.Kind, probeset.TestsPath)
		target := p.Access.URL == reads || p.Access.Resource == reads || p.Access.Resource == reads+"s"
		return target && ours && p.Method == http.MethodGet && probeset.Forbidden(p)
	})
}

// AboutServiceRange begins a finding about a range that was counted. Addresses are allocated just before validation.
func AboutServiceRange(f *facts.Facts) finding.Finding {
	r := f.ServiceRange
	return finding.Finding{
		Stage: stage.Schema, Status: finding.Fail, Culprit: strings.Join(r.CIDRs, ", "),
		Evidence: []string{
			fmt.Sprintf("Services hold %d of its %d addresses; a dry run allocates none, and passes", r.Used, r.Size),
			"delete Services that are not used, or from Kubernetes 1.33 add a ServiceCIDR",
		},
		Next: []command.Command{command.New(command.ListServices)},
	}
}

// AboutPolicies adds the policies that an engine's denial lists, and the command that shows each.
func AboutPolicies(found finding.Finding, denial classify.Fault) finding.Finding {
	for _, policy := range denial.Policies {
		found.Policies = append(found.Policies, finding.Policy{Name: policy.Name, Rule: policy.Rule, Message: wording.Quote(policy.Message)})
		found.Next = append(slices.Clip(found.Next), policy.Next)
	}
	return found
}
