package coverage

import (
	"cmp"
	"context"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// hasPolicies spares most clusters the discovery that policies take.
func hasPolicies(ctx context.Context, s *session.Session) bool {
	list := func(apiVersion, resource string) (metav1.PartialObjectMetadataList, error) {
		request := apiclient.List(schema.GroupVersionResource{Group: registration.GroupName, Version: apiVersion, Resource: resource}, "")
		return apiclient.Decode[metav1.PartialObjectMetadataList](s.Send(ctx, sender.Lookup(request.Cached().Accepting(apiclient.MetadataList))))
	}
	found, err := list("v1", "validatingadmissionpolicies")
	if apiVersion := mutatingPolicyVersion(s.Seen().Version); err == nil && len(found.Items) == 0 && apiVersion != "" {
		found, _ = list(apiVersion, "mutatingadmissionpolicies")
	}
	return len(found.Items) > 0
}

// mutatingPolicyVersion is the newest that a release of Kubernetes may serve, or empty.
func mutatingPolicyVersion(release string) string {
	switch server, err := version.ParseGeneric(release); {
	case err != nil || server.Minor() >= 36:
		return "v1"
	case server.Minor() >= 34:
		return "v1beta1"
	case server.Minor() >= 32:
		return "v1alpha1"
	default:
		return ""
	}
}

// policies describes each CEL policy that can mutate or deny as the webhook that would match the same requests.
func (c *coverage) policies(ctx context.Context) (found []evidence.Webhook) {
	read := func(request apiclient.Request) apiclient.Response {
		return c.Send(ctx, sender.Lookup(request.Cached()))
	}
	mutating, _ := survey.Policies(c.served, evidence.Mutating, read)
	validating, _ := survey.Policies(c.served, evidence.Validating, read)
	for _, policy := range slices.Concat(mutating, validating) {
		if policy.Binding == "" || policy.Phase == evidence.Validating && !slices.Contains(policy.Actions, registration.Deny) {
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
