package apply

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	enforceLabel = "pod-security.kubernetes.io/enforce"
	podSecurity  = "PodSecurity"
)

// retryInStandIn tries an object again in a namespace that exists, if an earlier object of the input creates its own.
// The missing namespace hides validation and all of admission.
func (a *applier) retryInStandIn(ctx context.Context, t *dryRun, record *evidence.Object) {
	if faultIn(record.Write.Exchange).Kind != classify.NamespaceMissing {
		return
	}
	at := slices.IndexFunc(a.Objects[:t.index], func(o manifest.Object) bool {
		return o.GetKind() == "Namespace" && o.GetName() == record.Namespace
	})
	if at < 0 {
		return
	}
	t.newNamespace = a.Objects[at].Unstructured
	t.sent.SetNamespace(a.standIn(ctx, t.newNamespace).GetName())
	// Always a create, since an apply would merge with a namesake.
	record.Write = new(a.write(ctx, t, a.options(apiclient.Post(t.path(""), t.sent.Object))))
	if faultIn(record.Write.Exchange).Kind == classify.AlreadyExists {
		t.assumeStored()
	}
}

func enforcedLevel(namespace *unstructured.Unstructured) string {
	return cmp.Or(namespace.GetLabels()[enforceLabel], "privileged")
}

// standIn is "default", unless only another namespace has the new one's Pod Security level.
func (a *applier) standIn(ctx context.Context, created *unstructured.Unstructured) *unstructured.Unstructured {
	level := enforcedLevel(created)
	return a.standIns.Get(level, func() *unstructured.Unstructured {
		usual := a.lookup(ctx, session.Namespaces, metav1.NamespaceDefault)
		if usual == nil {
			usual = &unstructured.Unstructured{}
			usual.SetName(metav1.NamespaceDefault)
		}
		if enforcedLevel(usual) == level {
			return usual
		}
		request := apiclient.List(session.Namespaces, "").With("labelSelector", enforceLabel+"="+level)
		alike, _ := apiclient.Decode[unstructured.UnstructuredList](a.read(ctx, request))
		for _, namespace := range alike.Items {
			if namespace.GetDeletionTimestamp() == nil && !strings.HasPrefix(namespace.GetName(), "kube-") {
				return &namespace
			}
		}
		return usual
	})
}

// compareStandIn works out how admission differs between the stand-in and the new namespace, for one write.
func (a *applier) compareStandIn(ctx context.Context, t *dryRun, answer evidence.Exchange) *evidence.StandIn {
	result := &evidence.StandIn{Namespace: t.sent.GetNamespace()}
	here := a.admissionRequest(ctx, t, answer)
	there := here
	there.Namespace = t.newNamespace.GetName()
	there.NamespaceLabels = labels.Merge(t.newNamespace.GetLabels(), labels.Set{corev1.LabelMetadataName: there.Namespace})

	var onlyHere []string
	for _, admitter := range slices.Concat(a.chains.mutators, a.chains.validators) {
		switch meetsHere, meetsThere := admitter.meets(here).Verdict != match.No, admitter.meets(there).Verdict != match.No; {
		case meetsThere && !meetsHere:
			result.Missed = append(result.Missed, admitter.link.Name)
		case meetsHere && !meetsThere:
			onlyHere = append(onlyHere, admitter.link.Name)
		}
	}
	if level := enforcedLevel(t.newNamespace); t.resource.Resource == "pods" && level != enforcedLevel(a.standIn(ctx, t.newNamespace)) {
		onlyHere = append(onlyHere, podSecurity)
		if level != "privileged" {
			result.Missed = append(result.Missed, podSecurity+" "+level)
		}
	}
	fault := faultIn(answer)
	result.Foreign = slices.Contains(onlyHere, fault.Culprit) || isLocal(fault, answer.Message, result.Namespace)
	return result
}

// isLocal reports a refusal that comes from what a namespace holds, or from its name.
func isLocal(fault classify.Fault, message, namespace string) bool {
	switch fault.Kind {
	case classify.QuotaExceeded, classify.LimitRange, classify.Forbidden, classify.NamespaceMissing, classify.NamespaceTerminating:
		return true
	case classify.ServiceAccountMissing:
		return fault.Missing.Name == "default"
	case classify.WebhookDenied, classify.PolicyDenied:
		return regexp.MustCompile(`\b` + regexp.QuoteMeta(namespace) + `\b`).MatchString(message)
	default:
		return false
	}
}
