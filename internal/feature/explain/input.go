package explain

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// MaxLine is the longest line that is read. An audit event with two bodies of the largest size fits.
const MaxLine = 8 << 20

const readSize = 64 << 10

// ErrNotText is returned for input that holds nothing readable.
var ErrNotText = errors.New("not text: expected UTF-8, UTF-16 with a byte order mark, or either in gzip")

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
