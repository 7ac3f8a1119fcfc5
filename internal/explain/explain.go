// Package explain finds API errors in text, logs and audit logs. It reads a
// line at a time and keeps only bounded sums, so the input may be of any size.
package explain

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reqpath/kubectl-reqpath/internal/text"
)

// MaxLine is the longest line that is read. An audit event with two bodies of the largest size fits.
const MaxLine = 8 << 20

const readSize = 64 << 10

// ErrNotText is returned for input that holds nothing readable.
var ErrNotText = errors.New("not text: expected UTF-8, UTF-16 with a byte order mark, or either in gzip")

// Options say how to report.
type Options struct {
	// Flags lead suggested commands to the cluster.
	Flags []string
}

// Explainer sums up any number of inputs.
type Explainer struct {
	options Options
	groups  groups
	text    textLog
	audit   auditLog

	lines   int
	tooLong lineCount
	// notEvents are the lines that are no audit events, which matters only if others are.
	notEvents, brokenEvents lineCount
	notes                   []string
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
	e := &Explainer{options: options}
	e.text.groups, e.audit.groups = &e.groups, &e.groups
	return e
}

// Read takes in one input. What was read before an error still counts.
func (e *Explainer) Read(input io.Reader) error {
	raw := bufio.NewReaderSize(input, readSize)
	input = raw
	if magic, _ := raw.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return fmt.Errorf("damaged gzip: %w", err)
		}
		input = unzipped
	}
	before := e.lines
	binary, err := e.readLines(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	e.text.flush()
	switch {
	case err != nil && input != io.Reader(raw) && e.lines > before:
		e.notes = append(e.notes, fmt.Sprintf("the gzip stream breaks off after line %d (%v); the rest is lost", e.lines-before, err))
		return nil
	case err == nil && binary && e.audit.events == 0 && len(e.groups.rows) == 0:
		return ErrNotText
	}
	return err
}

// readLines also reports whether the first line looks binary.
func (e *Explainer) readLines(input io.Reader) (binary bool, err error) {
	var ends splitter
	lines := bufio.NewScanner(input)
	lines.Buffer(make([]byte, readSize), MaxLine+len("\r\n"))
	lines.Split(ends.split)
	for number := 1; lines.Scan(); number++ {
		e.lines++
		binary = binary || number <= 2 && bytes.IndexByte(lines.Bytes(), 0) >= 0
		if ends.tooLong {
			e.tooLong.add(number)
			ends.tooLong = false
		} else {
			e.readLine(lines.Bytes(), number)
		}
	}
	return binary, lines.Err()
}

func (e *Explainer) readLine(line []byte, number int) {
	const mostEnvelopes = 2
	kind := decodeEvents(line, mostEnvelopes, func(found *event) { e.audit.add(found, number) })
	switch {
	case kind == brokenLine:
		// Never read as text: the objects in it may hold any words.
		e.brokenEvents.add(number)
	case kind == textLine && len(bytes.TrimSpace(line)) > 0:
		e.notEvents.add(number)
		e.text.add(string(line), number)
	}
}

// Report sums up what has been read.
func (e *Explainer) Report() Report {
	report := Report{APIVersion: "reqpath/v1", Kind: "Explanations", Lines: e.lines, Notes: append([]string{}, e.notes...)}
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
	report.Explanations = e.groups.explanations(e.options.Flags)
	note(e.brokenEvents.count > 0, "skipped as cut off or malformed: %v", e.brokenEvents)
	note(e.notEvents.count > 0 && report.Audit != nil, "malformed as audit events, and read as plain text: %v", e.notEvents)
	note(e.tooLong.count > 0, "skipped as longer than %s: %v", text.Bytes(MaxLine), e.tooLong)
	note(e.groups.trimmed || e.audit.trimmed(), "over %d faults or clients: the rarest were dropped, so counts may be low", maxRows)
	note(e.text.sawAuditField, "audit events that span lines were read as plain text: put each on one line, as with jq -c")
	note(e.text.sawNotFound && !report.Recognised(),
		"NotFound is no stage's fault: the object does not exist under that name, in that namespace and cluster")
	return report
}
