package redact

import (
	"reflect"
	"strings"
)

// All redacts every string in the exported fields of a document, however deep, so that a new field is covered from the start.
// The document itself is not changed: the result shares with it only what needed no redaction.
// A field with the tag `redact:"-"` is left alone.
func All[Document any](r *Redactor, document Document) Document {
	w := walker{redactor: r, strings: map[string]string{}, clean: map[sliceID]bool{}}
	if redacted, changed := w.walk(reflect.ValueOf(&document).Elem()); changed {
		return redacted.Interface().(Document)
	}
	return document
}

// walker remembers its results, since a long manifest repeats the same names and shares the same lists.
type walker struct {
	redactor *Redactor
	strings  map[string]string
	clean    map[sliceID]bool
}

type sliceID struct {
	kind   reflect.Type
	first  uintptr
	length int
}

// walk returns a redacted copy of v, if that differs from v.
func (w walker) walk(v reflect.Value) (redacted reflect.Value, changed bool) {
	switch v.Kind() {
	case reflect.String:
		if s := w.redact(v.String()); s != v.String() {
			return reflect.ValueOf(s).Convert(v.Type()), true
		}
	case reflect.Interface:
		return w.walk(v.Elem())
	case reflect.Pointer:
		if target, changed := w.walk(v.Elem()); changed {
			return copyOf(target).Addr(), true
		}
	case reflect.Struct:
		return w.walkStruct(v)
	case reflect.Slice:
		return w.walkSlice(v)
	case reflect.Map:
		return w.walkMap(v)
	}
	return v, false
}

func copyOf(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

func (w walker) walkStruct(v reflect.Value) (redacted reflect.Value, changed bool) {
	for i := range v.NumField() {
		if !v.Field(i).CanInterface() {
			continue
		}
		if field, differs := w.walk(v.Field(i)); differs && v.Type().Field(i).Tag.Get("redact") != "-" {
			if !changed {
				redacted, changed = copyOf(v), true
			}
			redacted.Field(i).Set(field)
		}
	}
	return redacted, changed
}

func (w walker) walkSlice(v reflect.Value) (redacted reflect.Value, changed bool) {
	id := sliceID{v.Type(), v.Pointer(), v.Len()}
	if v.Len() == 0 || w.clean[id] {
		return v, false
	}
	for i := range v.Len() {
		if item, differs := w.walk(v.Index(i)); differs {
			if !changed {
				redacted, changed = reflect.AppendSlice(reflect.Zero(v.Type()), v), true
			}
			redacted.Index(i).Set(item)
		}
	}
	w.clean[id] = !changed
	return redacted, changed
}

func (w walker) walkMap(v reflect.Value) (redacted reflect.Value, changed bool) {
	redacted = reflect.MakeMap(v.Type())
	for key, value := range v.Seq2() {
		if item, differs := w.walk(value); differs {
			value, changed = item, true
		}
		redacted.SetMapIndex(key, value)
	}
	return redacted, changed
}

// redact spares a name the rules for prose: judging matches names with each other, and commands are made of them.
func (w walker) redact(s string) string {
	redacted, known := w.strings[s]
	if known {
		return redacted
	}
	if strings.ContainsAny(s, " \t\n\"'{") {
		redacted = w.redactor.Text(s)
	} else {
		redacted = Name(hideSpans(s, w.redactor.learnt.find(s, inName)))
	}
	w.strings[s] = redacted
	return redacted
}
