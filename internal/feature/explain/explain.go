// Package explain finds API errors in text, logs and audit logs. It reads a
// line at a time and keeps only bounded sums, so the input may be of any size.
package explain

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Options say what to read and how to report.
type Options struct {
	// Since and Until bound what counts; either may be zero.
	Since, Until time.Time
	// Now supplies the year and the local zone, which some logs leave out.
	Now time.Time
	// Flags lead suggested commands to the cluster.
	Flags []string
}

// Explainer sums up any number of inputs.
type Explainer struct {
	options Options
	groups  groups
	window  window
	runtime containerLog
	text    textLog
	audit   auditLog
	// table is the CSV header that the present input has had, if any.
	table *tableHeader

	lines   int
	tooLong lineCount
	// notEvents are the lines that are no audit events, which matters only if others are.
	notEvents, brokenEvents lineCount
	// unreadEvents look like parts of audit events, in a layout that we cannot read.
	unreadEvents lineCount
	notes        []string
}

// lineCount counts lines of some sort, and remembers the first.
type lineCount struct{ count, first int }

func (c *lineCount) add(number int) {
	c.count++
	c.first = cmp.Or(c.first, number)
}

func (c lineCount) String() string {
	if c.count == 1 {
		return fmt.Sprintf("line %d", c.first)
	}
	return fmt.Sprintf("%d lines, first line %d", c.count, c.first)
}

// New returns an Explainer that has read nothing.
func New(options Options) *Explainer {
	e := &Explainer{options: options, window: window{since: options.Since, until: options.Until, now: cmp.Or(options.Now, time.Now())}}
	e.text.window, e.audit.window = &e.window, &e.window
	e.text.groups, e.audit.groups = &e.groups, &e.groups
	return e
}

// Report sums up what has been read.
func (e *Explainer) Report() Report {
	report := Report{APIVersion: evidence.APIVersion, Kind: "Explanations", Lines: e.lines, Notes: append([]string{}, e.notes...)}
	note := func(when bool, format string, args ...any) {
		if when {
			report.Notes = append(report.Notes, fmt.Sprintf(format, args...))
		}
	}
	if e.audit.events > 0 {
		report.Audit = e.audit.summary()
		report.Audit.MalformedLines = e.brokenEvents.count + e.notEvents.count
		report.Notes = append(report.Notes, e.audit.notes()...)
	}
	report.Explanations, report.Timeline = e.groups.explanations(e.options.Flags)
	report.Notes = append(report.Notes, e.window.notes()...)
	note(e.brokenEvents.count > 0, "skipped as cut off or malformed: %v", e.brokenEvents)
	note(e.notEvents.count > 0 && report.Audit != nil, "malformed as audit events, and read as plain text: %v", e.notEvents)
	note(e.tooLong.count > 0, "skipped as longer than %s: %v", text.Bytes(MaxLine), e.tooLong)
	note(e.groups.trimmed || e.audit.trimmed(), "over %d faults or clients: the rarest were dropped, so counts may be low", maxRows)
	note(e.unreadEvents.count > 0, "audit events that are cut off, or in a layout that cannot be read, are not counted (%v): export them as JSON, "+
		"with every field, to a file of their own", e.unreadEvents)
	note(e.text.sawNotFound && !report.Recognised(),
		"NotFound is no stage's fault: the object does not exist under that name, in that namespace and cluster")
	return redact.All(redact.New(), report)
}
