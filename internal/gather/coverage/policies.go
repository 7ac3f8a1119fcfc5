package coverage

import (
	"cmp"
	"context"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// hasPolicies spares most clusters the discovery that policies take.
func hasPolicies(ctx context.Context, s *session.Session) bool {
	resource := registration.SchemeGroupVersion.WithResource("validatingadmissionpolicies")
	request := apiclient.List(resource, "").Cached().Accepting(apiclient.MetadataList)
	return len(session.Lookup[metav1.PartialObjectMetadataList](ctx, s, request).Items) > 0
}

// policies describes each CEL policy that can deny as the webhook that would match the same requests.
func (c *coverage) policies(ctx context.Context) (found []evidence.Webhook) {
	bound, _ := survey.Policies(c.served, evidence.Validating, func(request apiclient.Request) apiclient.Response {
		return c.Send(ctx, sender.Lookup(request.Cached()))
	})
	for _, policy := range bound {
		if !slices.Contains(policy.Actions, registration.Deny) {
			continue
		}
		w := evidence.Webhook{
			WebhookRef: evidence.WebhookRef{Phase: policy.Phase, Configuration: policy.Binding, Name: policy.Name}, Conditions: policy.Conditions,
		}
		found = append(found, narrowed(narrowed(w, policy.Constraints), policy.BoundTo))
	}
	return found
}

// narrowed adds a policy's or a binding's criteria. A binding's rules, where it has any, pick among the policy's.
func narrowed(w evidence.Webhook, criteria *registration.MatchResources) evidence.Webhook {
	if criteria == nil {
		return w
	}
	if len(criteria.ResourceRules) > 0 {
		w.Rules = nil
	}
	for _, rule := range criteria.ResourceRules {
		if len(rule.ResourceNames) == 0 {
			w.Rules = append(w.Rules, rule.RuleWithOperations)
		}
	}
	w.NamespaceSelector = both(w.NamespaceSelector, criteria.NamespaceSelector)
	w.ObjectSelector = both(w.ObjectSelector, criteria.ObjectSelector)
	return w
}

func both(a, b *metav1.LabelSelector) *metav1.LabelSelector {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return &metav1.LabelSelector{
		MatchLabels: labels.Merge(a.MatchLabels, b.MatchLabels), MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions),
	}
}
