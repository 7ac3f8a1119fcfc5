package manual

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	module     = "github.com/reqpath/kubectl-reqpath"
	schemaFile = "docs/schema.json"
)

func TestGeneratedSchema(t *testing.T) {
	content, err := json.MarshalIndent(schemaOfDocuments(t), "", "  ")
	must(t, err)
	keepCurrent(t, schemaFile, string(content)+"\n")
}

func reference(name string) *jsonschema.Schema { return &jsonschema.Schema{Ref: "#/$defs/" + name} }

// schemaOfDocuments leaves objects and sets of strings open, since a later release may add to them.
func schemaOfDocuments(t *testing.T) *jsonschema.Schema {
	schema := &jsonschema.Schema{
		Version:     jsonschema.Version,
		Title:       "The documents that kubectl reqpath prints with -o json",
		Description: `"make docs" writes this from the Go types. The examples of a string are its known values, and there may be others.`,
		Definitions: jsonschema.Definitions{},
	}
	reflector := &jsonschema.Reflector{Anonymous: true, AllowAdditionalProperties: true, Namer: definitionName}
	must(t, reflector.AddGoComments(module, "pkg", jsonschema.WithFullComment()))
	must(t, reflector.AddGoComments(module, "internal", jsonschema.WithFullComment()))
	reflector.Mapper = func(of reflect.Type) *jsonschema.Schema {
		if of.Kind() != reflect.String || !strings.HasPrefix(of.PkgPath(), module) {
			return nil
		}
		name := definitionName(of)
		if schema.Definitions[name] == nil {
			description := reflector.CommentMap[of.PkgPath()+"."+of.Name()]
			schema.Definitions[name] = &jsonschema.Schema{Type: "string", Description: description, Examples: constantsOf(t, of)}
		}
		return reference(name)
	}
	for _, kind := range slices.Sorted(maps.Keys(Documents)) {
		maps.Copy(schema.Definitions, reflector.ReflectFromType(Documents[kind]).Definitions)
	}
	for _, kind := range slices.Sorted(maps.Keys(Documents)) {
		name := definitionName(Documents[kind])
		properties := schema.Definitions[name].Properties
		properties.Value("apiVersion").Const = evidence.APIVersion
		properties.Value("kind").Const = kind
		schema.OneOf = append(schema.OneOf, reference(name))
	}

	// The types cannot say that only --compare adds a comparison, or that a cause may be null.
	report := schema.Definitions["Report"]
	report.Required = slices.DeleteFunc(report.Required, func(name string) bool { return name == "comparison" })
	for _, name := range []string{"Report", "diagnose.Report"} {
		cause := schema.Definitions[name].Properties.Value("cause")
		cause.AnyOf = []*jsonschema.Schema{{Ref: cause.Ref}, {Type: "null"}}
		cause.Ref = ""
	}
	return schema
}

// definitionName is a document's kind, and for any other type its package and name.
func definitionName(of reflect.Type) string {
	for kind, document := range Documents {
		if of == document {
			return kind
		}
	}
	if of.Name() == "" {
		return ""
	}
	return path.Base(of.PkgPath()) + "." + of.Name()
}

// constantsOf reads the values of a string type from the source of its package.
func constantsOf(t *testing.T, of reflect.Type) (values []any) {
	files, err := filepath.Glob(strings.TrimPrefix(of.PkgPath(), module+"/") + "/*.go")
	must(t, err)
	for _, file := range files {
		source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		must(t, err)
		for node := range ast.Preorder(source) {
			spec, isValue := node.(*ast.ValueSpec)
			if !isValue || len(spec.Values) != 1 {
				continue
			}
			typeName, isNamed := spec.Type.(*ast.Ident)
			literal, isLiteral := spec.Values[0].(*ast.BasicLit)
			if isNamed && isLiteral && typeName.Name == of.Name() {
				value, err := strconv.Unquote(literal.Value)
				must(t, err)
				values = append(values, value)
			}
		}
	}
	return values
}
