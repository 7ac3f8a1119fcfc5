package diagnose

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/command"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// refusedSamples claims the samples that were refused with a fault.
func (v *view) refusedSamples(kind classify.Kind) []*attempts {
	return slices.DeleteFunc(v.failures(kind), func(a *attempts) bool { return a.Kind != evidence.ProbeCreate || v.Manifest != nil })
}

func namespaceUnusable(v *view) []Finding {
	namespace := v.Target.Namespace
	if refused := v.refusedSamples(classify.NamespaceMissing); len(refused) > 0 {
		return one(failed(stage.Mutating, namespace, "namespace "+namespace+" does not exist, so nothing can be created in it", refused, "kubectl get namespaces"))
	}
	if refused := v.refusedSamples(classify.NamespaceTerminating); len(refused) > 0 {
		return one(failed(stage.Mutating, namespace, "namespace "+namespace+" is being deleted, so nothing can be created in it", refused,
			text.Kubectl("describe", "namespace", namespace)))
	}
	return nil
}

// policyBroken leaves out expressions that fail, which may only be missing a field that our sample lacks.
func policyBroken(v *view) []Finding {
	refused := slices.DeleteFunc(v.failures(classify.PolicyError), func(a *attempts) bool { return strings.Contains(a.Message, "resulted in error") })
	if len(refused) == 0 || v.Manifest != nil {
		return nil
	}
	fault := refused[0].fault
	return one(failed(v.stageOfFault(fault), fault.Culprit, "policy "+fault.Culprit+" is misconfigured, and refuses all that it matches", refused,
		command.Lines(nil, fault.Next...)...))
}

// hint is a refused sample that foretells trouble for real objects, but does not prove it.
func hint(f Finding) []Finding {
	f.Status, f.impact = Warn, advises
	return one(f)
}

func serviceAccountMissing(v *view) []Finding {
	refused := v.refusedSamples(classify.ServiceAccountMissing)
	if len(refused) == 0 || v.Manifest != nil {
		return nil
	}
	f := failed(stage.Mutating, "ServiceAccount", "namespace "+v.Target.Namespace+" has no ServiceAccount default, so Pods that name no other are refused", refused,
		text.Kubectl("-n", v.Target.Namespace, "get", "serviceaccounts"), "kubectl -n kube-system get lease kube-controller-manager -o yaml")
	f.Evidence = append(f.Evidence, "kube-controller-manager creates it, and may be down; webhooks on Pods were not reached")
	return hint(f)
}

// mutationRefused relies on our Pod passing every level of PodSecurity as we send it.
func mutationRefused(v *view) []Finding {
	refused := v.refusedSamples(classify.PodSecurity)
	if len(refused) == 0 || v.Manifest != nil {
		return nil
	}
	return hint(v.blameMutator(failed(stage.Validating, "", "", refused), refused, "adds what PodSecurity forbids here"))
}

func quotaExhausted(v *view) []Finding {
	refused := v.refusedSamples(classify.QuotaExceeded)
	if len(refused) == 0 || !strings.Contains(refused[0].Message, "exceeded quota") {
		return nil
	}
	name := refused[0].fault.Culprit
	f := failed(stage.Validating, name, "quota "+name+" has no room for even a minimal "+strings.TrimSuffix(refused[0].Subject, " create"), refused,
		text.Kubectl("-n", v.Target.Namespace, "describe", "resourcequota", name))
	return hint(f)
}
