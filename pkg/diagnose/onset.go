package diagnose

import (
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// addOnset tells a live run's cause when it began.
func (r reporter) addOnset(cause *Finding) {
	onset := r.Onset
	if onset == nil || onset.Stage != string(cause.Stage) || onset.Culprit != cause.Culprit {
		return
	}
	when := text.Moment(onset.Began) + ", " + text.Span(r.Started.Sub(onset.Began)) + " before this run"
	line := "by Prometheus, it began at " + when
	switch {
	case onset.Problem != "":
		line = "when it began is not known: " + wording.Quote(onset.Problem)
	case onset.Began.IsZero():
		line = "Prometheus does not show it: it is very new, it affects few requests, or its metrics are not kept"
	case onset.AtLeast:
		line = "it was there already as far back as Prometheus was read: " + when
	}
	cause.Began, cause.Evidence = onset.Began, append(cause.Evidence, line)
}

// beganNote follows the cause in the first line.
func (r reporter) beganNote(cause *Finding) string {
	switch {
	case cause == nil || cause.Began.IsZero():
		return ""
	case r.Onset.AtLeast:
		return "; since " + text.Moment(cause.Began) + " or earlier"
	default:
		return "; since " + text.Moment(cause.Began)
	}
}
