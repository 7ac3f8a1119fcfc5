package advice

import (
	"slices"
	"strings"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Unblock gives the changes that get requests past webhooks which cannot be called, the most fitting first.
// The webhooks share a backend, and the first is the culprit. No webhook is asked about a change to these configurations.
func Unblock(f *facts.Facts, webhooks ...evidence.Webhook) (mitigations []finding.Mitigation) {
	if len(webhooks) == 0 {
		return nil
	}
	// Webhooks on an operator's own CRDs stay closed, unless one is the culprit: those writes can wait until the operator is back.
	closed := facts.Where(webhooks, func(w evidence.Webhook) bool {
		return !w.FailOpen && (w.WebhookRef == webhooks[0].WebhookRef || matchesBuiltInKinds(w))
	})
	// A patch lists webhooks in the server's order, or it would reorder them.
	closed = facts.Where(f.Webhooks, func(w evidence.Webhook) bool {
		return slices.ContainsFunc(closed, func(c evidence.Webhook) bool { return c.WebhookRef == w.WebhookRef })
	})
	if f.RefusesOwnPods(webhooks[0]) {
		mitigations = Exempt(closed, webhooks[0].Service.Namespace)
	}
	if removal := removeConfigurations(f, webhooks); removal != nil && f.Abandoned(webhooks[0]) {
		return removal
	}
	return append(mitigations, letFailOpen(f, closed)...)
}

func matchesBuiltInKinds(w evidence.Webhook) bool {
	return slices.ContainsFunc(w.Rules, func(rule registration.RuleWithOperations) bool {
		return slices.ContainsFunc(rule.APIGroups, func(group string) bool {
			return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
		})
	})
}

func configurationOf(w evidence.Webhook) string {
	return string(w.Phase) + "webhookconfiguration/" + w.Configuration
}

func configurationsOf(webhooks []evidence.Webhook) (objects []string) {
	for _, w := range webhooks {
		objects = append(objects, configurationOf(w))
	}
	return text.Distinct(objects)
}

// removeConfigurations backs up and deletes the configurations of some webhooks. It is nil if those hold any other webhook.
func removeConfigurations(f *facts.Facts, webhooks []evidence.Webhook) []finding.Mitigation {
	objects := configurationsOf(webhooks)
	held := facts.Where(f.Webhooks, func(w evidence.Webhook) bool { return slices.Contains(objects, configurationOf(w)) })
	if len(webhooks) == 0 || len(held) > len(webhooks) {
		return nil
	}
	remove, restore := command.BackUpAndDelete(BackupFile(f, webhooks[0].Configuration), objects...)
	risk := "what the deleted webhooks match is no longer checked or changed" + revertedBy(webhooks)
	return []finding.Mitigation{{Command: remove, Undo: restore, Risk: risk}}
}

// RemoveConfiguration backs up and deletes the configuration that holds w, with all its webhooks.
func RemoveConfiguration(f *facts.Facts, w evidence.Webhook) []finding.Mitigation {
	held := facts.Where(f.Webhooks, func(other evidence.Webhook) bool { return configurationOf(other) == configurationOf(w) })
	return removeConfigurations(f, held)
}

// BackupFile has the time in its name, which keeps the backups of two clusters apart.
func BackupFile(f *facts.Facts, name string) string {
	return "backup-" + name + "-" + f.Started.UTC().Format("20060102T150405") + ".yaml"
}

// webhookPatch changes one webhook of a configuration, which the server finds by its name.
type webhookPatch struct {
	Name              string         `json:"name"`
	FailurePolicy     string         `json:"failurePolicy,omitempty"`
	TimeoutSeconds    int            `json:"timeoutSeconds,omitempty"`
	NamespaceSelector *selectorPatch `json:"namespaceSelector,omitempty"`
}

// selectorPatch replaces the expressions, and leaves matchLabels as they are.
type selectorPatch struct {
	MatchExpressions []metav1.LabelSelectorRequirement `json:"matchExpressions"`
}

func patchEach(webhooks []evidence.Webhook, change func(evidence.Webhook) webhookPatch) command.Command {
	var steps []command.Command
	for _, object := range configurationsOf(webhooks) {
		var body struct {
			Webhooks []webhookPatch `json:"webhooks"`
		}
		for _, w := range facts.Where(webhooks, func(w evidence.Webhook) bool { return configurationOf(w) == object }) {
			body.Webhooks = append(body.Webhooks, change(w))
		}
		steps = append(steps, command.Patch("", object, body))
	}
	return command.Sequence(steps...)
}

// letFailOpen sets failurePolicy Ignore. A webhook that hangs also gets the shortest timeout, or every write would still wait for it.
func letFailOpen(f *facts.Facts, webhooks []evidence.Webhook) []finding.Mitigation {
	if len(webhooks) == 0 {
		return nil
	}
	set := func(failOpen bool) command.Command {
		return patchEach(webhooks, func(w evidence.Webhook) webhookPatch {
			patch := webhookPatch{Name: w.Name, FailurePolicy: wording.FailurePolicy(failOpen)}
			if hangs(f, w) {
				patch.TimeoutSeconds = 1
				if !failOpen {
					patch.TimeoutSeconds = int(w.Timeout / time.Second)
				}
			}
			return patch
		})
	}
	risk := "while it cannot be called, writes skip the webhook, and are stored unchecked and unchanged" + revertedBy(webhooks)
	return []finding.Mitigation{{Command: set(true), Undo: set(false), Risk: risk}}
}

func hangs(f *facts.Facts, w evidence.Webhook) bool {
	return slices.ContainsFunc(f.Probed, func(a *facts.Attempts) bool {
		return a.Fault.Kind == classify.WebhookTimeout && a.Fault.Culprit == w.Name || a.Pending && facts.Meets(a.Probe, w.Phase, w.Name)
	})
}

// Exempt takes namespaces out of the webhooks' reach.
func Exempt(webhooks []evidence.Webhook, namespaces ...string) []finding.Mitigation {
	if len(webhooks) == 0 {
		return nil
	}
	set := func(more ...metav1.LabelSelectorRequirement) command.Command {
		return patchEach(webhooks, func(w evidence.Webhook) webhookPatch {
			present := ptr.Deref(w.NamespaceSelector, metav1.LabelSelector{}).MatchExpressions
			return webhookPatch{Name: w.Name, NamespaceSelector: &selectorPatch{slices.Concat(present, more)}}
		})
	}
	outside := metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: namespaces}
	risk := "nothing in " + strings.Join(namespaces, " or ") + " is checked by it any more; elsewhere it stays in the way" + revertedBy(webhooks)
	return []finding.Mitigation{{Command: set(outside), Undo: set(), Risk: risk}}
}

var keepers = map[evidence.Keeper]string{
	evidence.KeptByKyverno: "Kyverno puts it back as soon as it runs",
	evidence.KeptByOwner:   "the controller of its owner may put it back at any time",
	evidence.KeptByArgoCD:  "Argo CD puts it back at its next sync",
	evidence.KeptByFlux:    "Flux may put it back when it next reconciles",
	evidence.KeptByHelm:    "the next helm upgrade puts it back",
}

// revertedBy ends a risk with the tool that will undo the change, if one manages the configuration.
func revertedBy(webhooks []evidence.Webhook) string {
	for _, w := range webhooks {
		if w.Managed {
			return "; the provider manages it, and puts it back"
		}
		if words := keepers[w.Keeper]; words != "" {
			return "; " + words
		}
	}
	return ""
}
