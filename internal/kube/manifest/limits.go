package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// The limits on input, over all files together.
const (
	maxBytes   = 32 << 20
	maxObjects = 5000
	maxDepth   = 200
	// A value costs the parser about 400 bytes and then keeps about 100, however short it is in the file.
	maxValues, maxValuesAtOnce = 2_000_000, 1_000_000
)

var (
	errTooLarge      = fmt.Errorf("the input is over the limit of %s: diagnose it in parts", text.Bytes(maxBytes))
	errTooMany       = fmt.Errorf("the input is over the limit of %d objects: diagnose it in parts", maxObjects)
	errTooManyValues = fmt.Errorf("the input is over the limit of %d values: diagnose it in parts", maxValues)
	errTooManyAtOnce = fmt.Errorf("over the limit of %d values in one document or kustomization: split it", maxValuesAtOnce)
	errTooDeep       = fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
)

// bulk is how much of the limits some input takes.
type bulk struct{ bytes, values int }

// add stops counting past the limits, since aliases multiply without bound.
func (b *bulk) add(more bulk) {
	b.bytes = min(b.bytes+more.bytes, maxBytes+1)
	b.values = min(b.values+more.values, maxValues+1)
}

// fitsAtOnce fails for more than a parser should be given.
func (b bulk) fitsAtOnce() error {
	switch {
	case b.bytes > maxBytes:
		return errTooLarge
	case b.values > maxValuesAtOnce:
		return errTooManyAtOnce
	}
	return nil
}

var alias = regexp.MustCompile(`\*\x00?[\w-]`)

func mayHaveAliases(content []byte) bool {
	return bytes.ContainsRune(content, '&') && alias.Match(content)
}

// measure bounds what YAML or JSON would take once parsed, before that costs anything.
// With embedded, a string that is itself YAML counts as parsed, as a patch in a kustomization is.
func measure(content []byte, embedded bool) (bulk, error) {
	written := bulk{bytes: len(content)}
	// Every value or field but the first comes with one of these. A JSON field has a comma as well as its colon.
	marks := []string{",", "[", "{"}
	if !json.Valid(content) {
		marks = append(marks, ":", "- ", "-\n", "-\r", "-\t", "-\x00", "? ")
	}
	for _, mark := range marks {
		written.values += bytes.Count(content, []byte(mark))
	}
	if err := written.fitsAtOnce(); err != nil || !mayHaveAliases(content) {
		return written, err
	}
	expanded := expansion{map[*yamlv3.Node]bulk{}, embedded}.ofDocuments(content)
	expanded.bytes = max(expanded.bytes, written.bytes)
	if err := expanded.fitsAtOnce(); err != nil {
		return expanded, fmt.Errorf("with its aliases expanded, %w", err)
	}
	return expanded, nil
}

// expansion adds up YAML as if its aliases were written out. The parsers limit neither their size nor, in kustomize, their number.
type expansion struct {
	anchors  map[*yamlv3.Node]bulk
	embedded bool
}

// ofDocuments stops at a syntax error, as the real parser will.
func (e expansion) ofDocuments(content []byte) (total bulk) {
	decoder := yamlv3.NewDecoder(bytes.NewReader(content))
	for {
		var root yamlv3.Node
		if decoder.Decode(&root) != nil {
			return total
		}
		total.add(e.of(&root))
	}
}

func (e expansion) of(node *yamlv3.Node) bulk {
	total := bulk{bytes: len(node.Value) + 1, values: 1}
	if node.Anchor != "" {
		// Until its end, so that an anchor which contains itself is endless.
		e.anchors[node] = bulk{values: maxValues}
	}
	total.add(e.anchors[node.Alias])
	if e.embedded && mayHaveAliases([]byte(node.Value)) {
		total.add(expansion{anchors: e.anchors}.ofDocuments([]byte(node.Value)))
	}
	for _, child := range node.Content {
		total.add(e.of(child))
	}
	if node.Anchor != "" {
		e.anchors[node] = total
	}
	return total
}

// countValues also reports whether v is nested deeper than levels.
func countValues(v value, levels int) (count int, tooDeep bool) {
	for _, child := range children(v) {
		if levels == 0 {
			return count, true
		}
		more, tooDeep := countValues(child, levels-1)
		if tooDeep {
			return count, true
		}
		count += more
	}
	return count + 1, false
}
