package manifest

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A decoded JSON value, and a decoded JSON object.
type (
	value  = any
	fields = map[string]value
)

// encode is the JSON of a value that was decoded from JSON, which always has one.
func encode(v value) []byte {
	encoded, _ := json.Marshal(v)
	return encoded
}

// at follows a path of field names, and is nil where that leads nowhere.
func at(v value, path ...string) value {
	for _, name := range path {
		parent, _ := v.(fields)
		v = parent[name]
	}
	return v
}

func stringAt(v value, path ...string) string {
	s, _ := at(v, path...).(string)
	return s
}

func listAt(v value, path ...string) []value {
	list, _ := at(v, path...).([]value)
	return list
}

// children are the values of an object or the items of a list. Other values have none.
func children(v value) []value {
	if object, ok := v.(fields); ok {
		return slices.Collect(maps.Values(object))
	}
	return listAt(v)
}

// contentOf is nil for no object.
func contentOf(object *unstructured.Unstructured) value {
	if object == nil {
		return nil
	}
	return object.Object
}
