package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/command"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// stopped explains a read or write that did not succeed.
func (v *view) stopped(o *object, w *objectWrite, in input) *trouble {
	fault := w.fault
	if t := in.awaited(o, w); t != nil {
		return t
	}
	switch {
	case w.Withheld:
		return untold(stage.Aggregation, "not sent: an aggregated API server may serve this group, and may ignore dry run")
	case w.Pending:
		return v.unanswered(w)
	case w.Code == http.StatusTooManyRequests && fault.Kind == classify.Throttled:
		return untold(stage.FlowControl, "the server is shedding load and answered 429; kubectl would wait and retry")
	case fault.Kind == classify.WebhookNoDryRun:
		return untold(w.stage, fault.Summary+", though the real write may pass")
	case len(o.Conflicts) > 0 && w == o.write:
		return v.contested(o)
	}
	summary, subject := cmp.Or(fault.Summary, text.Shorten(w.Message, 120)), "it"
	if w == o.pod {
		subject = "the Pod"
	}
	if fault.Object != "" {
		summary = strings.Replace(summary, fault.Object, subject, 1)
	}
	t := refusal(w.stage, cmp.Or(fault.Culprit, w.stage.Name()), summary, command.Lines(nil, fault.Next...)...)
	t.Evidence, t.broken = []string{w.outcome()}, !fault.Refusal || fault.Kind == classify.ImpersonationForbidden
	if fault.Stage == "" && !fault.Webhook {
		t.Basis, t.Evidence = Inferred, append(t.Evidence, "the error names no stage; the apiserver's log has more under Audit-ID "+w.AuditID)
	}
	v.sharpen(t, o, w)
	return t
}

// unanswered is a failure only if the wait was long. The checks of the probes' time then name the suspects.
func (v *view) unanswered(w *objectWrite) *trouble {
	if w.Elapsed < v.slowAfter || w.attempts != nil && w.attempts.took < v.slowAfter {
		return untold("", "the run ended before the answer came; raise --timeout")
	}
	t := refusal(stage.Etcd, "etcd", w.Message)
	t.broken, t.Basis, t.Evidence = true, Inferred, []string{w.outcome()}
	if s := v.slowestShare(w); s.probe != nil {
		t.Stage, t.Culprit, t.Summary = s.stage, s.culprit(), w.Message+"; it probably waits for "+s.culprit()
	}
	return t
}

// sharpen adds what the object and its chain tell beyond the error's text.
func (v *view) sharpen(t *trouble, o *object, w *objectWrite) {
	fault := w.fault
	switch fault.Kind {
	case classify.Invalid, classify.UnknownField, classify.Undecodable:
		v.locateField(t, o, w)
	case classify.StaleVersion, classify.VersionMisused:
		t.Culprit, t.Summary, t.Next = "metadata.resourceVersion", "its metadata.resourceVersion is not the live object's", nil
		t.Evidence = append(t.Evidence, "remove it from the manifest, and from the last-applied annotation if it is there")
	case classify.ConversionWebhook:
		t.Culprit = o.Resource
	case classify.WebhookBadPatch:
		if names := w.matching(evidence.Mutating); len(names) > 0 {
			t.Culprit, t.Basis = names[0], Inferred
		}
	case classify.QuotaExceeded:
		t.Next = []string{o.kubectl("describe", "resourcequota")}
	case classify.LimitRange:
		t.Next = []string{o.kubectl("describe", "limitrange")}
	case classify.PodSecurity:
		t.Next = []string{text.Kubectl("get", "namespace", o.Namespace, "-L", "pod-security.kubernetes.io/enforce")}
	case classify.WebhookDenied, classify.PolicyDenied:
		if _, reason, ok := strings.Cut(w.Message, "request: "); ok {
			t.Summary = strings.Replace(t.Summary, "the request", "it", 1) + ": " + text.Shorten(text.Inert(reason), 160)
		}
	}
	if fault.Webhook {
		t.Next = nil
		t.Finding = v.aboutWebhook(t.Finding, w.phase, fault.Culprit)
		if w.phaseGuessed {
			t.Basis, t.Evidence = Inferred, append(t.Evidence, "it may be in the other phase of admission: the error does not say, and the configurations could not tell")
		}
	}
}

// The server's limit on all of an object's annotations, and etcd's default limit on a request.
const (
	annotationLimit = 256 << 10
	etcdLimit       = 3 << 19
)

func (v *view) locateField(t *trouble, o *object, w *objectWrite) {
	causes := slices.DeleteFunc(slices.Clone(w.Causes), func(c evidence.Cause) bool { return c.Field == "patch" || c.Field == "" || c.Field == "<nil>" })
	t.Culprit, t.Next = cmp.Or(strings.TrimPrefix(w.fault.Field, "."), o.Kind), nil
	switch sizes := o.Sizes; {
	case w == o.write && o.Mistyped != nil && len(causes) == 0 && w.fault.Kind != classify.UnknownField:
		t.Culprit, t.Summary = o.Mistyped.Field, o.Mistyped.Field+" "+o.Mistyped.Message
	case w.fault.Kind == classify.UnknownField:
		t.Summary = "unknown field " + t.Culprit
	case len(causes) == 0:
		t.Summary = text.Shorten(text.Inert(w.Message), 160)
	case w == o.write && causes[0].Field == "metadata.annotations" && sizes.Annotations > annotationLimit:
		t.Culprit, t.Summary = causes[0].Field, fmt.Sprintf("its annotations take %s, over the limit of 256 KiB", text.Bytes(sizes.Annotations))
	case w == o.write && causes[0].Field == "metadata.annotations" && !v.Manifest.ServerSide && sizes.Annotations+sizes.LastApplied > annotationLimit:
		t.Culprit = causes[0].Field
		t.Summary = fmt.Sprintf("a client-side apply copies it into an annotation of %s, over the limit of 256 KiB: use --server-side", text.Bytes(sizes.LastApplied))
	case strings.Contains(t.Summary, "cannot be changed"):
		t.Culprit, t.Summary = w.fault.Field, w.fault.Field+" cannot be changed: keep its live value, or delete the object first"
	default:
		t.Culprit, t.Summary = causes[0].Field, causes[0].Field+": "+text.Shorten(text.Inert(causes[0].Message), 160)
	}
	if len(causes) > 1 {
		t.Summary += fmt.Sprintf(" (and %d more)", len(causes)-1)
		t.Evidence = nil
		for _, cause := range causes {
			t.Evidence = append(t.Evidence, cause.Field+": "+text.Shorten(cause.Message, 400))
		}
	}
	if mutators := w.matching(evidence.Mutating); len(mutators) > 0 && w.fault.Kind == classify.Invalid {
		t.Evidence = append(t.Evidence, "if the manifest does not say that, a mutator put it there: "+text.List(mutators, 4))
	}
	if w == o.write {
		t.Next = []string{text.Kubectl("explain", strings.Split(o.Resource, ".")[0], "--api-version="+o.APIVersion, "--recursive")}
	}
}

// tooLarge spares an object that is stored at such a size already, which shows that the limit was raised.
func tooLarge(o *object) *trouble {
	if o.Sizes.Stored <= etcdLimit || o.Sizes.Live > etcdLimit {
		return nil
	}
	t := refusal(stage.Etcd, "object size", fmt.Sprintf("it would be stored as %.2f MiB, over etcd's default limit of 1.5 MiB", float64(o.Sizes.Stored)/(1<<20)))
	t.ID, t.Basis = objectTooLarge, Inferred
	t.Evidence = []string{"a dry run stops before etcd, so it passed; the real write fails unless etcd's --max-request-bytes was raised"}
	return t
}
