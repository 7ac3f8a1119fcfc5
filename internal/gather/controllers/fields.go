package controllers

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// fields reads decoded JSON of any kind. A field that is absent, or of another type, reads as the zero value.
type fields map[string]any

func field[T any](f fields, path ...string) T {
	found, _, _ := unstructured.NestedFieldNoCopy(f, path...)
	value, _ := found.(T)
	return value
}

func (f fields) has(path ...string) bool     { return field[any](f, path...) != nil }
func (f fields) text(path ...string) string  { return field[string](f, path...) }
func (f fields) flag(path ...string) bool    { return field[bool](f, path...) }
func (f fields) number(path ...string) int64 { return field[int64](f, path...) }
func (f fields) at(path ...string) fields    { return field[map[string]any](f, path...) }

func (f fields) seconds(path ...string) time.Duration {
	return time.Duration(f.number(path...)) * time.Second
}

func (f fields) time(path ...string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, f.text(path...))
	return parsed.UTC()
}

func (f fields) list(path ...string) (items []fields) {
	for _, item := range field[[]any](f, path...) {
		if object, ok := item.(map[string]any); ok {
			items = append(items, object)
		}
	}
	return items
}
