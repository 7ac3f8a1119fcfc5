package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// admissionRow serves both phases. Their checks are in the admission_ files.
func admissionRow(phase evidence.Phase) func(Input) Row {
	return func(in Input) Row {
		entered := facts.Where(in.All(evidence.ProbeCreate), func(a *facts.Attempts) bool { return in.Entered(a, phase) })
		for _, a := range slices.Backward(entered) {
			if a.Fault.Refusal && in.StoppedAt(a) == facts.StageOf(phase) {
				return works(cmp.Or(a.Fault.Culprit, "a policy") + " refuses our test object")
			}
		}
		configured := facts.Where(in.Webhooks, func(w evidence.Webhook) bool { return w.Phase == phase })
		idle := facts.Where(configured, func(w evidence.Webhook) bool { return in.Unprobed(w).Idle })
		exercised := facts.Where(configured, func(w evidence.Webhook) bool {
			reached, _ := in.Exercised(w)
			return reached
		})
		switch {
		case len(entered) == 0:
			return missing(in, evidence.ProbeCreate, "create", "configmaps", "pods")
		case !in.WebhooksKnown(phase):
			return works(text.Count(len(entered), "dry run") + " passed")
		case len(configured) == 0:
			return works("no webhooks")
		case len(exercised) == 0 && len(idle) < len(configured):
			return unseen("no webhook was tested")
		case len(exercised)+len(idle) < len(configured):
			return partial(fmt.Sprintf("%d of %d webhooks tested", len(exercised), len(configured)))
		default:
			return works(fmt.Sprintf("%d of %s tested", len(exercised), text.Count(len(configured), "webhook")))
		}
	}
}

// unclaimedInAdmission is the most time of a dry run through a phase that neither a share nor a timer accounts for.
// Another fault may have caused it, so it is no finding. It only keeps the row from reading OK.
func unclaimedInAdmission(in Input, id stage.ID) (most time.Duration) {
	if id != stage.Mutating && id != stage.Validating {
		return 0
	}
	for _, a := range in.With(probeset.DryRun) {
		// The identity review's delay is placed through a sample that shares it.
		if a.Kind == evidence.ProbeWhoAmI || slices.ContainsFunc(a.Tries, in.Counted) {
			continue
		}
		if a.Confirmed && in.Entered(a, facts.PhaseOfStage(id)) {
			most = max(most, in.Shares.Assumed(a))
		}
	}
	return most
}

// refusedSamples are our own samples that were refused with a fault.
func refusedSamples(in Input, kind classify.Kind) []*facts.Attempts {
	return facts.Where(in.Failures(kind), func(a *facts.Attempts) bool { return a.Kind == evidence.ProbeCreate })
}

func namespaceUnusable(in Input) []Finding {
	namespace := in.Target.Namespace
	unusable := func(kind classify.Kind, state string, show command.Command) []Finding {
		summary := "namespace " + namespace + " " + state + ", so nothing can be created in it"
		return ifFailed(Finding{Stage: stage.Mutating, Culprit: namespace, Summary: summary, Next: next(show)}, refusedSamples(in, kind))
	}
	return either(
		unusable(classify.NamespaceMissing, "does not exist", command.New(command.ListNamespaces)),
		unusable(classify.NamespaceTerminating, "is being deleted", command.New(command.DescribeNamespace, namespace)),
	)
}

// policyBroken leaves out expressions that fail, which may only be missing a field that our sample lacks.
func policyBroken(in Input) []Finding {
	refused := slices.DeleteFunc(in.Failures(classify.PolicyError), func(a *facts.Attempts) bool {
		return strings.Contains(a.Message, "resulted in error")
	})
	if len(refused) == 0 || in.Manifest != nil {
		return nil
	}
	fault := refused[0].Fault
	return one(failed(Finding{
		Stage: fault.Stages()[0], Culprit: fault.Culprit, Next: fault.Next, Mitigations: removeBinding(in, fault),
		Summary: "policy " + fault.Culprit + " is misconfigured, and refuses all that it matches",
	}, refused))
}

// hints makes warnings of refused samples, which suggest that real objects will be refused but do not prove it.
func hints(findings []Finding) []Finding {
	for i := range findings {
		findings[i].Status, findings[i].Impact = finding.Warn, finding.Advises
	}
	return findings
}

func serviceAccountMissing(in Input) []Finding {
	return hints(ifFailed(Finding{
		Stage: stage.Mutating, Culprit: "ServiceAccount",
		Summary:  "namespace " + in.Target.Namespace + " has no ServiceAccount default, so Pods that name no other are refused",
		Evidence: []string{"kube-controller-manager creates it, and may be down; webhooks on Pods were not reached"},
		Next: next(
			command.Kubectl(in.Target.Namespace, "get serviceaccounts"),
			command.New("kubectl -n kube-system get lease kube-controller-manager -o yaml"),
		),
	}, refusedSamples(in, classify.ServiceAccountMissing)))
}

// mutationRefused relies on our Pod passing every level of PodSecurity as we send it.
func mutationRefused(in Input) []Finding {
	return hints(blameMutator(in, Finding{Stage: stage.Validating}, refusedSamples(in, classify.PodSecurity), "adds what PodSecurity forbids here"))
}

func quotaExhausted(in Input) []Finding {
	refused := refusedSamples(in, classify.QuotaExceeded)
	if len(refused) == 0 || !refused[0].Fault.NoRoom {
		return fullQuotas(in, nil)
	}
	name := refused[0].Fault.Culprit
	told := hints(ifFailed(Finding{
		Stage: stage.Validating, Culprit: name, Summary: "quota " + name + " has no room for even a minimal " + refused[0].Noun(),
		Next: next(command.Kubectl(in.Target.Namespace, "describe resourcequota %s", name)),
	}, refused))
	return append(told, fullQuotas(in, told)...)
}
