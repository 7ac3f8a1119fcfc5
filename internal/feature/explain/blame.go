package explain

import (
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func slowFault(index int, e *event) classify.Fault {
	p := parts[index]
	fault := classify.Fault{Kind: Slow, Stage: p.stage, Summary: p.subject, Meaning: p.meaning, Next: diagnoseWindow}
	if index == mutatingPart {
		switch called := e.mutators(); {
		case len(called) == 1:
			fault.Culprit, fault.Webhook = classify.PrintableName(called[0]), true
			fault.Summary, fault.Meaning = "webhook "+fault.Culprit, "It was the only mutating webhook that these requests called."
		case len(called) > 1:
			fault.Summary += " (" + classify.PrintableName(text.List(called, mostNamed)) + ")"
		}
	}
	fault.Pattern = fault.Summary
	return fault
}

// mostNamed keeps a summary to one line.
const mostNamed = 4

var diagnoseWindow = []command.Command{command.New(command.DiagnoseWindow)}

// unannotatedFault narrows a slow request down by what it went through.
func unannotatedFault(e *event) classify.Fault {
	summary, candidates := "reads of "+e.resource(), []stage.ID{stage.Etcd, stage.FlowControl, stage.Network}
	switch called := e.mutators(); {
	case len(called) > 0:
		summary = "writes of " + e.resource() + " that called " + text.List(called, mostNamed)
		candidates = []stage.ID{stage.Mutating, stage.Validating, stage.Etcd}
	case e.isWrite():
		summary = "writes of " + e.resource() + " that called no mutating webhook"
		candidates = []stage.ID{stage.Etcd, stage.Validating, stage.FlowControl}
	}
	return faultWithCandidates(classify.PrintableName(summary), candidates, "The log has no time per stage for them, only what they went through.")
}

func commitFault(e *event) classify.Fault {
	candidates := withUntimedAuth(e, stage.Etcd, stage.Encryption, stage.Audit)
	fault := faultWithCandidates("the untimed part of writes, likely etcd's commit,", candidates,
		"The apiserver's annotations leave out commits, encryption and a blocking audit backend. Slow commits point at etcd's disk or peers.")
	fault.Vague = false
	return fault
}

func unattributedFault(e *event) classify.Fault {
	return faultWithCandidates("work that the apiserver does not time", withUntimedAuth(e, stage.Watch, stage.Audit, stage.Encryption),
		"The watch cache, a blocking audit backend, KMS and a starved apiserver leave no annotation.")
}

// withUntimedAuth adds the stages that only Kubernetes 1.33 and later time.
func withUntimedAuth(e *event, candidates ...stage.ID) []stage.ID {
	if e.latency("authentication") == 0 {
		return append(candidates, stage.Authn, stage.Authz)
	}
	return candidates
}

func faultWithCandidates(summary string, candidates []stage.ID, meaning string) classify.Fault {
	return classify.Fault{
		Kind: Slow, Candidates: candidates, Summary: summary, Pattern: summary, Meaning: meaning, Next: diagnoseWindow, Vague: true,
	}
}
