package survey

import (
	"cmp"
	"regexp"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// policyOrBinding holds what is needed of any version of either kind of policy, or of a binding.
type policyOrBinding struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		MatchConstraints, MatchResources *registration.MatchResources
		MatchConditions                  []registration.MatchCondition
		FailurePolicy                    registration.FailurePolicyType
		Variables, Validations           []struct{ Expression string }
		PolicyName                       string
		ValidationActions                []registration.ValidationAction
	}
}

var asksWho = regexp.MustCompile(`\b(userInfo|authorizer)\b`)

// Policies lists a phase's CEL policies under each of their bindings. It reads whichever version is served, and nothing if none is.
func Policies(served *catalog.Catalog, phase evidence.Phase, read func(apiclient.Request) apiclient.Response) ([]evidence.Policy, error) {
	list := func(resource string) ([]policyOrBinding, error) {
		versions := served.Versions(schema.GroupResource{Group: registration.GroupName, Resource: string(phase) + resource})
		if len(versions) == 0 {
			return nil, nil
		}
		found, err := apiclient.Decode[struct{ Items []policyOrBinding }](read(apiclient.List(versions[0].GroupVersionResource, "")))
		slices.SortFunc(found.Items, func(x, y policyOrBinding) int { return cmp.Compare(x.Metadata.Name, y.Metadata.Name) })
		return found.Items, err
	}
	policies, err := list("admissionpolicies")
	if len(policies) == 0 {
		return nil, err
	}
	bindings, err := list("admissionpolicybindings")
	if err != nil {
		return nil, err
	}
	var all []evidence.Policy
	for _, policy := range policies {
		all = append(all, bind(phase, policy, bindings)...)
	}
	return all, nil
}

func bind(phase evidence.Phase, p policyOrBinding, bindings []policyOrBinding) (bound []evidence.Policy) {
	policy := evidence.Policy{
		Phase: phase, Name: p.Metadata.Name, Constraints: p.Spec.MatchConstraints, Conditions: p.Spec.MatchConditions,
		FailOpen: p.Spec.FailurePolicy == registration.Ignore,
		ReadsUser: slices.ContainsFunc(slices.Concat(p.Spec.Variables, p.Spec.Validations), func(e struct{ Expression string }) bool {
			return asksWho.MatchString(e.Expression)
		}),
	}
	for _, b := range bindings {
		if b.Spec.PolicyName == policy.Name {
			policy.Binding, policy.BoundTo, policy.Actions = b.Metadata.Name, b.Spec.MatchResources, b.Spec.ValidationActions
			bound = append(bound, policy)
		}
	}
	if bound == nil {
		return []evidence.Policy{policy}
	}
	return bound
}
