package survey

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// What the server fills in where a configuration is silent.
const defaultTimeoutSeconds, defaultPort = 10, 443

// Every probe is matched against every webhook, so a phase's list is limited, to several times that of a very large cluster.
const maxWebhooks, maxWebhookBytes = 1000, 16 << 20

// Webhooks reads the webhooks of both phases.
func Webhooks(ctx context.Context, s *session.Session) {
	session.Each([]evidence.Phase{evidence.Mutating, evidence.Validating}, func(phase evidence.Phase) {
		p := sender.Lookup(apiclient.List(registration.SchemeGroupVersion.WithResource(string(phase)+"webhookconfigurations"), "").Cached())
		var found []evidence.Webhook
		p.Read = func(response *http.Response) (err error) {
			found, err = decodeWebhooks(phase, response)
			return err
		}
		response := s.Send(ctx, p)
		s.WebhooksHidden.CompareAndSwap(false, response.Code == http.StatusForbidden || response.Withheld)
		s.Note(func(run *evidence.Run) {
			run.Webhooks = slices.Concat(run.Webhooks, found)
			slices.SortStableFunc(run.Webhooks, inServerOrder)
		})
	})
}

func decodeWebhooks(phase evidence.Phase, response *http.Response) (found []evidence.Webhook, err error) {
	body, err := apiclient.ReadBody(response, maxWebhookBytes)
	if err != nil {
		return nil, err
	}
	// The mutating type has every field of the validating one.
	var list registration.MutatingWebhookConfigurationList
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	for _, configuration := range list.Items {
		if len(found)+len(configuration.Webhooks) > maxWebhooks {
			return nil, fmt.Errorf("there are more than the limit of %d %s webhooks", maxWebhooks, phase)
		}
		for _, hook := range configuration.Webhooks {
			found = append(found, describeWebhook(phase, configuration.ObjectMeta, hook))
		}
	}
	return found, nil
}

func inServerOrder(a, b evidence.Webhook) int {
	return cmp.Or(cmp.Compare(a.Phase, b.Phase), cmp.Compare(a.Configuration, b.Configuration))
}

func describeWebhook(phase evidence.Phase, configuration metav1.ObjectMeta, hook registration.MutatingWebhook) evidence.Webhook {
	sideEffects := ptr.Deref(hook.SideEffects, registration.SideEffectClassUnknown)
	w := evidence.Webhook{
		WebhookRef: evidence.WebhookRef{Phase: phase, Configuration: configuration.Name, Name: hook.Name},
		Rules:      hook.Rules, NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector, Conditions: hook.MatchConditions,
		ExactMatch:     ptr.Deref(hook.MatchPolicy, registration.Equivalent) == registration.Exact,
		FailOpen:       ptr.Deref(hook.FailurePolicy, registration.Fail) == registration.Ignore,
		Timeout:        time.Duration(ptr.Deref(hook.TimeoutSeconds, defaultTimeoutSeconds)) * time.Second,
		HasSideEffects: sideEffects != registration.SideEffectClassNone && sideEffects != registration.SideEffectClassNoneOnDryRun,
		Reinvoked:      ptr.Deref(hook.ReinvocationPolicy, "") == registration.IfNeededReinvocationPolicy,
		Managed:        providerManages(configuration, hook.Name), Keeper: keeperOf(configuration),
	}
	w.Changed, w.ChangedBy = lastChange(configuration)
	if to := hook.ClientConfig.Service; to != nil {
		w.Service = &evidence.ServicePort{Namespace: to.Namespace, Name: to.Name, Port: ptr.Deref(to.Port, defaultPort)}
		w.Path = ptr.Deref(to.Path, "")
	} else if address, err := url.Parse(ptr.Deref(hook.ClientConfig.URL, "")); err == nil {
		w.Host, w.Path = address.Host, address.Path
	}
	w.Path = redact.Path(w.Path)
	if bundle, err := certutil.ParseCertsPEM(hook.ClientConfig.CABundle); err == nil {
		w.CABundle = apiclient.Describe(bundle)
	}
	return w
}

// The marks of EKS, GKE and AKS on what they install and keep restoring.
var (
	providerLabels = []string{"addonmanager.kubernetes.io/mode", "kubernetes.azure.com/managedby", "eks.amazonaws.com/component"}
	providerName   = regexp.MustCompile(`\.(gke\.io|azmk8s\.io|amazonaws\.com|vpc\.k8s\.aws)$`)
)

func providerManages(configuration metav1.ObjectMeta, webhook string) bool {
	labelled := slices.ContainsFunc(providerLabels, labels.Set(configuration.Labels).Has)
	return labelled || providerName.MatchString(webhook) || slices.ContainsFunc(configuration.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == "eks" || e.Manager == "eks-internal"
	})
}

func lastChange(configuration metav1.ObjectMeta) (at time.Time, by string) {
	at = configuration.CreationTimestamp.UTC()
	for _, entry := range configuration.ManagedFields {
		if entry.Time != nil && (by == "" || entry.Time.After(at)) {
			at, by = entry.Time.UTC(), entry.Manager
		}
	}
	return at, by
}

// keeperOf prefers the one that acts soonest.
func keeperOf(configuration metav1.ObjectMeta) evidence.Keeper {
	marks := labels.Merge(configuration.Labels, configuration.Annotations)
	wrote := func(manager string) bool {
		return slices.ContainsFunc(configuration.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager })
	}
	switch {
	case marks.Has("webhook.kyverno.io/managed-by"):
		return evidence.KeptByKyverno
	case len(configuration.OwnerReferences) > 0:
		return evidence.KeptByOwner
	case marks.Has("argocd.argoproj.io/tracking-id") || wrote("argocd-controller"):
		return evidence.KeptByArgoCD
	case marks.Has("kustomize.toolkit.fluxcd.io/name") || marks.Has("helm.toolkit.fluxcd.io/name"):
		return evidence.KeptByFlux
	case marks.Has("meta.helm.sh/release-name"):
		return evidence.KeptByHelm
	default:
		return ""
	}
}

// GuardedNamespaces reads the labels of the namespaces where a fail-closed webhook can lock the cluster out.
func GuardedNamespaces(ctx context.Context, s *session.Session) {
	webhooks := s.Seen().Webhooks
	names := sets.New(metav1.NamespaceSystem, corev1.NamespaceNodeLease)
	for _, w := range webhooks {
		if w.Service != nil {
			names.Insert(w.Service.Namespace)
		}
	}
	if len(webhooks) > 0 {
		NamespacesNamed(ctx, s, names.UnsortedList()...)
	}
}

// NamespacesNamed reads the labels of some namespaces, in one list.
func NamespacesNamed(ctx context.Context, s *session.Session, names ...string) {
	list, _ := Namespaces(ctx, s, OneOf(corev1.LabelMetadataName, sets.New(names...)))
	NoteNamespaces(s, list.Items...)
}

// OneOf selects what has any of some values for a label.
func OneOf(label string, values sets.Set[string]) string {
	return label + " in (" + strings.Join(sets.List(values), ",") + ")"
}
