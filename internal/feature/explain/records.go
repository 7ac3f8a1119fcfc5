package explain

import (
	"bytes"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// recordListKeys are those under which an export lists its records.
const recordListKeys = `(?:[Rr]ecords|events|logEvents|results|items|entries|value)`

var (
	recordList = text.Lazy(`"` + recordListKeys + `"\s*:\s*$`)
	jsonStart  = text.Lazy(`^\s*(?:\[\s*)*[{"]`)
	exportKey  = text.Lazy(`auditID\\*"|"(?:AuditId|protoPayload|logEvents|logStreamName|@message|textPayload|operationName|log_s)"`)
)

// startsText reports whether a line of an export that begins with b is no JSON, as a CLI's warning is not.
func startsText(b byte) bool { return bytes.IndexByte([]byte(" \t\r\n[]{},\""), b) < 0 }

// isJSONExport reports from its first bytes whether an input is an export whose records do not each stand on a line.
func isJSONExport(head []byte) bool {
	const mostLinesBefore = 20
	for range mostLinesBefore {
		if head = bytes.TrimLeft(head, "\r\n"); len(head) > 0 && !jsonStart().Match(head) {
			head = head[lineEnd(head):]
		}
	}
	if !jsonStart().Match(head) || !exportKey().Match(head) {
		return false
	}
	head = bytes.TrimSpace(head)
	firstLine := bytes.TrimSpace(head[:lineEnd(head)])
	if headerOf(firstLine) != nil {
		// CSV with every cell in quotes begins as JSON does.
		return false
	}
	_, record, _ := new(recordSplitter).split(firstLine, true)
	return len(record) < len(firstLine) || len(firstLine) < len(head) && bytes.IndexByte([]byte("{[,"), firstLine[len(firstLine)-1]) >= 0
}

// recordSplitter cuts JSON of any size and layout into its records, without decoding it: the objects and strings
// that stand alone or in arrays, also in those that recordList names. All else comes as an empty record.
type recordSplitter struct {
	// scanned is how much of the pending record has been looked at.
	scanned, depth    int
	inString, escaped bool
	// tooLong is set from when a record passes MaxLine until the caller has seen its end.
	tooLong bool
	// line is where the last record began, and lineBreaks counts all that were passed.
	line, lineBreaks int
	// keepText makes a record of each line of text between the others. midLine is false at the start of a line.
	keepText, midLine bool
	// openLists counts the arrays around the records that have not been closed.
	openLists int
}

func (s *recordSplitter) split(data []byte, atEOF bool) (advance int, record []byte, err error) {
	if s.depth == 0 && !s.inString && len(data) > 0 && data[0] != '{' && data[0] != '"' {
		return s.splitBetween(data, atEOF)
	}
	ended, opensList := s.scan(data)
	switch {
	case ended || atEOF && (len(data) > 0 || s.depth > 0):
		s.depth, s.inString = 0, false
		advance = s.pass(data, s.scanned)
		if opensList {
			s.openLists++
			return advance, data[:0], nil
		}
		return advance, data[:advance], nil
	case s.scanned > MaxLine:
		s.tooLong = true
		return s.pass(data, s.scanned), nil, nil
	}
	return 0, nil, nil
}

// splitBetween passes what stands before the next record, up to the end of its line.
func (s *recordSplitter) splitBetween(data []byte, atEOF bool) (advance int, record []byte, err error) {
	if s.keepText && !s.midLine && startsText(data[0]) {
		line, _, ended := bytes.Cut(data, []byte{'\n'})
		if !ended && !atEOF && len(data) <= MaxLine {
			return 0, nil, nil
		}
		return s.pass(data, len(line)), line, nil
	}
	length := bytes.IndexAny(data, "{\"\n")
	if length < 0 {
		length = len(data)
	} else if data[length] == '\n' {
		length++
	}
	s.openLists += bytes.Count(data[:length], []byte{'['}) - bytes.Count(data[:length], []byte{']'})
	return s.pass(data, length), data[:0], nil
}

func (s *recordSplitter) pass(data []byte, length int) int {
	s.midLine = length > 0 && data[length-1] != '\n'
	s.scanned, s.line = 0, s.lineBreaks+1
	s.lineBreaks += bytes.Count(data[:length], []byte{'\n'})
	return length
}

// scan goes on to the end of the pending record. One that was cut off ends with its line, or before a { in the first column.
func (s *recordSplitter) scan(data []byte) (ended, opensList bool) {
	const longestKey = 32
	for at := s.scanned; at < len(data); at++ {
		s.scanned = at + 1
		switch b := data[at]; {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.escaped, s.inString = b == '\\', b != '"'
			if b == '\n' || b == '"' && s.depth == 0 {
				return true, false
			}
		case b == '"':
			s.inString = true
		case b == '{' && at > 0 && data[at-1] == '\n':
			s.scanned = at
			return true, false
		case b == '{':
			s.depth++
		case b == '}':
			s.depth--
			if s.depth == 0 {
				return true, false
			}
		case b == '[' && s.depth == 1 && recordList().Match(data[max(at-longestKey, 0):at]):
			return true, true
		}
	}
	return false, false
}
