package explain

import (
	"bytes"
	"cmp"
	"sync"

	jsoniter "github.com/json-iterator/go"
)

// envelope is what log shippers and the webhook backend put around events.
type envelope struct {
	Items      jsoniter.RawMessage `json:"items"`
	Log        string              `json:"log"`
	Message    string              `json:"message"`
	Properties struct {
		Log string `json:"log"`
	} `json:"properties"`
}

// encoding/json is too slow for logs of gigabytes; client-go links this decoder anyway.
var fastJSON = sync.OnceValue(jsoniter.Config{CaseSensitive: true, ObjectFieldMustBeSimpleString: true}.Froze)

type lineKind int

const (
	textLine lineKind = iota
	eventLine
	brokenLine
)

// decodeEvents hands each audit event in a line to visit. It startsEntry at most that many envelopes.
func decodeEvents(line []byte, envelopes int, visit func(*event)) lineKind {
	// Exports put a timestamp or a pod's name first.
	start := bytes.IndexByte(line, '{')
	if start < 0 {
		return textLine
	}
	line = line[start:]
	otherwise := textLine
	switch {
	case bytes.HasPrefix(line, []byte(`{"kind":"Event","apiVersion":"audit`)):
		otherwise = brokenLine
	case !bytes.Contains(line, []byte(`"auditID"`)) && !bytes.Contains(line, []byte(`"auditID\"`)):
		return textLine
	case bytes.Contains(line, []byte(`"requestURI`)):
		otherwise = brokenLine
	}
	var e event
	if fastJSON().Unmarshal(line, &e) != nil {
		return otherwise
	}
	if e.Stage != "" {
		visit(&e)
		return eventLine
	}
	var around envelope
	if envelopes == 0 || fastJSON().Unmarshal(line, &around) != nil {
		return otherwise
	}
	if inner := cmp.Or(around.Log, around.Message, around.Properties.Log); inner != "" {
		return decodeEvents([]byte(inner), envelopes-1, visit)
	}
	jsoniter.ParseBytes(fastJSON(), around.Items).ReadArrayCB(func(items *jsoniter.Iterator) bool {
		e = event{}
		if items.ReadVal(&e); items.Error == nil && e.Stage != "" {
			visit(&e)
			otherwise = eventLine
		}
		return items.Error == nil
	})
	return otherwise
}
