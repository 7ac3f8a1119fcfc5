package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// A place is where a span of a trace spends its time. The names are those in k8s.io/apiserver.
type place struct {
	// names begin the name of a step or a nested trace.
	names  []string
	stages []stage.ID
	// culpritField is the field that names who was called.
	culpritField     string
	subject, meaning string
}

const timedByTrace = "The apiserver's own trace timed the call. "

var places = []place{
	{
		names: []string{"Call mutating webhook"}, stages: []stage.ID{stage.Mutating}, culpritField: "webhook", subject: "webhook",
		meaning: timedByTrace + "The webhook is overloaded, or the way to it is slow.",
	}, {
		names: []string{"Call validating webhook"}, stages: []stage.ID{stage.Validating}, culpritField: "webhook", subject: "webhook",
		meaning: timedByTrace + "The webhook is overloaded, or the way to it is slow.",
	}, {
		names: []string{"Call conversion webhook"}, stages: []stage.ID{stage.Schema}, culpritField: "custom-resource-definition",
		subject: "the conversion webhook of", meaning: timedByTrace + "Each read or write in another version than the stored one waits for it.",
	}, {
		names: []string{"Txn call", "Transaction committed"}, stages: []stage.ID{stage.Etcd}, subject: "etcd's commits",
		meaning: timedByTrace + "Slow commits point at etcd's disk or its peers.",
	}, {
		names: []string{"TransformToStorage", "TransformFromStorage"}, stages: []stage.ID{stage.Encryption}, subject: "encryption",
		meaning: timedByTrace + "Local keys take microseconds, so this is the KMS plugin.",
	}, {
		names:  []string{"Get etcd3", "Get call", "List etcd3", "List(recursive=", "initial value restored", "Retry value restored"},
		stages: []stage.ID{stage.Etcd}, subject: "reads from etcd",
		meaning: timedByTrace + "Reads wait for etcd's leader and its disk, and grow with the size of a list.",
	}, {
		names: []string{"watchCache fresh enough", "watchCache locked acquired", "Ready"}, stages: []stage.ID{stage.Watch, stage.Etcd},
		subject: "waiting for the watch cache", meaning: "The cache is starting, or lags behind etcd's events.",
	}, {
		names: []string{"SerializeObject", "Write call", "Writing http response done"}, stages: []stage.ID{stage.Network, stage.Client},
		subject: "encoding and sending the response", meaning: "The response is large, or the client or its link is slow to take it.",
	}, {
		names: []string{"limitedReadBody"}, stages: []stage.ID{stage.Network, stage.Client},
		subject: "receiving the request", meaning: "The client or its link is slow to send the body.",
	}, {
		names:  []string{"About to write a response", "Listing from storage done"},
		stages: []stage.ID{stage.Etcd, stage.Encryption, stage.Watch}, subject: "reading from storage",
		meaning: "The trace does not say whether etcd, decryption or the watch cache took the time.",
	}, {
		// These steps run admission too, whatever their names say.
		names: []string{
			"Write to database call", "Object stored in database", "Object deleted from database", "About to store object in database",
			"About to Encode", "Transaction prepared", "About to check admission control",
		},
		stages: []stage.ID{stage.Etcd, stage.Validating, stage.Mutating}, subject: "admitting and storing the object",
		meaning: "This step holds admission and etcd's commit, and the trace names no slow call inside it.",
	},
}

func placeOf(s span) *place {
	for i := range places {
		if slices.ContainsFunc(places[i].names, func(name string) bool { return strings.HasPrefix(s.name, name) }) {
			return &places[i]
		}
	}
	return nil
}

// waits blames each place that took a good share of the request. A step that holds several stages counts only if no stage does.
func (t *trace) waits() []wait {
	var certain, open []wait
	for i, s := range t.spans {
		at := placeOf(s)
		if at == nil || t.explainedWithin(i) {
			continue
		}
		took := t.ownTime(i)
		switch {
		case !toBlame(took, t.total):
		case len(at.stages) == 1:
			certain = addWait(certain, wait{at.fault(s), took})
		default:
			open = addWait(open, wait{at.fault(s), took})
		}
	}
	if certain == nil && open != nil {
		return []wait{slices.MaxFunc(open, func(a, b wait) int { return cmp.Compare(a.took, b.took) })}
	}
	return certain
}

// addWait counts a request once for each place, although retries repeat their steps.
func addWait(waits []wait, added wait) []wait {
	for i := range waits {
		if waits[i].fault.Pattern == added.fault.Pattern && waits[i].fault.Stage == added.fault.Stage {
			waits[i].took += added.took
			return waits
		}
	}
	return append(waits, added)
}

// explainedWithin reports whether a span holds a known one that is slow, which says more.
func (t *trace) explainedWithin(index int) bool {
	return slices.ContainsFunc(t.spans, func(s span) bool { return s.parent == index && placeOf(s) != nil && toBlame(s.took, t.total) })
}

// ownTime corrects the time of a nested trace, which is printed as if it had lasted until the log was written.
func (t *trace) ownTime(index int) time.Duration {
	s := t.spans[index]
	if s.step || s.at.IsZero() {
		return s.took
	}
	for _, later := range t.spans[index+1:] {
		parallel := later.name == s.name && placeOf(s).stages[0] == stage.Validating
		switch {
		case later.parent == index && later.name == "Request completed":
			return later.took
		case later.parent == s.parent && !parallel && later.at.After(s.at):
			return min(s.took, later.at.Sub(s.at))
		}
	}
	return s.took
}

func (p *place) fault(s span) classify.Fault {
	if len(p.stages) > 1 {
		return faultWithCandidates(p.subject, p.stages, p.meaning)
	}
	fault := classify.Fault{Kind: Slow, Stage: p.stages[0], Summary: p.subject, Meaning: p.meaning, Next: diagnoseWindow}
	if p.culpritField != "" {
		fault.Culprit = classify.PrintableName(s.field(p.culpritField))
		fault.Summary += " " + fault.Culprit
		fault.Webhook = p.culpritField == "webhook" && fault.Culprit != ""
	}
	fault.Pattern = fault.Summary
	return fault
}
