package match

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var (
	// Building the environment takes long enough to notice, so it waits for the first condition.
	compiler = sync.OnceValue(func() cel.ConditionCompiler {
		return cel.NewConditionCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	})
	compiling sync.Mutex
	programs  = map[string]cel.ConditionEvaluator{}
)

// compiled declares an authorizer that is never bound and no params, so an expression that needs either fails.
func compiled(expression string) cel.ConditionEvaluator {
	compiling.Lock()
	defer compiling.Unlock()
	if programs[expression] == nil {
		programs[expression] = compiler().CompileCondition(
			[]cel.ExpressionAccessor{&matchconditions.MatchCondition{Expression: expression}},
			cel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.StoredExpressions)
	}
	return programs[expression]
}

// conditions narrows the result so far by matchConditions, of which a false one beats any error.
func (r Request) conditions(result Result, conditions []registration.MatchCondition, as schema.GroupVersionResource) Result {
	for _, condition := range conditions {
		if result.Verdict == No {
			break
		}
		outcome := r.evaluate(condition.Expression, as)
		if outcome.Verdict != Yes {
			outcome.Reason = fmt.Sprintf("matchCondition %s %s", condition.Name, outcome.Reason)
		}
		result = both(result, outcome)
	}
	return result
}

var (
	readsUnknownUserInfo = regexp.MustCompile(`\buserInfo\.\??(extra|uid)\b`)
	readsVersionedField  = regexp.MustCompile(`\b(object|oldObject)\.\??(spec|status|apiVersion)\b`)
)

// evaluate never quotes CEL's error, which may quote the object.
func (r Request) evaluate(expression string, as schema.GroupVersionResource) Result {
	switch {
	case readsUnknownUserInfo.MatchString(expression), r.User.Name == "" && strings.Contains(expression, "userInfo"):
		return Result{Maybe, "reads more of the user than is known"}
	case as != r.Resource && readsVersionedField.MatchString(expression):
		return Result{Maybe, "reads the object as " + as.GroupVersion().String()}
	}
	kind := as.GroupVersion().WithKind(r.Kind.Kind)
	input := &admission.VersionedAttributes{
		Attributes: r.attributes(r.Resource), VersionedKind: kind,
		VersionedObject: admission.NewLazyObject(orNil(r.Object)), VersionedOldObject: admission.NewLazyObject(orNil(r.OldObject)),
	}
	request := cel.CreateAdmissionRequest(input.Attributes, metav1.GroupVersionResource(as), metav1.GroupVersionKind(kind))
	results, _, err := compiled(expression).ForInput(context.Background(), input, request,
		cel.OptionalVariableBindings{}, nil, celconfig.RuntimeCELCostBudgetMatchConditions)
	failed := err != nil || results[0].Error != nil
	switch {
	case failed && strings.Contains(expression, "authorizer"):
		return Result{Maybe, "asks the authorizer"}
	case failed:
		return Result{Maybe, "cannot be evaluated from here"}
	case results[0].EvalResult.Value() == false:
		return Result{No, "is false"}
	default:
		return matches
	}
}

// Denies reports that a policy, under a binding, is certain to refuse a request. One with parameters never is.
func Denies(policy registration.ValidatingAdmissionPolicy, binding registration.ValidatingAdmissionPolicyBinding, r Request) bool {
	spec := policy.Spec
	enforced := binding.Spec.PolicyName == policy.Name && slices.Contains(binding.Spec.ValidationActions, registration.Deny)
	bound := evidence.Policy{
		Binding: binding.Name, Constraints: spec.MatchConstraints, BoundTo: binding.Spec.MatchResources, Conditions: spec.MatchConditions,
	}
	if !enforced || spec.ParamKind != nil || Policy(bound, r).Verdict != Yes {
		return false
	}
	return slices.ContainsFunc(spec.Validations, func(validation registration.Validation) bool {
		expression := validation.Expression
		// A variable may use those before it. Each is bound once, since writing it out at each use could grow without limit.
		for _, variable := range slices.Backward(spec.Variables) {
			expression = fmt.Sprintf("[(%s\n)].all(variables_%s, %s\n)", variable.Expression, variable.Name, expression)
		}
		return r.evaluate(variableUse.ReplaceAllString(expression, "variables_"), r.Resource).Verdict == No
	})
}

var variableUse = regexp.MustCompile(`\bvariables\.`)
