package explain

import (
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// An entry that grows past these is no single error, except that a denial has some lines for each policy.
const (
	maxEntryLines = 60
	maxEntryBytes = 64 << 10
)

// textLog gathers lines into entries, since an error may span lines, and classifies each entry.
type textLog struct {
	groups *groups
	window *window
	entry  entry
	trace  trace
	stacks stackTraces
	// causesIndent is set within the causes of a Status, which only repeat its message.
	causesIndent *int

	sawNotFound bool
}

type entry struct {
	lines []line
	size  int
	// loose is set once a line was added only because nothing marked it as a new entry.
	loose bool
	// ownLines counts the lines up to the last that is plainly part of the entry, or wraps such a line.
	ownLines int
	// faults are those of the first line that has any by itself, which is faultLine.
	faults    []classify.Fault
	faultLine line
	// fromClient is set when a stack trace leads into a Kubernetes client.
	fromClient bool
}

func (t *textLog) add(raw string, number int, loggedAt string) {
	l := readLine(raw, number)
	l.loggedAt = loggedAt
	if t.addTrace(l) {
		return
	}
	if t.entry.faults != nil {
		l = t.entry.withoutPrefix(l)
	}
	if strings.TrimSpace(l.text) == "" || t.isEcho(l) {
		return
	}
	t.sawNotFound = t.sawNotFound || strings.Contains(l.text, `" not found`)
	faults := faultsIn(l.text)
	if !t.entry.takes(l, faults) {
		t.flush()
	}
	e := &t.entry
	plainly := len(e.lines) == 0 || e.goesOnWith(l) || l.indent > e.lines[0].indent
	e.loose = e.loose || !plainly
	e.fromClient = t.stacks.concernsClient(l) || e.fromClient
	if plainly || e.faults == nil || e.ownLines == len(e.lines) && e.lines[len(e.lines)-1].mayWrap(l) {
		e.ownLines = len(e.lines) + 1
	}
	if e.faults == nil || e.faults[0].Vague && faults != nil {
		e.faults, e.faultLine = faults, l
	}
	e.lines = append(e.lines, l)
	e.size += len(l.text)
}

// The journal, kubectl logs with --prefix or --timestamps, and CI systems put these before every line of an entry.
var linePrefix = text.Lazy(`^(?:(?:[A-Z][a-z]{2} [ \d]\d [\d:.]+|\d{4}-\S+) \S+ [\w.-]+\[\d+\]:|` +
	`(?:\[pod/\S+\] )?\d{4}-\d\d-\d\dT\S+|\[pod/\S+\])(?: |$)`)

// withoutPrefix takes such a prefix off a line that continues the entry behind it.
func (e *entry) withoutPrefix(l line) line {
	prefix := linePrefix().FindString(l.lead())
	if prefix == "" {
		return l
	}
	bare := l
	bare.text = strings.TrimLeft(l.text[len(prefix):], " \t")
	bare.indent = len(l.text) - len(prefix) - len(bare.text)
	if bare.text == "" || !bare.startsEntry() && (bare.indent > 0 || e.goesOnWith(bare)) {
		return bare
	}
	return l
}

// isEcho reports whether a line only repeats the user's patch or a Status's message.
func (t *textLog) isEcho(l line) bool {
	if within := t.causesIndent; within != nil && (l.indent > *within || l.indent == *within && strings.HasPrefix(l.text, "- ")) {
		return true
	}
	t.causesIndent = nil
	if l.text == "causes:" || l.text == `"causes": [` {
		t.causesIndent = new(l.indent)
		return true
	}
	lines := t.entry.lines
	return l.text[0] == '{' && len(lines) > 0 && strings.HasSuffix(lines[len(lines)-1].text, "error when applying patch:")
}

// takes reports whether a line, with the faults that it has by itself, belongs to the entry.
func (e *entry) takes(l line, faults []classify.Fault) bool {
	if len(e.lines) == 0 || len(e.lines) >= maxEntryLines && !e.isWebhookDenial() || e.size+len(l.text) > maxEntryBytes {
		return false
	}
	deeper := e.faults != nil && l.indent > e.faultLine.indent
	if l.startsEntry() {
		return deeper && e.isWebhookDenial()
	}
	previous := e.lines[len(e.lines)-1]
	switch {
	case e.faults == nil:
		return true
	case faults != nil && l.isBullet() && e.faultLine.isBullet():
		return false
	case deeper || e.goesOnWith(l):
		return true
	case faults == nil:
		return previous.mayWrap(l) || e.faults[0].Vague || isDenial(e.faults[0])
	}
	return e.isPartOf(faults[0])
}

func (e *entry) isWebhookDenial() bool {
	return e.faults != nil && e.faults[0].Kind == classify.WebhookDenied
}

// Gatekeeper begins a line with each constraint. Kyverno has one for the resource, and one for each policy.
var policyLine = text.Lazy(`^(?:\[(?:denied by )?[a-z0-9.-]+\] |[a-z0-9.-]+:\s*$|(?:resource|policy) \S+ (?:was blocked|for resource) )`)

// goesOnWith reports whether a line plainly continues the entry.
func (e *entry) goesOnWith(l line) bool {
	return l.continues(e.lines[len(e.lines)-1]) || e.isWebhookDenial() && policyLine().MatchString(l.lead())
}

func isDenial(fault classify.Fault) bool {
	return fault.Kind == classify.WebhookDenied || fault.Kind == classify.PolicyDenied
}

// isPartOf decides for a fault on a line that nothing marks as either new or continued.
func (e *entry) isPartOf(next classify.Fault) bool {
	// Where entries have a header, a line without one is seldom a new error.
	held, headed := e.faults[0], e.lines[0].startsEntry()
	switch {
	case next.Webhook:
		return held.Vague
	case held.Pattern == next.Pattern:
		return headed
	case isDenial(held):
		return headed
	case held.Kind == classify.WebhookFailed || held.Kind == classify.Conflict || held.Vague && !next.Vague:
		return true
	}
	return headed && (next.Common || next.Vague)
}

func (t *textLog) flush() {
	e := t.entry
	t.entry = entry{lines: e.lines[:0]}
	if len(e.lines) == 0 {
		return
	}
	at := e.faultLine
	if e.faults == nil {
		at = e.lines[0]
	}
	faults := e.allFaults()
	if faults == nil && e.fromClient {
		faults = clientException(e.lines)
	}
	for _, fault := range faults {
		when := at.timestamp()
		if when.written == "" {
			when = e.lines[0].timestamp()
		}
		t.note(fault, when, at.number, 0)
	}
	clear(e.lines)
}

// finish ends an input.
func (t *textLog) finish() {
	t.flush()
	t.flushTrace()
	t.stacks = stackTraces{}
}

func (t *textLog) note(fault classify.Fault, when timestamp, line int, waited time.Duration) {
	when = t.window.withYear(when)
	if t.window.holds(when) {
		t.groups.note(fault, when, line).waited += waited
	}
}

// allFaults classifies the entry as a whole.
func (e *entry) allFaults() []classify.Fault {
	if len(e.lines) == 1 {
		return e.faults
	}
	whole := faultsIn(join(e.lines))
	if width := wrapWidth(e.lines); width > 0 {
		if rejoined := faultsIn(joinWrapped(e.lines, width)); rejoined != nil && (whole == nil || !saysLess(rejoined[0], whole[0])) {
			whole = rejoined
		}
	}
	// Mere neighbours must not make another program's "connection refused" a Kubernetes error.
	if whole == nil || whole[0].Common && e.loose && !e.lines[0].startsError() {
		return e.faults
	}
	// Nor are they part of what a webhook said.
	if e.loose && e.faults != nil && e.faults[0].Kind == whole[0].Kind && e.faults[0].Detail != "" && whole[0].Detail != "" {
		whole[0].Detail = e.faults[0].Detail
	}
	if len(whole[0].Policies) > 0 && e.ownLines < len(e.lines) {
		if own := faultsIn(join(e.lines[:e.ownLines])); own != nil && len(own[0].Policies) > 0 {
			return own
		}
	}
	return whole
}

func saysLess(fault, than classify.Fault) bool {
	return specificity(fault) < specificity(than) || len(fault.Policies) < len(than.Policies)
}

func specificity(fault classify.Fault) int {
	switch {
	case fault.Vague:
		return 0
	case fault.Common, fault.Kind == classify.WebhookFailed, fault.Kind == classify.Conflict:
		return 1
	}
	return 2
}

// How Helm, Argo CD and go-multierror begin a further error on the same line.
var (
	furtherHints = []string{"&& ", " errors occurred:", ",error when "}
	furtherError = text.Lazy(` && (?:cannot patch|failed to)| {2}\* |,error when \w+ing `)
)

func faultsIn(message string) []classify.Fault {
	const mostErrors = 100
	parts := []string{message}
	if text.ContainsAny(message, furtherHints...) {
		parts = furtherError().Split(message, mostErrors)
	}
	var faults []classify.Fault
	for _, part := range parts {
		if fault, ok := classify.Line(part); ok {
			faults = append(faults, fault)
		}
	}
	return faults
}
