// Package redact keeps credentials, Secret values and env values out of what is printed or saved.
// It knows them by value, from the objects that it is shown, and by the shape of the text around them.
//
// Every answer that apiclient gives and every string in a finished run has passed through it,
// so code that gathers evidence need not call it.
package redact

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Mark stands where a value was hidden.
const Mark = "[redacted]"

// Object is a Kubernetes object, a list or a patch, as decoded from JSON.
type Object = map[string]any

// Redactor hides the values that it has learnt, and all that Text hides. It is safe for concurrent use.
type Redactor struct {
	learnt *index
	// own is the object at hand, and nil unless For made this Redactor.
	own func() *contents
}

// New returns a Redactor that knows no value yet.
func New() *Redactor { return &Redactor{learnt: newIndex()} }

// Learn notes the Secret values, env values and credential-named fields of objects, in their last-applied annotations too.
func (r *Redactor) Learn(objects ...Object) {
	for _, object := range objects {
		r.learnt.addObject(contentsOf(object))
	}
}

// LearnCredentials notes tokens and passwords.
func (r *Redactor) LearnCredentials(values ...string) {
	for _, value := range values {
		r.learnt.add(value, credential)
	}
}

// For is the Redactor for text about one object, given each known version of it; any may be nil.
// It also hides the object's short values, which elsewhere would be ordinary words.
func (r *Redactor) For(versions ...Object) *Redactor {
	return &Redactor{learnt: r.learnt, own: sync.OnceValue(func() *contents { return contentsOf(versions...) })}
}

var (
	// The server answers a patch that does not decode with the whole patched object.
	echoedObject = text.Lazy(`Invalid value: "(?:\{|map\[)(?:[^"\\]|\\.)*"`)
	// The words that say who refused are the server's own, and a value such as "admission" must not spoil them.
	refuser = text.Lazy(`^(?:Apply failed with \d+ conflicts?|(?:Error creating: )?(?:admission webhook "[^"]*" denied the request|` +
		`Internal error occurred: failed calling webhook "[^"]*"|\S* "[^"]*" (?:not found|is invalid|is forbidden` +
		`(?:: ValidatingAdmissionPolicy '[^']*' with binding '[^']*' denied request|: User "[^"]*" cannot .*|` +
		`: exceeded quota: .*|: violates PodSecurity "[^"]*")?)))`)
)

// Text hides private values in a message, and keeps their names. Shorten a message afterwards, not before.
func (r *Redactor) Text(message string) string {
	if message == "" {
		return ""
	}
	if strings.Contains(message, "Invalid value: ") {
		message = echoedObject().ReplaceAllString(message, `Invalid value: "(the object)"`)
	}
	var frame string
	if text.ContainsAny(message, `" `, `":`, "Apply failed") {
		frame = refuser().FindString(message)
	}
	return Text(frame + r.hideValues(message[len(frame):]))
}

// OnlyRefuser keeps of a denial only who made it. It is for an object whose private values could not be read.
func OnlyRefuser(denial string) string {
	if frame := refuser().FindString(denial); frame != "" {
		return frame + ": " + Mark
	}
	return Mark
}

func (r *Redactor) hideValues(s string) string {
	found := r.learnt.find(s, inMessage)
	if r.own != nil {
		found = append(found, r.own().find(s)...)
	}
	s = hideSpans(s, found)
	if r.own != nil && r.own().isSecret {
		s = secretData.hide(s)
	}
	return s
}

// Field is the JSON of the value at a path, such as "spec.containers[0].env", with what is private in it hidden.
// It is empty for no value.
func (r *Redactor) Field(path string, value any) string {
	if value == nil {
		return ""
	}
	if r.own != nil {
		public := strings.HasPrefix(path, "metadata.") || path == "type" || path == "immutable"
		if r.own().isSecret && (!public || strings.Contains(path, corev1.LastAppliedConfigAnnotation)) {
			return Mark
		}
		value = r.own().mask(path, value)
	}
	return Text(r.hideValues(plainJSON(value)))
}

// plainJSON leaves <, > and & as they are.
func plainJSON(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSuffix(out.String(), "\n")
}

// span is a range of bytes to hide.
type span struct{ start, end int }

// hideSpans puts one Mark in the place of each group of overlapping spans.
func hideSpans(s string, spans []span) string {
	if len(spans) == 0 {
		return s
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var out strings.Builder
	done := 0
	for _, next := range spans {
		if next.start >= done {
			out.WriteString(s[done:next.start] + Mark)
		}
		done = max(done, next.end)
	}
	return out.String() + s[done:]
}
