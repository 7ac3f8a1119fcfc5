package controllers

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// holds word each kind of hold. VALUE stands for its value.
var holds = map[evidence.HoldKind]string{
	evidence.HoldPaused:       "is paused",
	evidence.HoldSuspended:    "is suspended",
	evidence.HoldGated:        "is held by scheduling gate VALUE",
	evidence.HoldScheduler:    "names scheduler VALUE",
	evidence.HoldManagedBy:    "is managed by VALUE",
	evidence.HoldScaledToZero: "is scaled to zero",
	evidence.HoldNoNodes:      "fits no Node, by its selector, affinity or tolerations",
	evidence.HoldOnDelete:     "updates a Pod only when that is deleted, by strategy OnDelete",
	evidence.HoldPartition:    "updates no Pod below partition VALUE",
	evidence.HoldForbid:       "skips its runs while job/VALUE is active, by policy Forbid",
	evidence.HoldMaxReplicas:  "wants more than its maxReplicas of VALUE",
	evidence.HoldNoConsumer:   "is bound only once a Pod uses it",
	evidence.HoldDeadline:     "has missed its runs since VALUE, and skips them by startingDeadlineSeconds",
	evidence.HoldReplace:      "has finished none of its last runs: each may be ended by the next, by policy Replace",
	evidence.HoldNoPort:       "has no endpoints: none of its Pods names its targetPort VALUE",
	evidence.HoldSparePort:    "works only on some ports: none of its Pods names its targetPort VALUE",
}

func holdWords(hold evidence.Hold) string {
	words := strings.Replace(holds[hold.Kind], "VALUE", wording.Excerpt(hold.Value), 1)
	if hold.Manager != "" {
		words += " (set by " + hold.Manager + ")"
	}
	return words
}

func (v *Verdict) aboutHold(stop workload.Stop) finding.Finding {
	at := stop.At()
	f := v.faultIfNamed(finding.Finding{
		ID: Held, Stage: stage.Watch, Culprit: workload.Title(known(stop)), Basis: finding.FromConfig,
		Summary: subject(stop) + " " + holdWords(stop.Hold), Evidence: []string{readiness(stop.Root())},
		Next: commands(command.Kubectl(at.Namespace, "get %s %s -o yaml --show-managed-fields", typeOf(at), at.Name)),
	})
	if stop.Reason == workload.Resting {
		// This is the answer to the user's question, so it belongs in the first line.
		f.Status, f.Impact, f.Evidence = finding.Warn, finding.StopsPods, nil
	}
	if workload.KindOf(at.ObjectRef) == workload.Service {
		f.Brief, f.Evidence = "a Service has a wrong port", nil
	}
	if stop.Hold.Kind == evidence.HoldPaused && workload.KindOf(at.ObjectRef) == workload.Deployment {
		f.Mitigations = []finding.Mitigation{{
			Command: command.Kubectl(at.Namespace, "rollout resume deployment/%s", at.Name),
			Undo:    command.Kubectl(at.Namespace, "rollout pause deployment/%s", at.Name),
			Risk:    "every change since the pause rolls out",
		}}
	}
	return f
}
