package manifest

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Mistyped finds the first value that the object's built-in kind cannot hold, or returns nil.
// The server's errors leave out list indexes, and often the whole path.
func Mistyped(object *unstructured.Unstructured) *evidence.Flaw {
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil {
		return nil
	}
	return undecodable(object.Object, typed)
}

// search descends into whichever part of a value fails to decode on its own.
type search struct {
	into runtime.Object
	// whole rebuilds an object that holds nothing but a value at this place.
	whole func(value) value
	place place
}

func undecodable(object fields, into runtime.Object) *evidence.Flaw {
	return search{into: into, whole: func(v value) value { return v }}.in(object)
}

func (s search) accepts(v value) bool {
	return json.Unmarshal(encode(s.whole(v)), s.into.DeepCopyObject()) == nil
}

func (s search) in(v value) *evidence.Flaw {
	if s.accepts(v) {
		return nil
	}
	if children, ok := v.(fields); ok && s.accepts(fields{}) {
		for _, name := range slices.Sorted(maps.Keys(children)) {
			inner := search{s.into, func(v value) value { return s.whole(fields{name: v}) }, s.place.field(name, nil)}
			if flaw := inner.in(children[name]); flaw != nil {
				return flaw
			}
		}
	}
	if items, ok := v.([]value); ok && s.accepts([]value{}) {
		for i, item := range items {
			inner := search{s.into, func(v value) value { return s.whole([]value{v}) }, s.place.item(fmt.Sprint(i))}
			if flaw := inner.in(item); flaw != nil {
				return flaw
			}
		}
	}
	return &evidence.Flaw{Field: s.place.path, Message: s.complaint(v)}
}

// complaint says what the place takes, and never quotes the value.
func (s search) complaint(v value) string {
	_, isText := v.(string)
	switch {
	case s.accepts(fields{}):
		return "must be a map"
	case isText && s.accepts("AAAA") && !s.accepts("A"):
		return "must be base64"
	case s.accepts([]value{}) && !s.accepts(""):
		return "must be a list"
	case s.accepts(true):
		return "must be true or false, without quotes"
	case s.accepts("1Gi") && !s.accepts("word"):
		return "must be a quantity, such as 500m or 1Gi"
	case s.accepts(1):
		return "must be a whole number, without quotes"
	case !isText && s.accepts(""):
		return "must be a string: put it in quotes"
	default:
		return "has a value that cannot be decoded"
	}
}
