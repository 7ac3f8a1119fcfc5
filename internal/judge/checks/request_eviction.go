package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// eviction is a Pod, and the answer to the dry run of evicting it.
type eviction struct {
	evidence.Eviction
	answer *facts.Attempts
}

// evictions are those that were sent and that pass a test.
func evictions(in Input, keep func(eviction) bool) (kept []eviction) {
	if in.Request == nil {
		return nil
	}
	for _, pod := range in.Request.Evictions {
		if e := (eviction{pod, probeAbout(in, pod.Subject)}); e.answer != nil && keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// The server answers 500 for a Pod with two budgets, and 429 for a budget that allows nothing.
func (e eviction) refusedWith(code int) bool {
	return e.answer.Fault.Kind == classify.DisruptionBudget && e.answer.Code == code
}

var budgetInCause = regexp.MustCompile(`^The disruption budget (\S+) `)

// budget is the Pod's budgets: the one that the server names, or else those that select it.
func (e eviction) budget() string {
	for _, cause := range e.answer.Causes {
		if found := budgetInCause.FindStringSubmatch(cause.Message); found != nil {
			return found[1]
		}
	}
	return strings.Join(e.Budgets, ", ")
}

func byBudget(all []eviction) [][]eviction {
	return groupBy(all, func(e eviction) string { return e.Namespace + "/" + e.budget() })
}

// budgetOf has no rule if it could not be read.
func budgetOf(in Input, e eviction) evidence.Budget {
	for _, b := range in.Request.Budgets {
		if b.Namespace == e.Namespace && b.Name == e.budget() {
			return b
		}
	}
	return evidence.Budget{}
}

// aboutBudget begins a finding about the budgets that some Pods share.
func aboutBudget(in Input, same []eviction) Finding {
	e := same[0]
	f := Finding{Stage: stage.Validating, Culprit: cmp.Or(e.budget(), "PodDisruptionBudget")}
	if slices.ContainsFunc(in.Request.Budgets, func(b evidence.Budget) bool { return b.Name == f.Culprit && b.Namespace != e.Namespace }) {
		f.Culprit = e.Namespace + "/" + f.Culprit
	}
	f.Next = next(command.Kubectl(e.Namespace, "get poddisruptionbudgets"), command.Kubectl(e.Namespace, "get pods -o wide"))
	return f
}

func answersTo(same []eviction) (answers []*facts.Attempts) {
	for _, e := range same {
		answers = append(answers, e.answer)
	}
	return answers
}

func budgetBlocks(in Input) (findings []Finding) {
	for _, same := range byBudget(evictions(in, func(e eviction) bool { return e.refusedWith(http.StatusTooManyRequests) })) {
		e, f := same[0], aboutBudget(in, same)
		f.Summary = fmt.Sprintf("PodDisruptionBudget %s refuses the %s: %s", e.budget(), e.Subject, whyNoDisruption(budgetOf(in, e), e))
		f.Evidence = []string{"kubectl drain tries again every 5 seconds, without end"}
		for _, other := range in.Request.Evictions {
			// It holds every healthy Pod that it selects, tried or not.
			if len(in.Request.Nodes) > 0 && other.Ready && !other.DaemonSet && other.Namespace == e.Namespace && slices.Contains(other.Budgets, e.budget()) {
				f.Nodes = append(f.Nodes, other.Node)
			}
		}
		f.Mitigations = waysPastBudget(budgetOf(in, e), e)
		findings = append(findings, failed(f, answersTo(same)))
	}
	return findings
}

// waysPastBudget begin with the gentlest.
func waysPastBudget(b evidence.Budget, e eviction) (ways []finding.Mitigation) {
	counted := b.Rule != "" && !b.Stale && b.SyncError == ""
	switch {
	case counted && e.Unready:
		const policy = `{"spec":{"unhealthyPodEvictionPolicy":%s}}`
		patch := func(value string) command.Command {
			return command.Kubectl(b.Namespace, "patch poddisruptionbudget %s --type=merge -p %s", b.Name, fmt.Sprintf(policy, value))
		}
		ways = append(ways, finding.Mitigation{
			Command: patch(`"AlwaysAllow"`), Undo: patch("null"), Risk: "Pods that are not Ready can then be evicted before they recover",
		})
	case counted && b.Fixed && b.Desired >= b.Expected && e.Workload != "":
		// --current-replicas refuses if the budget counts other workloads' Pods too.
		scale := func(from, to int) command.Command {
			return command.Kubectl(b.Namespace, "scale %s --current-replicas=%s --replicas=%s", e.Workload, strconv.Itoa(from), strconv.Itoa(to))
		}
		ways = append(ways, finding.Mitigation{
			Command: scale(b.Expected, b.Desired+1), Undo: scale(b.Desired+1, b.Expected),
			Risk: "the application must bear another replica, and an autoscaler or GitOps may scale it back",
		})
	}
	return append(ways, finding.Mitigation{
		Command: command.Kubectl(e.Namespace, "delete pod %s", e.Pod),
		Risk:    "a last resort: a delete ignores the budget, so the application runs with fewer Pods than its owner allows",
	})
}

func evictionDeferred(in Input) (findings []Finding) {
	deferred := evictions(in, func(e eviction) bool { return probeset.DefersEviction(e.answer.Probe) })
	for _, same := range groupBy(deferred, func(e eviction) string { return e.answer.Fault.Culprit }) {
		a := same[0].answer
		f := failed(Finding{
			Summary:  "webhook " + a.Fault.Culprit + " makes the " + a.Subject + " wait: " + wording.Excerpt(a.Fault.Detail),
			Evidence: []string{"a 429 is no refusal: kubectl drain tries again every 5 seconds, and hangs only if the webhook never agrees"},
		}, answersTo(same))
		f.Status, f.Impact = finding.Warn, finding.StopsApply
		phase, _ := in.PhaseOf(a)
		f.Stage, f.Culprit, f.Next = facts.StageOf(phase), a.Fault.Culprit, next(advice.ListWebhooks(phase))
		findings = append(findings, f)
	}
	return findings
}

// withHeldNodes says of each finding which Nodes it keeps from draining, where there are several.
func withHeldNodes(in Input, found []Finding) []Finding {
	if in.Request == nil || len(in.Request.Nodes) == 0 {
		return found
	}
	nodeOf := map[string]string{}
	for _, e := range in.Request.Evictions {
		nodeOf[e.Subject], nodeOf[e.FinalDelete] = e.Node, e.Node
	}
	for i, f := range found {
		held := slices.Clone(f.Nodes)
		for _, purpose := range f.Explains {
			held = append(held, nodeOf[purpose.Subject])
		}
		slices.Sort(held)
		if held = text.Distinct(held); len(held) > 0 && f.Status != finding.Slow {
			found[i].Nodes, found[i].Summary = held, f.Summary+"; it holds "+wording.Few(held)
		}
	}
	return found
}

func whyNoDisruption(b evidence.Budget, e eviction) string {
	switch {
	case b.Rule == "" && len(e.answer.Causes) > 0:
		return wording.Excerpt(e.answer.Causes[0].Message)
	case b.Rule == "":
		return "it allows no disruption"
	case b.SyncError != "":
		return "its controller cannot count its Pods: " + wording.Excerpt(b.SyncError)
	case b.Stale:
		return "its controller, in kube-controller-manager, has not processed it"
	case b.Expected > 0 && b.Desired >= b.Expected:
		return fmt.Sprintf("%s of %s never allows one", b.Rule, text.Count(b.Expected, "Pod"))
	default:
		return fmt.Sprintf("with only %d of its %s healthy, %s leaves none to spare", b.Healthy, text.Count(b.Expected, "Pod"), b.Rule)
	}
}

func budgetsOverlap(in Input) (findings []Finding) {
	for _, same := range byBudget(evictions(in, func(e eviction) bool { return e.refusedWith(http.StatusInternalServerError) })) {
		e, f := same[0], aboutBudget(in, same)
		f.Summary = "the " + e.Subject + " is refused, since more than one PodDisruptionBudget selects it"
		if len(e.Budgets) > 0 {
			f.Summary += ": " + e.budget()
		}
		f.Evidence = []string{"it never passes, whatever the budgets allow: narrow a selector, or delete all but one of them"}
		findings = append(findings, failed(f, answersTo(same)))
	}
	return findings
}

// budgetTooSmall adds up what dry runs cannot, since none of them uses up a disruption.
func budgetTooSmall(in Input) (findings []Finding) {
	passing := evictions(in, func(e eviction) bool { return e.answer.OK() && e.Ready && len(e.Budgets) == 1 })
	// Nodes are drained one after another.
	for _, same := range groupBy(passing, func(e eviction) string { return e.Node + "/" + e.Namespace + "/" + e.budget() }) {
		b := budgetOf(in, same[0])
		if len(same) <= max(b.Allowed, 1) {
			continue
		}
		f := aboutBudget(in, same)
		f.Status, f.Basis, f.Impact = finding.Warn, finding.FromConfig, finding.StopsApply
		f.Summary = fmt.Sprintf("%d Pods on node/%s share PodDisruptionBudget %s in %s, which lets %d go at a time",
			len(same), cmp.Or(same[0].Node, in.Request.Name), b.Name, b.Namespace, b.Allowed)
		f.Evidence = []string{"each passes alone; the drain then waits for every replacement to be Ready, and hangs if one never is"}
		findings = append(findings, f)
	}
	return findings
}

func drainNeedsFlag(in Input) (findings []Finding) {
	if in.Request == nil || in.Request.Verb != evidence.VerbDrain {
		return nil
	}
	needs := func(flag, what, loss string, applies func(evidence.Eviction) bool) {
		var pods, nodes []string
		for _, e := range in.Request.Evictions {
			if applies(e) && !e.DaemonSet {
				pods, nodes = append(pods, e.Namespace+"/"+e.Pod), append(nodes, cmp.Or(e.Node, in.Request.Name))
			}
		}
		if len(pods) > 0 {
			findings = append(findings, Finding{
				Stage: stage.Client, Status: finding.Warn, Culprit: flag, Basis: finding.FromConfig, Impact: finding.StopsApply,
				Summary:  "kubectl drain refuses without " + flag + ", for " + text.Count(len(pods), "Pod") + " with " + what,
				Evidence: []string{wording.Few(pods), loss},
				Next:     next(command.New("kubectl get pods -A --field-selector spec.nodeName=%s", nodes[0])),
			})
			if len(in.Request.Nodes) > 0 {
				findings[len(findings)-1].Nodes = nodes
			}
		}
	}
	needs("--force", "no controller", "nothing will create such a Pod again", func(e evidence.Eviction) bool { return e.Unmanaged })
	needs("--delete-emptydir-data", "local data", "what is in an emptyDir is lost", func(e evidence.Eviction) bool { return e.LocalData })
	return findings
}
