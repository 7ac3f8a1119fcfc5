package redact

import (
	"encoding/base64"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// privacy is what the names around a value say about it.
type privacy int

const (
	public privacy = iota
	// setting is the value of an environment variable whose name does not suggest a credential.
	setting
	credential
	secretValue
)

// contents are the values of one object, in all its versions.
type contents struct {
	isSecret bool
	names    sets.Set[string]
	public   sets.Set[string]
	private  map[string]privacy
	// holders has the names of the fields that hold each private value.
	holders map[string][]string
	// spelt has every spelling of values.
	spelt func() sets.Set[spelling]
}

func contentsOf(versions ...Object) *contents {
	c := &contents{names: sets.New[string](), public: sets.New[string](), private: map[string]privacy{}, holders: map[string][]string{}}
	c.spelt = sync.OnceValue(c.spell)
	c.isSecret = slices.ContainsFunc(versions, isSecret)
	for _, version := range versions {
		c.collectObject(version)
	}
	return c
}

// isSecret goes by the kind alone, since the apiVersion of a manifest may be mistaken.
func isSecret(object Object) bool { return strings.EqualFold(stringAt(object, "kind"), "Secret") }

func stringAt(object Object, path ...string) string {
	s, _, _ := unstructured.NestedString(object, path...)
	return s
}

func (c *contents) collectObject(object Object) {
	var lastApplied Object
	if json.Unmarshal([]byte(stringAt(object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)), &lastApplied) == nil {
		c.collectObject(lastApplied)
	}
	c.names.Insert(stringAt(object, "metadata", "namespace"), stringAt(object, "metadata", "name"))
	// A patch has no kind.
	holdsData := isSecret(object) || c.isSecret && object["kind"] == nil
	for name, value := range object {
		// Every field of a Secret but these, so that a misspelt stringData is covered too.
		if holdsData && !slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable"}, name) {
			c.collect(name, value, secretValue)
		} else {
			c.collect(name, value, privacyOf(name, object, public))
		}
	}
	if data, ok := object["data"].(Object); ok && holdsData {
		for key := range data {
			decoded, _ := base64.StdEncoding.DecodeString(stringAt(data, key))
			c.collect(key, string(decoded), secretValue)
		}
	}
}

func (c *contents) collect(field string, value any, level privacy) {
	switch value := value.(type) {
	case nil, bool:
	case []any:
		for _, item := range value {
			c.collect(field, item, level)
		}
	case Object:
		for name, child := range value {
			if name != "managedFields" && name != "openAPIV3Schema" {
				c.collect(name, child, privacyOf(name, value, level))
			}
		}
	default:
		c.add(field, fmt.Sprint(value), level)
	}
}

func (c *contents) add(field, written string, level privacy) {
	if level == public || written == "" {
		c.public.Insert(written)
		return
	}
	c.private[written] = max(c.private[written], level)
	if !slices.Contains(c.holders[written], field) {
		c.holders[written] = append(c.holders[written], field)
	}
}

// Custom resources also call their variables extraEnv, envVars or environment.
var envField = text.Lazy(`(?:^e|[a-z]E)nv(?:s|Vars?|ironmentVariables)?$|^environment$`)

// privacyOf judges one field of parent, whose own privacy is outer.
func privacyOf(name string, parent Object, outer privacy) privacy {
	_, isScalar := parent[name].(string)
	switch {
	case outer == secretValue:
		return outer
	case name == "value" && namesCredential(stringAt(parent, "name")), namesCredential(name):
		return credential
	case !isScalar && strings.Contains(name, "nv") && envField().MatchString(name):
		return setting
	case name == "name" || name == "key" || name == "valueFrom", outer == credential && namesReference(name):
		return public
	default:
		return outer
	}
}

// values are those that may be hidden wherever they stand.
// To hide a switch such as 0 or true throughout a message would give it away, and spoil the message.
func (c *contents) values() iter.Seq2[string, privacy] {
	const shortestCredential = 4
	return func(yield func(string, privacy) bool) {
		for value, level := range c.private {
			isSwitch := len(value) < shortestCredential || value == "true" || value == "false"
			onShow := len(value) < distinctive || c.public.Has(value)
			if level == credential && isSwitch || level == setting && onShow {
				continue
			}
			if !yield(value, level) {
				return
			}
		}
	}
}

func (c *contents) spell() sets.Set[spelling] {
	all := sets.New[spelling]()
	for value, level := range c.values() {
		for _, written := range spellings(value) {
			all.Insert(spelling{written, level})
		}
	}
	return all
}

// find takes a short value or a setting only where it stands alone.
func (c *contents) find(s string) (found []span) {
	for value := range c.spelt() {
		anywhere := len(value.text) >= distinctive && value.level != setting
		for done := 0; value.text != ""; {
			next := strings.Index(s[done:], value.text)
			if next < 0 {
				break
			}
			at := span{done + next, done + next + len(value.text)}
			if done = at.end; anywhere || standsAlone(s, at) {
				found = append(found, at)
			}
		}
	}
	return found
}

// mask copies the value at path, with what is private in it hidden.
func (c *contents) mask(path string, value any) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = c.mask(path, item)
		}
		return items
	case Object:
		masked := make(Object, len(value))
		for name, child := range value {
			masked[name] = c.mask(path+"."+name, child)
		}
		return masked
	}
	if slices.ContainsFunc(c.holders[fmt.Sprint(value)], func(field string) bool { return strings.Contains(path, field) }) {
		return Mark
	}
	if written, ok := value.(string); ok {
		return Text(written)
	}
	return value
}
