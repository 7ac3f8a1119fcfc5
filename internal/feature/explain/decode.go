package explain

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	jsoniter "github.com/json-iterator/go"
)

// encoding/json is too slow for logs of gigabytes; client-go links this decoder anyway.
var fastJSON = sync.OnceValue(jsoniter.Config{CaseSensitive: true, ObjectFieldMustBeSimpleString: true}.Froze)

// mostEnvelopes is as deep as a real export goes: a cloud's record, its properties, a container's log line.
const mostEnvelopes = 4

type lineKind int

const (
	textLine lineKind = iota
	// brokenLine is an audit event that was cut off or damaged.
	brokenLine
	eventLine
)

// A decoder finds audit events, however they are wrapped.
type decoder struct {
	event func(*event)
	// text, if set, takes what an envelope holds in place of an event.
	text func(line string)
}

var plainEvent = []byte(`{"kind":"Event","apiVersion":"audit`)

func mayHoldEvent(line []byte) bool {
	return bytes.HasPrefix(line, plainEvent) || bytes.Contains(line, []byte(`uditI`)) || bytes.Contains(line, []byte(`"protoPayload"`))
}

// line decodes the events in one line. Exports put a timestamp, an id or a pod's name around them.
func (d decoder) line(line []byte, envelopes int) lineKind {
	start := bytes.IndexByte(line, '{')
	if start < 0 || !mayHoldEvent(line[start:]) {
		return textLine
	}
	if bytes.HasPrefix(line[start:], []byte(`{""`)) {
		// A cell of a CSV file.
		line = bytes.ReplaceAll(line[start:], []byte(`""`), []byte(`"`))
		start = 0
	}
	object := line[start:max(bytes.LastIndexByte(line, '}')+1, start)]
	kind := d.record(object, envelopes)
	if kind == eventLine {
		return kind
	}
	// The line may hold a list of records, or several.
	var records recordSplitter
	for rest := line; len(rest) > 0; {
		advance, record, _ := records.split(rest, true)
		if len(record) < len(line) {
			kind = max(kind, d.record(record, envelopes))
		}
		rest = rest[advance:]
	}
	if looksLikeEvent(line[start:]) || looksLikeCloudEvent(line[start:]) && !fastJSON().Valid(object) {
		return max(kind, brokenLine)
	}
	return kind
}

func looksLikeEvent(record []byte) bool {
	return bytes.HasPrefix(record, plainEvent) || bytes.Contains(record, []byte(`"auditID`)) && bytes.Contains(record, []byte(`"requestURI`))
}

func looksLikeCloudEvent(record []byte) bool {
	return bytes.Contains(record, []byte(`"AuditId"`)) || bytes.Contains(record, []byte(`"protoPayload"`))
}

// take passes on an event that is whole.
func (d decoder) take(e *event) lineKind {
	if e.incomplete {
		return brokenLine
	}
	d.event(e)
	return eventLine
}

// record decodes one JSON value: an event, an envelope, or a string that holds either.
func (d decoder) record(record []byte, envelopes int) lineKind {
	if len(record) == 0 || envelopes == 0 {
		return textLine
	}
	if record[0] == '"' {
		var inner string
		if !mayHoldEvent(record) || fastJSON().Unmarshal(record, &inner) != nil {
			return textLine
		}
		return decoder{event: d.event}.line([]byte(inner), envelopes-1)
	}
	if e := decodeEvent(record); e != nil {
		return d.take(e)
	}
	inner, object, valid := openEnvelope(record)
	switch {
	case !valid && looksLikeEvent(record):
		return brokenLine
	case !valid:
		return textLine
	case inner == "":
		return d.record(object, envelopes-1)
	}
	kind := decoder{event: d.event}.line([]byte(inner), envelopes-1)
	if kind == textLine && d.text != nil {
		for line := range strings.Lines(inner) {
			d.text(strings.TrimRight(line, "\r\n"))
		}
	}
	return kind
}

// decodeEvent reads an event in Kubernetes' form or a cloud's own, or is nil. Looking for a key first spares an envelope the decoding.
func decodeEvent(record []byte) *event {
	has := func(key string) bool { return bytes.Contains(record, []byte(key)) }
	if has(`auditID"`) {
		if e := new(event); fastJSON().Unmarshal(record, e) == nil && e.Stage != "" {
			e.incomplete = !slices.Contains(auditStages, e.Stage)
			return e
		}
	}
	if has(`AuditId"`) {
		if row := new(aksRow); fastJSON().Unmarshal(record, row) == nil && row.Stage != "" {
			return row.event()
		}
	}
	if has(`protoPayload"`) {
		if entry := new(gkeEntry); fastJSON().Unmarshal(record, entry) == nil && strings.HasPrefix(entry.Payload.Method, "io.k8s.") {
			return entry.event()
		}
	}
	return nil
}

// contentKeys are where log shippers and clouds put what was logged, the surest first.
var contentKeys = []string{
	"log", "log_s", "@message", "properties", "textPayload", "jsonPayload", "_source", "message", "Message", "line", "value",
}

// openEnvelope returns what was logged, as text or else as an object.
func openEnvelope(record []byte) (text string, object []byte, valid bool) {
	fields := fastJSON().BorrowIterator(record)
	defer fastJSON().ReturnIterator(fields)
	best := len(contentKeys)
	fields.ReadMapCB(func(field *jsoniter.Iterator, key string) bool {
		rank, next := slices.Index(contentKeys, key), field.WhatIsNext()
		switch wanted := rank >= 0 && rank < best; {
		case wanted && next == jsoniter.StringValue:
			text, object, best = field.ReadString(), nil, rank
		case wanted && next == jsoniter.ObjectValue:
			text, object, best = "", field.SkipAndReturnBytes(), rank
		default:
			field.Skip()
		}
		return field.Error == nil
	})
	return text, object, fields.Error == nil
}
