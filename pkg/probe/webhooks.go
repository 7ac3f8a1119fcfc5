package probe

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func (g *gatherer) readWebhooks(ctx context.Context) {
	var found [2][]evidence.Webhook
	var tasks []task
	for i, phase := range []evidence.Phase{evidence.Mutating, evidence.Validating} {
		tasks = append(tasks, func(ctx context.Context) {
			resource := registration.SchemeGroupVersion.WithResource(string(phase) + "webhookconfigurations")
			// The mutating type has every field of the validating one.
			list, _ := fetch[registration.MutatingWebhookConfigurationList](ctx, g, listCached(resource))
			slices.SortFunc(list.Items, func(a, b registration.MutatingWebhookConfiguration) int { return cmp.Compare(a.Name, b.Name) })
			for _, configuration := range list.Items {
				for _, hook := range configuration.Webhooks {
					found[i] = append(found[i], describeWebhook(phase, configuration.ObjectMeta, hook))
				}
			}
		})
	}
	g.round(ctx, 0, tasks...)
	g.locked(func() { g.run.Webhooks = slices.Concat(found[0], found[1]) })
}

func describeWebhook(phase evidence.Phase, configuration metav1.ObjectMeta, hook registration.MutatingWebhook) evidence.Webhook {
	sideEffects := ptr.Deref(hook.SideEffects, registration.SideEffectClassUnknown)
	w := evidence.Webhook{
		WebhookRef: evidence.WebhookRef{Phase: phase, Configuration: configuration.Name, Name: hook.Name},
		Rules:      hook.Rules, NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector, Conditions: hook.MatchConditions,
		ExactMatch:     ptr.Deref(hook.MatchPolicy, registration.Equivalent) == registration.Exact,
		FailOpen:       ptr.Deref(hook.FailurePolicy, registration.Fail) == registration.Ignore,
		Timeout:        time.Duration(ptr.Deref(hook.TimeoutSeconds, 10)) * time.Second,
		HasSideEffects: sideEffects != registration.SideEffectClassNone && sideEffects != registration.SideEffectClassNoneOnDryRun,
		Reinvoked:      ptr.Deref(hook.ReinvocationPolicy, "") == registration.IfNeededReinvocationPolicy,
		Managed:        providerManages(configuration, hook.Name),
	}
	if service := hook.ClientConfig.Service; service != nil {
		w.Service = &evidence.ServicePort{Namespace: service.Namespace, Name: service.Name, Port: ptr.Deref(service.Port, 443)}
		w.Path = ptr.Deref(service.Path, "")
	} else if address, err := url.Parse(ptr.Deref(hook.ClientConfig.URL, "")); err == nil {
		w.Host, w.Path = address.Host, address.Path
	}
	w.Path = text.PathWithoutTokens(w.Path)
	if bundle, err := certutil.ParseCertsPEM(hook.ClientConfig.CABundle); err == nil {
		w.CABundle = apiclient.Describe(bundle)
	}
	return w
}

// providerManages recognises the marks of EKS, GKE and AKS on what they install and keep restoring.
func providerManages(configuration metav1.ObjectMeta, webhook string) bool {
	for _, label := range []string{"addonmanager.kubernetes.io/mode", "kubernetes.azure.com/managedby", "eks.amazonaws.com/component"} {
		if _, marked := configuration.Labels[label]; marked {
			return true
		}
	}
	for _, suffix := range []string{".gke.io", ".azmk8s.io", ".amazonaws.com", ".vpc.k8s.aws"} {
		if strings.HasSuffix(webhook, suffix) {
			return true
		}
	}
	return slices.ContainsFunc(configuration.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "eks" || entry.Manager == "eks-internal"
	})
}

func (g *gatherer) webhooks() (webhooks []evidence.Webhook) {
	g.locked(func() { webhooks = g.run.Webhooks })
	return webhooks
}

// verdict predicts whether a probe meets a webhook.
func (g *gatherer) verdict(w evidence.Webhook, p probe) match.Result {
	if p.admission == nil {
		return match.Result{Verdict: match.No}
	}
	request := *p.admission
	g.locked(func() {
		request.NamespaceLabels, request.User = g.namespaceLabels(request.Namespace), ptr.Deref(g.run.User, evidence.User{})
	})
	return match.Webhook(w, request)
}

func (g *gatherer) matching(p probe) (refs []evidence.WebhookRef) {
	for _, w := range g.webhooks() {
		if g.verdict(w, p).Verdict != match.No {
			refs = append(refs, w.WebhookRef)
		}
	}
	return refs
}

// readGuardedNamespaces reads the labels of the namespaces where a fail-closed webhook can lock the cluster out.
func (g *gatherer) readGuardedNamespaces(ctx context.Context) {
	webhooks := g.webhooks()
	names := []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease}
	for _, w := range webhooks {
		if w.Service != nil && !slices.Contains(names, w.Service.Namespace) {
			names = append(names, w.Service.Namespace)
		}
	}
	if len(webhooks) > 0 {
		list, _ := g.listNamespaces(ctx, corev1.LabelMetadataName+" in ("+strings.Join(names, ",")+")")
		g.noteNamespaces(list.Items...)
	}
}
