package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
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
		f.Mitigations = []finding.Mitigation{{
			Command: command.Kubectl(e.Namespace, "delete pod %s", e.Pod),
			Risk:    "a delete ignores the budget, so the application runs with fewer Pods than its owner allows",
		}}
		findings = append(findings, failed(f, answersTo(same)))
	}
	return findings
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
	for _, same := range byBudget(evictions(in, func(e eviction) bool { return e.answer.OK() && e.Ready && len(e.Budgets) == 1 })) {
		b, f := budgetOf(in, same[0]), aboutBudget(in, same)
		if len(same) <= max(b.Allowed, 1) {
			continue
		}
		f.Status, f.Basis, f.Impact = finding.Warn, finding.FromConfig, finding.StopsApply
		f.Summary = fmt.Sprintf("%d Pods on %s share PodDisruptionBudget %s in %s, which lets %d go at a time",
			len(same), in.Request.Title, b.Name, b.Namespace, b.Allowed)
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
		var pods []string
		for _, e := range in.Request.Evictions {
			if applies(e) && !e.DaemonSet {
				pods = append(pods, e.Namespace+"/"+e.Pod)
			}
		}
		if len(pods) > 0 {
			findings = append(findings, Finding{
				Stage: stage.Client, Status: finding.Warn, Culprit: flag, Basis: finding.FromConfig, Impact: finding.StopsApply,
				Summary:  "kubectl drain refuses without " + flag + ", for " + text.Count(len(pods), "Pod") + " with " + what,
				Evidence: []string{wording.Few(pods), loss},
				Next:     next(command.New("kubectl get pods -A --field-selector spec.nodeName=%s", in.Request.Name)),
			})
		}
	}
	needs("--force", "no controller", "nothing will create such a Pod again", func(e evidence.Eviction) bool { return e.Unmanaged })
	needs("--delete-emptydir-data", "local data", "what is in an emptyDir is lost", func(e evidence.Eviction) bool { return e.LocalData })
	return findings
}
