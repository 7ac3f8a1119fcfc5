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
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// MaxLine is the longest line that is read. An audit event with two bodies of the largest size fits.
const MaxLine = 8 << 20

const readSize = 64 << 10

// ErrNotText is returned for input that holds nothing readable.
var ErrNotText = errors.New("not text: expected UTF-8, UTF-16 with a byte order mark, or either in gzip")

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

// Read takes in one input. What was read before an error still counts.
func (e *Explainer) Read(input io.Reader) error {
	input, zipped, err := unzip(input)
	if err != nil {
		return err
	}
	decoded := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), readSize)
	before, binary := e.lines, false
	e.table = nil
	// An error here comes again with the next read.
	switch head, _ := decoded.Peek(readSize); {
	case isJSONExport(head):
		err = e.readRecords(decoded)
	case isYAMLExport(head):
		records := yamlRecords{take: e.readRecord, other: e.readLine}
		binary, err = e.readLines(decoded, records.add)
		records.flush()
	default:
		binary, err = e.readLines(decoded, e.readLine)
	}
	e.text.finish()
	switch {
	case err != nil && zipped && e.lines > before:
		e.notes = append(e.notes, fmt.Sprintf("the gzip stream breaks off after line %d (%v); the rest is lost", e.lines-before, err))
		return nil
	case err == nil && binary && e.audit.events == 0 && len(e.groups.rows) == 0:
		return ErrNotText
	}
	return err
}

func unzip(input io.Reader) (plain io.Reader, zipped bool, err error) {
	// Firehose compresses again what CloudWatch has compressed.
	const mostLayers = 2
	for range mostLayers {
		buffered := bufio.NewReaderSize(input, readSize)
		if magic, _ := buffered.Peek(2); !bytes.Equal(magic, []byte{0x1f, 0x8b}) {
			return buffered, zipped, nil
		}
		if input, err = gzip.NewReader(buffered); err != nil {
			return nil, false, fmt.Errorf("damaged gzip: %w", err)
		}
		zipped = true
	}
	return input, zipped, nil
}

// readRecords reads an export that is JSON throughout, but for what a CLI has printed around it.
func (e *Explainer) readRecords(input io.Reader) error {
	ends := recordSplitter{keepText: true}
	records := bufio.NewScanner(input)
	records.Buffer(make([]byte, readSize), MaxLine+readSize)
	records.Split(ends.split)
	before, broken := e.lines, e.brokenEvents.count
	for records.Scan() {
		switch record := records.Bytes(); {
		case ends.tooLong:
			e.tooLong.add(ends.line)
			ends.tooLong = false
		case len(record) > 0 && startsText(record[0]):
			e.readLine(bytes.TrimRight(record, "\r\n"), ends.line)
		default:
			e.readRecord(record, ends.line)
		}
		e.lines = before + max(ends.line, ends.lineBreaks)
	}
	if ends.openLists != 0 && e.brokenEvents.count == broken {
		e.notes = append(e.notes, "the export is cut off, since its brackets do not match: events may be missing")
	}
	return records.Err()
}

// readRecord takes one JSON value of an export.
func (e *Explainer) readRecord(record []byte, line int) {
	holdsText := false
	decode := decoder{
		event: func(found *event) { e.audit.add(found, line) },
		text: func(logged string) {
			holdsText = true
			e.readText(logged, line, "")
		},
	}
	switch kind := decode.record(record, mostEnvelopes); {
	case kind == eventLine || holdsText || !bytes.HasPrefix(record, []byte("{")) && kind == textLine:
	case kind == brokenLine || !fastJSON().Valid(record):
		e.brokenEvents.add(line)
	case text.ContainsAny(string(record), auditWords...):
		e.unreadEvents.add(line)
	}
}

// auditWords are in audit events of every layout, and not in other logs.
var auditWords = []string{"ResponseComplete", "authorization.k8s.io/decision", "io.k8s.core.v1.", "io.k8s.apps.v1.", "AuditId", `"auditID":`}

func (e *Explainer) readText(line string, number int, loggedAt string) {
	if text.ContainsAny(line, auditWords...) {
		e.unreadEvents.add(number)
	}
	e.text.add(line, number, loggedAt)
}

// readLines also reports whether the first line looks binary.
func (e *Explainer) readLines(input io.Reader, take func(line []byte, number int)) (binary bool, err error) {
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
			take(lines.Bytes(), number)
		}
	}
	return binary, lines.Err()
}

func (e *Explainer) readLine(raw []byte, number int) {
	line, loggedAt, complete := e.runtime.unwrap(raw)
	if !complete {
		return
	}
	if header := headerOf(line); header != nil {
		e.table = header
		return
	}
	decode := decoder{event: func(found *event) { e.audit.add(found, number) }}
	var kind lineKind
	if e.table != nil {
		kind = decode.row(e.table, line)
	} else {
		kind = decode.line(line, mostEnvelopes)
	}
	trimmed := bytes.TrimSpace(line)
	switch {
	case kind == brokenLine:
		// Never read as text: the objects in it may hold any words.
		e.brokenEvents.add(number)
	case kind == textLine && len(trimmed) > 0:
		if !belongsInExport(trimmed) {
			e.notEvents.add(number)
		}
		e.readText(string(line), number, loggedAt)
	}
}

// belongsInExport reports whether a line that is no audit event is another log's record, or a header or trailer.
func belongsInExport(line []byte) bool {
	return line[0] == '{' && line[len(line)-1] == '}' || line[0] == '@' ||
		bytes.HasPrefix(line, []byte("SEARCHEDLOGSTREAMS")) || bytes.HasPrefix(line, []byte("NEXTTOKEN"))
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
