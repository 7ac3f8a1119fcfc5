package render

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// JSON prints a document. Characters that a terminal would act on are escaped, which changes no value.
func JSON[T any](w io.Writer, document T) error { return encodeJSON(w, document, "  ") }

// JSONLine is JSON on one line, for a stream of documents.
func JSONLine[T any](w io.Writer, document T) error { return encodeJSON(w, document, "") }

func encodeJSON[T any](w io.Writer, document T, indent string) error {
	encoder := json.NewEncoder(escaping{w})
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(document)
}

// escaping relies on the encoder to write whole characters.
type escaping struct{ out io.Writer }

func (e escaping) Write(encoded []byte) (int, error) {
	out := bufio.NewWriter(e.out)
	for rest := encoded; len(rest) > 0; {
		at := bytes.IndexFunc(rest, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) })
		if at < 0 {
			_, _ = out.Write(rest)
			break
		}
		_, _ = out.Write(rest[:at])
		r, size := utf8.DecodeRune(rest[at:])
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
		rest = rest[at+size:]
	}
	return len(encoded), out.Flush()
}

// YAML prints a document with the field names of its JSON.
func YAML[T any](w io.Writer, document T) error {
	// The converter refuses raw control characters, so it is given the escaped JSON.
	var encoded bytes.Buffer
	if err := JSON(&encoded, document); err != nil {
		return err
	}
	var out bytes.Buffer
	for _, piece := range splitDocument(invisibleEscape.ReplaceAll(encoded.Bytes(), []byte(`\\$1`))) {
		converted, err := yaml.JSONToYAML(piece)
		if err != nil {
			return err
		}
		out.Write(converted)
	}
	_, err := out.WriteTo(w)
	return err
}

// splitDocument splits a JSON object into documents whose YAML adds up to its own: each field, and each later item of a list.
// The converter needs a hundred times its input in memory.
func splitDocument(document []byte) (split [][]byte) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(document, &fields) != nil || len(fields) == 0 {
		return [][]byte{document}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var items []json.RawMessage
		if json.Unmarshal(fields[name], &items) != nil || len(items) == 0 {
			split = append(split, fmt.Appendf(nil, "{%q: %s}", name, fields[name]))
			continue
		}
		split = append(split, fmt.Appendf(nil, "{%q: [%s]}", name, items[0]))
		for _, item := range items[1:] {
			split = append(split, fmt.Appendf(nil, "[%s]", item))
		}
	}
	return split
}

// YAML escapes control characters, but would print invisible ones such as a bidi override as they are, so
// those from U+00A0 on are spelled out. An escaped backslash matches only so that it is passed over whole.
var invisibleEscape = regexp.MustCompile(`\\(?:\\|(u(?:00[a-f]|0[1-9a-f]|[1-9a-f])))`)
