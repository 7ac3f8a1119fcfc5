package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"unicode"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// JSON prints a document. Characters that a terminal would act on are escaped, which changes no value.
func JSON[T any](w io.Writer, document T) error {
	var encoded, out bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(document); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// YAML prints a document with the field names of its JSON.
func YAML[T any](w io.Writer, document T) error {
	// The converter refuses raw control characters, so it is given the escaped JSON.
	var encoded bytes.Buffer
	if err := JSON(&encoded, document); err != nil {
		return err
	}
	out, err := yaml.JSONToYAML(invisibleEscape.ReplaceAll(encoded.Bytes(), []byte(`\\$1`)))
	if err != nil {
		return err
	}
	_, err = w.Write(out)
	return err
}

// YAML escapes control characters, but would print invisible ones such as a bidi override as they are, so
// those from U+00A0 on are spelled out. An escaped backslash matches only so that it is passed over whole.
var invisibleEscape = regexp.MustCompile(`\\(?:\\|(u(?:00[a-f]|0[1-9a-f]|[1-9a-f])))`)
