package manual

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Schema is the published JSON Schema.
type Schema struct{ *jsonschema.Schema }

// LoadSchema takes the path of docs/schema.json.
func LoadSchema(t testing.TB, file string) Schema {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(file)
	if err != nil {
		t.Fatal(err)
	}
	return Schema{schema}
}

// Check fails the test for each document of a stream that does not fit, and returns the kinds of all.
func (s Schema) Check(t testing.TB, stream string) (kinds []string) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(stream)); decoder.More(); {
		var document map[string]any
		if err := decoder.Decode(&document); err != nil {
			t.Fatal(err)
		}
		kind, _ := document["kind"].(string)
		if err := s.Validate(document); err != nil {
			t.Errorf("%s: %v", kind, err)
		}
		kinds = append(kinds, kind)
	}
	return kinds
}
