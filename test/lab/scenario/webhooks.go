package scenario

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const (
	injector = "inject.mesh.example.com"
	policy   = "check.policy.example.com"
)

// outsideKubeSystem keeps a scenario's webhooks free of the lockout hazard.
var outsideKubeSystem = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
	{Key: "kubernetes.io/metadata.name", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"kube-system"}},
}}

// Tidy gives a webhook the selector and timeout that raise no hazard.
func Tidy(w lab.Webhook) lab.Webhook {
	if w.NamespaceSelector == nil {
		w.NamespaceSelector = outsideKubeSystem
	}
	if w.Timeout == 0 {
		w.Timeout = 5
	}
	return w
}

// amongFast installs a mutating webhook between healthy ones.
func amongFast(w lab.Webhook) func(*lab.Lab) {
	return func(l *lab.Lab) {
		w.Name, w.Configuration = injector, "mesh-injector"
		l.Start().Mutating(Tidy(lab.Webhook{Name: "defaults.example.com", Resources: []string{"pods", "configmaps"}}), Tidy(w),
			Tidy(lab.Webhook{Name: "owner.example.com", Resources: []string{"pods", "deployments.apps"}}))
		l.Validating(Tidy(lab.Webhook{Name: "images.example.com"}))
	}
}

// validator installs a validating webhook beside healthy ones.
func validator(w lab.Webhook) func(*lab.Lab) {
	return func(l *lab.Lab) {
		w.Name = policy
		l.Start().Mutating(Tidy(lab.Webhook{Name: "defaults.example.com"}))
		l.Validating(Tidy(lab.Webhook{Name: "images.example.com", Resources: []string{"pods", "configmaps"}}), Tidy(w))
	}
}

func then(steps ...func(*lab.Lab)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		for _, step := range steps {
			step(l)
		}
	}
}

func apply(manifests string) func(*lab.Lab) { return func(l *lab.Lab) { l.Apply(manifests) } }
func start(l *lab.Lab)                      { l.Start() }

var (
	refusing       = lab.Webhook{URL: "https://" + lab.ClosedPort}
	missingService = lab.Webhook{Service: &registration.ServiceReference{Namespace: "kube-system", Name: "hook"}}
)

const (
	restricted = `
apiVersion: v1
kind: Namespace
metadata: {name: default, labels: {pod-security.kubernetes.io/enforce: restricted}}`
	settings                = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: b}"
	policyWithoutParameters = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: limits}
spec:
  paramKind: {apiVersion: v1, kind: LimitRange}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: limits}
spec: {policyName: limits, validationActions: [Deny], paramRef: {name: gone, parameterNotFoundAction: Deny}}`
)

var webhooks = []Scenario{
	{Name: "slow-webhook", Core: true, Cause: Finding{"webhook-slow", stage.Mutating, injector}, Stage: amongFast(lab.Webhook{Delay: slow})},
	{
		Name: "slow-validating-webhook", Core: true, Cause: Finding{"webhook-slow", stage.Validating, policy},
		Stage: validator(lab.Webhook{Delay: slow}),
	},
	{
		Name: "webhook-refuses-connections", Core: true, Cause: Finding{"webhook-unreachable", stage.Validating, policy},
		Refused: createPod, Stage: validator(refusing),
	},
	{
		Name: "webhook-timeout", Cause: Finding{"webhook-timeout", stage.Mutating, injector}, Refused: createPod,
		Stage: amongFast(lab.Webhook{Delay: time.Hour, Timeout: 2}),
	},
	{
		Name: "webhook-outlasts-deadline", Refused: createPod, Args: []string{"--timeout=5s"},
		Cause: Finding{"request-pending", stage.Validating, policy},
		Stage: validator(lab.Webhook{Delay: time.Hour, Timeout: 20}),
	},
	{
		Name: "webhook-service-missing", Cause: Finding{"webhook-no-backend", stage.Mutating, injector}, Says: []string{"does not exist"},
		Refused: createPod, Stage: amongFast(missingService),
	},
	{
		Name: "webhook-no-endpoints", Core: true, Cause: Finding{"webhook-no-backend", stage.Validating, policy},
		Says: []string{"has no endpoints"}, Refused: createPod,
		Stage: then(validator(missingService),
			apply("apiVersion: v1\nkind: Service\nmetadata: {namespace: kube-system, name: hook}\nspec: {ports: [{port: 443}]}")),
	},
	{
		Name: "webhook-stale-cabundle", Cause: Finding{"webhook-certificate", stage.Mutating, injector}, Refused: createPod,
		Stage: func(l *lab.Lab) { amongFast(lab.Webhook{CABundle: l.NewAuthority("old-ca").PEM})(l) },
	},
	{
		Name: "webhook-expired-cabundle", Cause: Finding{"webhook-certificate", stage.Validating, policy},
		Says: []string{"expired caBundle"}, Refused: createPod,
		Stage: func(l *lab.Lab) {
			ca := l.AuthorityValid("hook-ca", lab.Expired)
			validator(lab.Webhook{CABundle: ca.PEM, URL: l.ServeAs(ca.Issue(lab.Expired, "hook"), http.NotFoundHandler())})(l)
		},
	},
	{
		Name: "webhook-500", Cause: Finding{"webhook-error", stage.Validating, policy}, Refused: createPod,
		Stage: func(l *lab.Lab) { validator(lab.Webhook{URL: l.Serve(page(http.StatusInternalServerError))})(l) },
	},
	{
		Name: "webhook-fails-open", Core: true, Cause: Finding{"webhook-failing-open", stage.Validating, policy},
		Stage: validator(lab.Webhook{URL: refusing.URL, FailOpen: true}),
	},
	{
		Name: "webhook-times-out-open", Cause: Finding{"webhook-failing-open", stage.Mutating, injector},
		Stage: amongFast(lab.Webhook{Delay: time.Hour, Timeout: 2, FailOpen: true}),
	},
	{
		Name: "webhooks-add-up", Cause: Finding{"webhooks-add-up", stage.Mutating, "hook3.example.com"},
		Stage: func(l *lab.Lab) {
			l.Start()
			for i, delay := range []time.Duration{250, 250, 250, 500} {
				l.Mutating(Tidy(lab.Webhook{Name: fmt.Sprintf("hook%d.example.com", i), Delay: delay * time.Millisecond}))
			}
		},
	},
	{
		Name: "reinvoked-webhook", Cause: Finding{"webhook-slow", stage.Mutating, injector}, Says: []string{"calls it twice"},
		Stage: func(l *lab.Lab) {
			l.Start().Mutating(Tidy(lab.Webhook{Name: injector, Delay: slow / 2, Reinvoke: true}),
				Tidy(lab.Webhook{Name: "labels.example.com", Patch: `[{"op":"add","path":"/metadata/labels","value":{"team":"shop"}}]`}))
		},
	},
	{
		Name: "namesake-webhooks", Refused: []string{"create", "service", "clusterip", "web", "--tcp=80"},
		Cause: Finding{"webhook-unreachable", stage.Validating, policy}, Says: []string{"Configuration b-dead"},
		Stage: func(l *lab.Lab) {
			healthy, dead := Tidy(on(lab.Webhook{Name: policy}, "services")), Tidy(on(refusing, "services"))
			dead.Name, dead.Configuration = policy, "b-dead"
			l.Start().Mutating(healthy)
			l.Validating(healthy, dead)
		},
	},
	{
		Name: "sidecar-breaks-podsecurity", Also: []Finding{{"mutation-refused", stage.Validating, ""}}, Says: []string{injector},
		Stage: then(amongFast(lab.Webhook{Patch: `[{"op":"add","path":"/spec/hostNetwork","value":true}]`}), apply(restricted)),
	},
	{
		Name: "policy-without-parameters", Cause: Finding{"policy-broken", stage.Validating, "limits"}, Refused: createConfigMap,
		Stage: func(l *lab.Lab) {
			version := l.EnablePolicies()
			l.Start().Apply(strings.ReplaceAll(policyWithoutParameters, "k8s.io/v1", "k8s.io/"+version))
			admin := l.Caller(l.Client)
			l.Eventually("the policy is enforced", func(ctx context.Context) bool {
				return admin.Send(ctx, http.MethodPost, configMaps+"?dryRun=All", `{"metadata":{"name":"x"}}`) == http.StatusUnprocessableEntity
			})
		},
	},
	{
		Name: "no-default-service-account", Also: []Finding{{"service-account-missing", stage.Mutating, ""}},
		Stage: then(func(l *lab.Lab) { l.Flag("disable-admission-plugins", "TaintNodesByCondition") }, start),
	},
	{
		Name: "invalid-patch", Cause: Finding{"patch-invalid", stage.Schema, ""}, Candidates: []string{injector},
		Says: []string{"spec.containers[0].name"}, Refused: createPod,
		Stage: amongFast(lab.Webhook{Patch: `[{"op":"replace","path":"/spec/containers/0/name","value":"Not Valid"}]`}),
	},
	{
		Name: "patch-does-not-apply", Cause: Finding{"webhook-error", stage.Mutating, injector}, Refused: createPod,
		Stage: amongFast(lab.Webhook{Patch: `[{"op":"remove","path":"/spec/nothing/here"}]`}),
	},
	{
		Name: "webhook-slow-for-others", Args: window, Cause: Finding{"webhook-slow", stage.Validating, policy},
		Says: []string{"for other clients", "p99 is over"},
		Stage: then(validator(lab.Webhook{Resources: []string{"configmaps"}, Observe: func(ctx context.Context, r *admissionv1.AdmissionRequest) {
			if strings.HasPrefix(r.Name, "other-") && !*r.DryRun {
				lab.Sleep(ctx, slow)
			}
		}}), func(l *lab.Lab) { writers(l, 3) }),
	},
	{
		Name: "namespace-missing", Args: []string{"-n", "shpo"}, Cause: Finding{"namespace-unusable", stage.Mutating, "shpo"},
		Says:    []string{"does not exist"},
		Refused: append([]string{"-n", "shpo"}, createConfigMap...), Stage: start,
	},
}
