package applyverdict

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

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

// stopped explains a read or write that did not succeed.
func (j judge) stopped(o *Object, w *Write) *Trouble {
	fault := w.Fault
	if t := j.awaited(o, w); t != nil {
		return t
	}
	switch {
	case w.Withheld && (j.DryRuns.Lost != "" || j.DryRuns.Unconfirmed != ""):
		return unknown(stage.Network, "not sent: a dry run may lose its dryRun on the way, and be a real write")
	case w.Withheld:
		return unknown(stage.Aggregation, "not sent: an aggregated API server may serve this group, and may ignore dry run")
	case w.StandIn != nil && w.StandIn.Foreign:
		return unknown(w.Stage, "it is refused in "+w.StandIn.Namespace+", which stands in for its new namespace, "+
			"for a reason that may hold only there: "+wording.Excerpt(w.Message))
	case w.Pending:
		return j.unanswered(w)
	case w.Code == http.StatusTooManyRequests && fault.Kind == classify.Throttled:
		return unknown(stage.FlowControl, "the server is shedding load and answered 429; kubectl would wait and retry")
	case fault.Kind == classify.WebhookNoDryRun:
		return unknown(w.Stage, fault.Summary+", though the real write may pass")
	case len(o.Conflicts) > 0 && w == o.Own:
		return j.contested(o)
	}
	summary, subject := cmp.Or(fault.Summary, wording.Excerpt(w.Message)), "it"
	if w == o.Pod {
		subject = "the Pod"
	}
	if fault.Object != "" {
		summary = strings.Replace(summary, fault.Object, subject, 1)
	}
	t := refusal(w.Stage, cmp.Or(fault.Culprit, w.Stage.Name()), summary, fault.Next...)
	t.broken = !fault.Refusal || fault.Kind == classify.ImpersonationForbidden
	if len(fault.Policies) == 0 {
		t.Evidence = []string{w.outcome()}
	}
	if fault.Stage == "" && !fault.Webhook {
		t.Basis = finding.Inferred
		t.Evidence = append(t.Evidence, "the error names no stage; the apiserver's log has more under Audit-ID "+w.AuditID)
	}
	if len(w.Stages) > 0 {
		t.Finding = t.Among(w.Stages)
	}
	j.addDetail(t, o, w)
	return t
}

// unanswered is a failure only if the wait was long. The checks of the probes' time then name the suspects.
func (j judge) unanswered(w *Write) *Trouble {
	if w.Elapsed < j.SlowAfter || w.attempts != nil && w.attempts.Took < j.SlowAfter {
		return unknown("", "the run ended before the answer came; raise --timeout")
	}
	t := refusal(stage.Etcd, "etcd", w.Message)
	t.broken, t.Basis, t.Evidence = true, finding.Inferred, []string{w.outcome()}
	if s := w.Slowest; s.Probe != nil {
		t.Stage, t.Culprit = s.Stage, s.Culprit()
		t.Summary += "; it probably waits for " + s.Culprit()
	}
	return t
}

// addDetail adds what the object and its chain tell beyond the error's text.
func (j judge) addDetail(t *Trouble, o *Object, w *Write) {
	switch w.Fault.Kind {
	case classify.Invalid, classify.UnknownField, classify.Undecodable:
		j.locateField(t, o, w)
	case classify.StaleVersion, classify.VersionMisused:
		t.Culprit, t.Summary, t.Next = "metadata.resourceVersion", "its metadata.resourceVersion is not the live object's", nil
		t.Evidence = append(t.Evidence, "remove it from the manifest, and from the last-applied annotation if it is there")
	case classify.ConversionWebhook:
		t.Culprit = o.Resource
	case classify.WebhookBadPatch:
		if names := w.Matching(evidence.Mutating); len(names) > 0 {
			t.Culprit, t.Basis = names[0], finding.Inferred
		}
	case classify.QuotaExceeded:
		t.Next = []command.Command{command.Kubectl(o.Namespace, "describe resourcequota")}
	case classify.LimitRange:
		t.Next = []command.Command{command.Kubectl(o.Namespace, "describe limitrange")}
	case classify.PodSecurity:
		t.Next = []command.Command{command.New("kubectl get namespace %s -L pod-security.kubernetes.io/enforce", o.Namespace)}
	case classify.WebhookDenied, classify.PolicyDenied:
		t.Summary = strings.Replace(t.Summary, "the request", "it", 1) + wording.ReasonOfDenial(w.Fault, w.Message)
	}
	if len(w.Fault.Policies) > 0 {
		t.Finding = advice.AboutPolicies(t.Finding, w.Fault)
	} else if w.Fault.Webhook {
		t.Next = nil
		t.Finding = advice.AboutWebhook(j.Facts, t.Finding, w.phase, w.Fault.Culprit)
	}
	if w.phaseGuessed {
		t.Basis = finding.Inferred
		t.Evidence = append(t.Evidence, "it may be in the other phase of admission: the error does not say, and the configurations could not tell")
	}
}

// The server's limit on all of an object's annotations, and etcd's default limit on a request.
const (
	annotationLimit = 256 << 10
	etcdLimit       = 3 << 19
)

func (j judge) locateField(t *Trouble, o *Object, w *Write) {
	causes := facts.Where(w.Causes, func(c evidence.Cause) bool { return c.Field != "patch" && c.Field != "" && c.Field != "<nil>" })
	t.Culprit, t.Next = cmp.Or(strings.TrimPrefix(w.Fault.Field, "."), o.Kind), nil
	if len(causes) > 0 && w.Fault.Kind != classify.UnknownField {
		t.Culprit = causes[0].Field
	}
	annotations := w == o.Own && t.Culprit == "metadata.annotations"
	const overLimit = ", over the limit of 256 KiB"
	switch sizes := o.Sizes; {
	case w.Fault.Kind == classify.UnknownField:
		t.Summary = "unknown field " + t.Culprit
	case w == o.Own && o.Immutable != nil:
		t.Culprit, t.Summary = o.Immutable.Field, describeImmutable(*o.Immutable)
		t.Evidence = []string{"keep the live value, or delete the object first"}
		t.Next = []command.Command{command.Kubectl(o.Namespace, "describe %s %s", o.Resource, o.Name)}
		return
	case len(causes) == 0 && w == o.Own && o.Mistyped != nil:
		t.Culprit, t.Summary = o.Mistyped.Field, o.Mistyped.Field+" "+o.Mistyped.Message
	case len(causes) == 0:
		t.Summary = wording.Excerpt(w.Message)
	case annotations && sizes.Annotations > annotationLimit:
		t.Summary = "its annotations take " + text.Bytes(sizes.Annotations) + overLimit
	case annotations && !j.Manifest.ServerSide && sizes.Annotations+sizes.LastApplied > annotationLimit:
		t.Summary = "a client-side apply copies it into an annotation of " + text.Bytes(sizes.LastApplied) + overLimit + ": use --server-side"
	case w.Fault.Immutable:
		t.Culprit, t.Summary = w.Fault.Field, w.Fault.Field+" is immutable: keep its live value, or delete the object first"
	default:
		t.Summary = t.Culprit + ": " + wording.Excerpt(causes[0].Message)
	}
	if len(causes) > 1 {
		t.Summary += fmt.Sprintf(" (and %d more)", len(causes)-1)
		t.Evidence = nil
		for _, cause := range causes {
			t.Evidence = append(t.Evidence, cause.Field+": "+wording.Quote(cause.Message))
		}
	}
	if mutators := w.Matching(evidence.Mutating); len(mutators) > 0 && w.Fault.Kind == classify.Invalid {
		t.Evidence = append(t.Evidence, "if the manifest does not say that, a mutator put it there: "+wording.Few(mutators))
	}
	if w == o.Own {
		resource, _, _ := strings.Cut(o.Resource, ".")
		t.Next = []command.Command{command.New("kubectl explain %s --api-version=%s --recursive", resource, o.APIVersion)}
	}
}

func describeImmutable(i evidence.Immutable) string {
	show := func(value string) string { return text.Shorten(cmp.Or(value, "unset"), valueLength) }
	switch i.Path {
	case "":
		return i.Field + " is immutable"
	case i.Field:
		return i.Field + " is immutable: live " + show(i.Live) + ", new " + show(i.Sent)
	default:
		return i.Field + " is immutable, and " + i.Path + " differs: live " + show(i.Live) + ", new " + show(i.Sent)
	}
}

// tooLarge spares an object that is stored at such a size already, which shows that the limit was raised.
func tooLarge(o *Object) *Trouble {
	if o.Sizes.Stored <= etcdLimit || o.Sizes.Live > etcdLimit {
		return nil
	}
	summary := fmt.Sprintf("it would be stored as %.2f MiB, over etcd's default limit of 1.5 MiB", float64(o.Sizes.Stored)/(1<<20))
	t := refusal(stage.Etcd, "object size", summary)
	t.ID, t.Basis = TooLarge, finding.Inferred
	t.Evidence = []string{"a dry run stops before etcd, so it passed; the real write fails unless etcd's --max-request-bytes was raised"}
	return t
}
