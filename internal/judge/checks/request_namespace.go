package checks

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const namespaceUnusableID, namespaceStuckID = "namespace-unusable", "namespace-stuck"

// How the namespace controller words a group that fails discovery, and a finalizer that remains.
var (
	failingGroup       = regexp.MustCompile(`([a-z0-9.-]+)/(v\d\w*): `)
	remainingFinalizer = regexp.MustCompile(`(\S+) in (\d+) resource instances`)
)

func conditionOf(d evidence.Deletion, kind corev1.NamespaceConditionType) string {
	for _, c := range d.Conditions {
		if c.Type == string(kind) {
			return c.Message
		}
	}
	return ""
}

// namespaceStuck goes from the errors that the namespace controller reports to their origin.
func namespaceStuck(in Input) (findings []Finding) {
	for _, d := range facts.Where(in.Deletions, func(d evidence.Deletion) bool { return overdue(in, d) }) {
		findings = slices.Concat(findings, undiscovered(in, d), undeletable(in, d))
	}
	return findings
}

func undiscovered(in Input, d evidence.Deletion) (findings []Finding) {
	message := conditionOf(d, corev1.NamespaceDeletionDiscoveryFailure)
	for _, group := range failingGroup.FindAllStringSubmatch(message, -1) {
		name := group[2] + "." + group[1]
		f := Finding{
			Stage: stage.Aggregation, Culprit: name, Basis: finding.FromConfig,
			Evidence: []string{"its controller says: " + wording.Quote(message)}, Next: next(command.New(command.DescribeAPIService, name)),
		}
		at := slices.IndexFunc(in.APIServices, func(s evidence.APIService) bool { return s.Name == name })
		if at < 0 && in.Listed("apiservices") {
			// It has been deleted since the controller's last try.
			continue
		}
		if at >= 0 && in.APIServices[at].Unavailable {
			service := in.APIServices[at]
			f.Evidence = append(f.Evidence, "the APIService says "+service.Reason+": "+wording.Quote(service.Message))
			f.Evidence = append(f.Evidence, "bring its server back, or delete the APIService if that was uninstalled")
			f.Next = append(f.Next, showBackend(service))
		}
		findings = append(findings, holding(in, f, d, "APIService "+name+" does not answer, so the namespace cannot be emptied"))
	}
	return findings
}

func undeletable(in Input, d evidence.Deletion) []Finding {
	message := conditionOf(d, corev1.NamespaceDeletionContentFailure)
	fault, _ := classify.Message(message)
	stages := in.StagesOfFault(fault)
	if len(stages) == 0 || fault.Vague && strings.Contains(message, "unexpected items still remain") {
		// Most likely objects remain past their time, and what holds those has its own finding.
		return nil
	}
	f := Finding{Culprit: cmp.Or(fault.Culprit, stages[0].Name()), Basis: finding.FromConfig}
	f.Evidence = []string{"its controller says: " + wording.Quote(message)}
	f = holding(in, f, d, "its objects cannot be deleted, as "+fault.Summary)
	if !fault.Webhook {
		f.Next = fault.Next
		for _, read := range in.Failures(classify.ConversionWebhook, classify.StoredVersionRemoved) {
			if read.Kind == evidence.ProbeLead && read.Fault.Culprit == fault.Culprit {
				f.Culprit, f.Basis, f.Explains = read.Resource(), finding.FromProbe, append(f.Explains, facts.Purposes(read)...)
				f.Evidence = append(f.Evidence, wording.Outcome(read.Probe))
				f.Next = next(showConversion(f.Culprit))
			}
		}
		return one(f.Among(stages))
	}
	for _, phase := range facts.Phases {
		if in.Webhook(phase, fault.Culprit) != nil {
			return one(advice.AboutWebhook(in.Facts, f, phase, fault.Culprit))
		}
	}
	if in.WebhooksKnown(evidence.Mutating) && in.WebhooksKnown(evidence.Validating) {
		// It has been deleted since the controller's last try.
		return nil
	}
	f.Basis = finding.Inferred
	return one(advice.AboutWebhook(in.Facts, f, evidence.Validating, fault.Culprit))
}

// unreadFinalizers are those that only a namespace's condition tells of, since their objects were not read.
func unreadFinalizers(in Input) (findings []Finding) {
	for _, d := range slices.DeleteFunc(slices.Clone(in.Deletions), emptying) {
		remaining := conditionOf(d, corev1.NamespaceContentRemaining)
		for _, found := range remainingFinalizer.FindAllStringSubmatch(conditionOf(d, corev1.NamespaceFinalizersRemaining), -1) {
			carries := func(content evidence.Deletion) bool {
				return slices.ContainsFunc(content.Finalizers, func(f evidence.Finalizer) bool { return f.Name == found[1] })
			}
			if !slices.ContainsFunc(d.Contents, carries) {
				findings = append(findings, holding(in, Finding{
					Stage: stage.Watch, Culprit: found[1], Basis: finding.FromConfig, Place: 1,
					Evidence: []string{"its controller says: " + wording.Quote(remaining)},
					Next:     next(command.New(command.DescribeNamespace, d.Name)),
				}, d, "nothing has removed finalizer "+found[1]+" from "+found[2]+" of its objects"))
			}
		}
	}
	return findings
}

// Even a namespace with slow Pods and cloud resources is usually gone after this long.
const longTerminating = 5 * time.Minute

func namespaceTerminating(in Input) (findings []Finding) {
	for _, n := range in.Namespaces {
		examined := slices.ContainsFunc(in.Deletions, func(d evidence.Deletion) bool { return d.Resource == "namespaces" && d.Name == n.Name })
		if age := in.Now.Sub(n.Deleted); !n.Deleted.IsZero() && age >= longTerminating && !examined {
			findings = append(findings, Finding{
				Stage: stage.Watch, Status: finding.Warn, Culprit: n.Name, Basis: finding.FromConfig,
				Summary: "namespace " + n.Name + " has been Terminating for " + text.Span(age),
				Next:    next(command.New("kubectl reqpath diagnose delete namespace/%s", n.Name)),
			})
		}
	}
	return findings
}
