package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// privateValues are what objects give for environment variables and credential-named fields.
type privateValues struct {
	// holders has the names of the fields that hold each private value.
	holders map[string][]string
	// credentials are those whose name says so.
	credentials []value
	// public are the values of all other fields.
	public sets.Set[string]
}

// privacy is what the names around a value say about it.
type privacy int

const (
	public privacy = iota
	setting
	credential
)

// Custom resources also call their variables extraEnv, envVars or environment.
var envField = regexp.MustCompile(`(?:^e|[a-z]E)nv(?:s|Vars?|ironmentVariables)?$|^environment$`)

func privateIn(objects []*unstructured.Unstructured) privateValues {
	p := privateValues{holders: map[string][]string{}, public: sets.New[string]()}
	for _, object := range objects {
		var lastApplied fields
		_ = json.Unmarshal([]byte(stringAt(contentOf(object), "metadata", "annotations", corev1.LastAppliedConfigAnnotation)), &lastApplied)
		p.collect("", contentOf(object), public)
		p.collect("", lastApplied, public)
	}
	return p
}

func (p *privateValues) collect(field string, v value, level privacy) {
	switch v := v.(type) {
	case nil, bool:
	case []value:
		for _, item := range v {
			p.collect(field, item, level)
		}
	case fields:
		for name, child := range v {
			p.collect(name, child, privacyOf(name, v, level))
		}
	default:
		p.add(field, fmt.Sprint(v), level)
	}
}

func (p *privateValues) add(field, written string, level privacy) {
	switch {
	case level == public || written == "":
		p.public.Insert(written)
		return
	case level == credential && len(written) >= shortestCredential && !slices.Contains([]string{"true", "false"}, written):
		p.credentials = append(p.credentials, written)
	}
	if !slices.Contains(p.holders[written], field) {
		p.holders[written] = append(p.holders[written], field)
	}
}

// A shorter value, such as 0 or yes, is a switch. To hide it throughout a message would give it away, and spoil the message.
const shortestCredential = 4

// privacyOf judges one field of parent, whose own privacy is outer.
func privacyOf(name string, parent fields, outer privacy) privacy {
	_, isScalar := parent[name].(string)
	switch {
	case name == "value" && text.CredentialName(stringAt(parent, "name")), text.CredentialName(name):
		return credential
	case envField.MatchString(name) && !isScalar:
		return setting
	case name == "name" || name == "key" || name == "valueFrom", outer == credential && text.ReferenceName(name):
		return public
	default:
		return outer
	}
}

// settings are the private values that can be told from ordinary words, and that the object does not show elsewhere.
func (p privateValues) settings() (all []value) {
	for written := range p.holders {
		if len(written) >= distinctive && !p.public.Has(written) {
			all = append(all, written)
		}
	}
	return all
}

// mask copies the value at path, with what is private in it hidden.
func (p privateValues) mask(path string, v value) value {
	switch v := v.(type) {
	case []value:
		items := make([]value, len(v))
		for i, item := range v {
			items[i] = p.mask(path, item)
		}
		return items
	case fields:
		masked := make(fields, len(v))
		for name, child := range v {
			masked[name] = p.mask(path+"."+name, child)
		}
		return masked
	}
	if slices.ContainsFunc(p.holders[fmt.Sprint(v)], func(field string) bool { return strings.Contains(path, field) }) {
		return text.Redacted
	}
	if written, ok := v.(string); ok {
		return text.WithoutCredentials(written)
	}
	return v
}
