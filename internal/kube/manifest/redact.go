package manifest

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A shorter value is also an ordinary word, so it is hidden only where it stands alone, and only in its own object's answers.
	distinctive = 8

	longestMessage = 4000
	longestValue   = 1000
	mostCauses     = 100
)

// Redactor keeps the values of Secrets, environment variables and credential-named fields out of the evidence.
type Redactor struct {
	// input knows the credentials of the whole input, and own those of the object at hand.
	// Few runs have a message to redact, so each is built on first use.
	input, own func() hider
	private    func() privateValues
	// ofSecret is true when the object at hand is itself a Secret.
	ofSecret bool
}

// mark stands for a hidden value until the end, since no other value can match within it.
const mark = "\x00"

type hider struct {
	anywhere *strings.Replacer
	words    []string
}

func newHider(forms []string) (h hider) {
	var pairs []string
	for _, form := range forms {
		if len(form) >= distinctive {
			pairs = append(pairs, form, mark)
		} else {
			h.words = append(h.words, form)
		}
	}
	h.anywhere = strings.NewReplacer(pairs...)
	return h
}

// IsSecret reports whether an object is a Secret, even one whose apiVersion is mistaken.
func IsSecret(object *unstructured.Unstructured) bool {
	return object != nil && strings.EqualFold(object.GetKind(), "Secret")
}

// NewRedactor knows the input's Secret values and credentials, wherever else they turn up.
// A value that is part of an object's name is on show anyway, and messages need their names.
func NewRedactor(objects []*unstructured.Unstructured) *Redactor {
	input := sync.OnceValue(func() hider {
		var names strings.Builder
		for _, object := range objects {
			fmt.Fprintln(&names, object.GetNamespace(), object.GetName())
		}
		return newHider(slices.DeleteFunc(secretForms(objects, privateIn(objects).credentials), func(form string) bool {
			return len(form) < distinctive || strings.Contains(names.String(), form)
		}))
	})
	return (&Redactor{input: input}).For()
}

// For is the redactor for one object, given every version of it that is known; any may be nil.
func (r *Redactor) For(versions ...*unstructured.Unstructured) *Redactor {
	private := sync.OnceValue(func() privateValues { return privateIn(versions) })
	own := sync.OnceValue(func() hider {
		h := newHider(secretForms(versions, private().credentials))
		h.words = append(h.words, secretForms(nil, private().settings())...)
		return h
	})
	return &Redactor{input: r.input, own: own, private: private, ofSecret: slices.ContainsFunc(versions, IsSecret)}
}

// secretForms spells the Secrets' values and some more. It puts the longest first, since one form may contain another.
func secretForms(objects []*unstructured.Unstructured, more []value) []string {
	forms := sets.New[string]()
	addForms(forms, more, false)
	for _, object := range objects {
		if !IsSecret(object) {
			continue
		}
		var lastApplied fields
		_ = json.Unmarshal([]byte(stringAt(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)), &lastApplied)
		for _, secret := range []fields{object.Object, lastApplied} {
			// Every field but these, so that a misspelt stringData is covered too.
			for key, values := range secret {
				if !slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable"}, key) {
					addForms(forms, values, key == "data")
				}
			}
		}
	}
	forms.Delete("")
	return slices.SortedFunc(maps.Keys(forms), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
}

// addForms adds each value as servers and webhooks print it: plain, in base64, as bytes, and quoted within quotes.
func addForms(forms sets.Set[string], v value, encoded bool) {
	switch v.(type) {
	case nil, fields, []value:
		for _, child := range children(v) {
			addForms(forms, child, encoded)
		}
		return
	}
	plain := fmt.Sprint(v)
	if decoded, err := base64.StdEncoding.DecodeString(plain); encoded && err == nil {
		forms.Insert(plain)
		plain = string(decoded)
	}
	forms.Insert(plain, strings.TrimSpace(plain), base64.StdEncoding.EncodeToString([]byte(plain)))
	if plain != "" && len(plain) <= longestMessage {
		forms.Insert(fmt.Sprintf("%d", []byte(plain)))
	}
	inJSON := unquoted(string(encode(plain)))
	forms.Insert(inJSON, unquoted(readable(plain)), escaped(plain), escaped(inJSON), escaped(escaped(inJSON)))
	for line := range strings.Lines(plain) {
		if line = strings.TrimSpace(line); len(line) >= distinctive {
			forms.Insert(line)
		}
	}
}

func escaped(s string) string { return unquoted(strconv.Quote(s)) }

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }

var (
	// The server answers a patch that does not decode with the whole patched object.
	echoedObject = regexp.MustCompile(`Invalid value: "(?:\{|map\[)(?:[^"\\]|\\.)*"`)
	// This also covers values that we never saw, such as those of a Secret that we may not read.
	echoedData = regexp.MustCompile(`(?i)(data\\*"?: ?)(?:\{[^}]*\}|map\[[^\]]*\])`)
	// The words that say who refused are the server's own, and a value such as "admission" must not spoil them.
	refuser = regexp.MustCompile(`^(?:Apply failed with \d+ conflicts?|admission webhook "[^"]*" denied the request|` +
		`Internal error occurred: failed calling webhook "[^"]*"|\S* "[^"]*" (?:not found|is invalid|is forbidden` +
		`(?:: ValidatingAdmissionPolicy '[^']*' with binding '[^']*' denied request|: User "[^"]*" cannot .*|` +
		`: exceeded quota: .*|: violates PodSecurity "[^"]*")?))`)
)

// Text returns a message without Secret values or an echo of the whole object, and of a bounded length.
func (r *Redactor) Text(message string) string {
	message = echoedObject.ReplaceAllString(message, `Invalid value: "(the object)"`)
	frame := refuser.FindString(message)
	return frame + r.hide(message[len(frame):], classify.LengthWorthKeeping(message, longestMessage))
}

// hide cuts after it has redacted, so that no half of a value is left.
func (r *Redactor) hide(s string, limit int) string {
	if s == "" {
		return s
	}
	s = r.input().anywhere.Replace(r.own().anywhere.Replace(s))
	for _, word := range r.own().words {
		s = replaceWord(s, word, mark)
	}
	if r.ofSecret {
		s = echoedData.ReplaceAllString(s, "${1}"+mark)
	}
	s = text.WithoutCredentials(strings.ReplaceAll(s, mark, text.Redacted))
	return text.Shorten(strings.ToValidUTF8(s, "\ufffd"), limit)
}

func replaceWord(s, word, with string) string {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	parts := strings.Split(s, word)
	var out strings.Builder
	out.WriteString(parts[0])
	for i, after := range parts[1:] {
		if inWord(utf8.DecodeLastRuneInString(parts[i])) || inWord(utf8.DecodeRuneInString(after)) {
			out.WriteString(word + after)
		} else {
			out.WriteString(with + after)
		}
	}
	return out.String()
}

// Exchange returns the record of a request with all that the server said redacted.
func (r *Redactor) Exchange(e evidence.Exchange) evidence.Exchange {
	e.Message = r.Text(e.Message)
	e.Warnings, e.Causes = slices.Clone(e.Warnings), slices.Clone(e.Causes[:min(len(e.Causes), mostCauses)])
	for i, warning := range e.Warnings {
		e.Warnings[i] = r.Text(warning)
	}
	for i, cause := range e.Causes {
		e.Causes[i].Message = r.Text(cause.Message)
	}
	return e
}

// show is a field's value as JSON, or empty for none.
func (r *Redactor) show(path string, v value) string {
	public := strings.HasPrefix(path, "metadata.") || path == "type" || path == "immutable"
	switch {
	case v == nil:
		return ""
	case r.ofSecret && (!public || strings.Contains(path, corev1.LastAppliedConfigAnnotation)):
		return text.Redacted
	default:
		return r.hide(readable(r.private().mask(path, v)), longestValue)
	}
}

// readable is JSON that leaves <, > and & as they are.
func readable(v value) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v)
	return strings.TrimSuffix(out.String(), "\n")
}

// path hides a value that names a list's item.
func (r *Redactor) path(path string) string {
	if !strings.Contains(path, "=") {
		return text.Shorten(path, longestValue)
	}
	return r.hide(path, longestValue)
}
