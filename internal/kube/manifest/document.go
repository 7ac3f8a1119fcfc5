package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// document is one YAML document or JSON value. The builder is given one at a
// time, since it counts lines from the start of a document, not of the file.
type document struct {
	file    string
	line    int
	content []byte
	remark  string
	// built is true for the output of kustomize or Helm, whose lines are in no file.
	built bool
}

var newline = []byte("\n")

func documents(file string, content []byte) iter.Seq2[document, error] {
	return func(yield func(document, error) bool) {
		remark := ""
		if !bytes.Contains(content, newline) && bytes.Contains(content, []byte("\r---")) {
			content = bytes.ReplaceAll(content, []byte("\r"), newline)
			remark = "its file ends lines with CR alone, so kubectl would see only the first document"
		}
		reader := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
		for line := 1; ; {
			chunk, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				at := badSeparator.FindIndex(content)
				whole := document{file: file, line: 1, content: content}
				yield(whole, fmt.Errorf("%s:%d: only a comment may follow --- on its line", file, whole.lineAt(append(at, 0)[0])))
				return
			}
			for _, d := range (document{file: file, line: line, content: chunk, remark: remark}).values() {
				if d.firstLine() > 0 && !yield(d, nil) {
					return
				}
			}
			// The reader drops the separator that ends a document.
			line += bytes.Count(chunk, newline) + 1
		}
	}
}

var badSeparator = regexp.MustCompile(`(?m)^---[ \t]*[^\s#]`)

// values splits a stream of JSON values. Anything else stays whole.
func (d document) values() (split []document) {
	if !yaml.IsJSONBuffer(d.content) {
		return []document{d}
	}
	decoder, line, counted := json.NewDecoder(bytes.NewReader(d.content)), d.line, 0
	for len(split) <= maxObjects {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return []document{d}
		}
		start := int(decoder.InputOffset()) - len(raw)
		line, counted = line+bytes.Count(d.content[counted:start], newline), start
		split = append(split, document{file: d.file, line: line, content: raw, remark: d.remark})
	}
	return split
}

// firstLine is the first line that holds more than a comment, or 0.
func (d document) firstLine() int {
	number := d.line
	for line := range bytes.Lines(d.content) {
		if rest := bytes.TrimSpace(bytes.TrimPrefix(line, []byte("---"))); len(rest) > 0 && rest[0] != '#' {
			return number
		}
		number++
	}
	return 0
}

func (d document) place() string {
	if d.built {
		return d.file
	}
	return fmt.Sprintf("%s:%d", d.file, d.firstLine())
}

func (d document) reader() io.Reader { return bytes.NewReader(d.content) }

func (d document) lineAt(offset int) int {
	return d.line + bytes.Count(d.content[:max(min(offset, len(d.content)-1), 0)], newline)
}

// lenient decodes the document without the builder's check of its metadata.
func (d document) lenient() (*unstructured.Unstructured, bool) {
	object := &unstructured.Unstructured{}
	err := yaml.NewYAMLOrJSONDecoder(d.reader(), 4096).Decode(object)
	return object, err == nil && !object.IsList()
}

var (
	wrapping = regexp.MustCompile(`^(error parsing input: |unable to decode "input": |error converting YAML to JSON: |` +
		`error unmarshaling JSON: |while decoding JSON: |yaml: |json: )+`)
	yamlLine   = regexp.MustCompile(`^line (\d+): `)
	jsonOffset = regexp.MustCompile(`^offset (\d+): `)
	// Parsers quote their input, which may be a Secret.
	quotation = regexp.MustCompile(`(?s)(( in '|: map\[|: \[\]interface|, key: | \x60).*| '.{2,}' (referenced|value contains itself))$`)
)

// explain words a parser's error with the file's name and line, and none of its content.
func (d document) explain(err error) error {
	if err == nil {
		return nil
	}
	message, line := wrapping.ReplaceAllString(err.Error(), ""), d.firstLine()
	if found := yamlLine.FindStringSubmatch(message); found != nil {
		number, _ := strconv.Atoi(found[1])
		message, line = message[len(found[0]):], d.line+number-1
	} else if found := jsonOffset.FindStringSubmatch(message); found != nil {
		offset, _ := strconv.Atoi(found[1])
		message, line = message[len(found[0]):], d.lineAt(offset-1)
	}
	message = quotation.ReplaceAllString(message, "")
	switch {
	case message == "unexpected EOF":
		message, line = "the JSON ends too early", d.lineAt(len(d.content))
	case strings.Contains(message, "exceeded max depth"):
		message = errTooDeep.Error()
	case bytes.IndexByte(d.content, 0) >= 0:
		message = "not text, or UTF-16 without a byte order mark: save it as UTF-8"
	case strings.HasPrefix(message, "Object 'Kind' is missing"):
		message = "kind is not set, so this is not a Kubernetes object"
		if meta := new(metav1.TypeMeta); yaml.Unmarshal(d.content, meta) == nil && meta.Kind != "" {
			message = "apiVersion must be version or group/version, and each item of a List needs a kind"
		}
	case strings.Contains(message, "into Go value of type"):
		message = "expected a Kubernetes object, with apiVersion and kind"
	case bytes.Contains(d.content, []byte("{{")) && !yaml.IsJSONBuffer(d.content):
		message += " (if this is a template, render it first)"
	}
	return fmt.Errorf("%s:%d: %s", d.file, line, message)
}
