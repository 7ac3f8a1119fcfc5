package lab

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// Webhook is an admission webhook and its server. The zero value allows every pod create and update at once.
type Webhook struct {
	Name string
	// Configuration defaults to the first label of Name.
	Configuration string
	Labels        map[string]string
	// Resources are written "pods" or "deployments.apps"; "*" is everything.
	Resources  []string
	Operations []registration.OperationType
	FailOpen   bool
	Reinvoke   bool
	Timeout    int32

	NamespaceSelector, ObjectSelector *metav1.LabelSelector
	Conditions                        []registration.MatchCondition
	// Rules replaces Resources and Operations.
	Rules       []registration.RuleWithOperations
	MatchPolicy *registration.MatchPolicyType

	Delay time.Duration
	Deny  string
	Warn  string
	// Patch is a JSON patch.
	Patch string
	// Observe sees each request first, and may take its time.
	Observe func(context.Context, *admissionv1.AdmissionRequest)

	// URL or Service replaces the lab's own server; CABundle replaces the lab's CA.
	URL      string
	Service  *registration.ServiceReference
	CABundle []byte
}

// Handler serves the webhook's behaviour, for a server of the caller's own.
func (w Webhook) Handler() http.Handler { return Reviewer(w.answer) }

func (w Webhook) answer(ctx context.Context, review *admissionv1.AdmissionReview) error {
	if w.Observe != nil {
		w.Observe(ctx, review.Request)
	}
	Sleep(ctx, w.Delay)
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: w.Deny == ""}
	if w.Deny != "" {
		review.Response.Result = &metav1.Status{Message: w.Deny}
	}
	if w.Warn != "" {
		review.Response.Warnings = []string{w.Warn}
	}
	if w.Patch != "" {
		review.Response.Patch, review.Response.PatchType = []byte(w.Patch), ptr.To(admissionv1.PatchTypeJSONPatch)
	}
	review.Request = nil
	return nil
}

func (w Webhook) rules() []registration.RuleWithOperations {
	rules, operations, resources := w.Rules, w.Operations, w.Resources
	if rules != nil {
		return rules
	}
	if operations == nil {
		operations = []registration.OperationType{registration.Create, registration.Update}
	}
	if resources == nil {
		resources = []string{"pods"}
	}
	for _, name := range resources {
		resource := schema.ParseGroupResource(name)
		if name == "*" {
			resource.Group = "*"
		}
		rules = append(rules, registration.RuleWithOperations{Operations: operations, Rule: registration.Rule{
			APIGroups: []string{resource.Group}, APIVersions: []string{"*"}, Resources: []string{resource.Resource},
		}})
	}
	return rules
}

func (l *Lab) register(w Webhook) (metav1.ObjectMeta, registration.ValidatingWebhook) {
	hook := registration.ValidatingWebhook{
		Name: w.Name, Rules: w.rules(), MatchPolicy: w.MatchPolicy, MatchConditions: w.Conditions,
		NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector,
		ClientConfig:   registration.WebhookClientConfig{Service: w.Service, CABundle: w.CABundle},
		TimeoutSeconds: ptr.To(cmp.Or(w.Timeout, 10)), FailurePolicy: ptr.To(registration.Fail),
		SideEffects: ptr.To(registration.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}
	if w.FailOpen {
		hook.FailurePolicy = ptr.To(registration.Ignore)
	}
	if w.CABundle == nil {
		hook.ClientConfig.CABundle = l.CA.PEM
	}
	if w.Service == nil {
		if w.URL == "" {
			w.URL = l.Serve(w.Handler())
		}
		hook.ClientConfig.URL = &w.URL
	}
	first, _, _ := strings.Cut(w.Name, ".")
	return metav1.ObjectMeta{Name: cmp.Or(w.Configuration, first), Labels: w.Labels}, hook
}

// Validating installs validating webhooks, each in a configuration of its own, until the lab's T ends.
func (l *Lab) Validating(webhooks ...Webhook) {
	l.T.Helper()
	configurations := l.Admin.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	l.T.Cleanup(settle)
	for _, w := range webhooks {
		meta, hook := l.register(w)
		_, err := configurations.Create(context.Background(), &registration.ValidatingWebhookConfiguration{
			ObjectMeta: meta, Webhooks: []registration.ValidatingWebhook{hook},
		}, metav1.CreateOptions{})
		l.Must(err)
		l.removeLater(configurations.Delete, meta.Name)
	}
	settle()
}

// Mutating installs mutating webhooks, each in a configuration of its own, until the lab's T ends.
func (l *Lab) Mutating(webhooks ...Webhook) {
	l.T.Helper()
	configurations := l.Admin.AdmissionregistrationV1().MutatingWebhookConfigurations()
	l.T.Cleanup(settle)
	for _, w := range webhooks {
		meta, h := l.register(w)
		reinvocation := registration.NeverReinvocationPolicy
		if w.Reinvoke {
			reinvocation = registration.IfNeededReinvocationPolicy
		}
		_, err := configurations.Create(context.Background(), &registration.MutatingWebhookConfiguration{
			ObjectMeta: meta, Webhooks: []registration.MutatingWebhook{{
				Name: h.Name, Rules: h.Rules, MatchPolicy: h.MatchPolicy, MatchConditions: h.MatchConditions,
				NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector, ClientConfig: h.ClientConfig,
				TimeoutSeconds: h.TimeoutSeconds, FailurePolicy: h.FailurePolicy,
				SideEffects: h.SideEffects, AdmissionReviewVersions: h.AdmissionReviewVersions, ReinvocationPolicy: &reinvocation,
			}},
		}, metav1.CreateOptions{})
		l.Must(err)
		l.removeLater(configurations.Delete, meta.Name)
	}
	settle()
}

// removeLater gives up quickly, since a scenario may have left the cluster unable to write.
func (l *Lab) removeLater(remove func(context.Context, string, metav1.DeleteOptions) error, name string) {
	l.T.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = remove(ctx, name, metav1.DeleteOptions{})
	})
}

// settle lets the apiserver's informers see a change. Polling for its effect
// would call the webhook, and leave that in the metrics under test.
func settle() { time.Sleep(300 * time.Millisecond) }
