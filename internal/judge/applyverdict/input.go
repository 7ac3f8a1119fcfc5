package applyverdict

import (
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// input finds the objects that others depend on. Of two with one name, it knows the later.
type input struct {
	named  map[objectKey]*Object
	byKind map[string][]*Object
}

type objectKey struct{ kind, namespace, name string }

func newInput(objects []*Object) input {
	in := input{named: map[objectKey]*Object{}, byKind: map[string][]*Object{}}
	for _, o := range objects {
		if o.Part == evidence.PartRemoval {
			continue
		}
		in.named[objectKey{o.Kind, o.Namespace, o.Name}] = o
		in.byKind[o.Kind] = append(in.byKind[o.Kind], o)
	}
	return in
}

func (in input) find(kind, namespace, name string) *Object {
	return in.named[objectKey{kind, namespace, name}]
}

func (in input) first(kind string, wanted func(*Object) bool) *Object {
	if i := slices.IndexFunc(in.byKind[kind], wanted); i >= 0 {
		return in.byKind[kind][i]
	}
	return nil
}

const definitionKind = "CustomResourceDefinition"

func (in input) defining(o *Object) *Object {
	return in.first(definitionKind, func(definition *Object) bool {
		return slices.Contains(definition.Defines, metav1.TypeMeta{APIVersion: o.APIVersion, Kind: o.Kind})
	})
}

// awaited is set when a refusal is about something that the same input creates or changes, which a dry run does not store.
func (in input) awaited(o *Object, w *Write) *Trouble {
	// A controller keeps trying, so for a Pod the order matters only if Helm waits for it.
	inTime := func(other *Object) bool { return other.place < o.place || w == o.Pod && o.Part != evidence.PartHook }
	if missing := in.missing(o, w); missing != nil {
		t := unknown(w.Stage, "it needs "+missing.Title()+" from the same input, which a dry run does not create")
		t.Culprit = missing.Title()
		if !inTime(missing) {
			t.ID, t.Status = Order, finding.Fail
			t.Summary = "it needs " + missing.Title() + ", which comes later in the same input, so it needs a second apply"
		}
		return t
	}
	if rule := in.refuser(o, w); rule != nil && rule != o && rule.Alters && inTime(rule) {
		t := unknown(w.Stage, "it is refused now, but the same input changes "+rule.Title()+", which a dry run does not store")
		t.Culprit, t.Evidence = rule.Title(), []string{w.outcome()}
		return t
	}
	return nil
}

// missing is the object of the input for whose absence w was refused.
func (in input) missing(o *Object, w *Write) *Object {
	kind, role, _ := strings.Cut(o.Role, "/")
	switch missing := w.Fault.Missing; {
	case missing.Namespace != "" && w.StandIn != nil:
		return in.find(missing.Kind, o.Namespace, missing.Name)
	case missing.Name != "":
		return in.find(missing.Kind, missing.Namespace, missing.Name)
	case w.Code != http.StatusNotFound:
		return nil
	case kind == "Role":
		return in.find(kind, o.Namespace, role)
	default:
		return in.find(kind, "", role)
	}
}

// refuser is the object of the input that holds the rule by which w was refused.
func (in input) refuser(o *Object, w *Write) *Object {
	switch w.Fault.Kind {
	case classify.PodSecurity:
		return in.find("Namespace", "", o.Namespace)
	case classify.QuotaExceeded:
		return in.find("ResourceQuota", o.Namespace, w.Fault.Culprit)
	case classify.LimitRange:
		return in.first("LimitRange", func(limits *Object) bool { return limits.Namespace == o.Namespace && limits.Alters })
	case classify.PolicyDenied:
		return in.find("ValidatingAdmissionPolicy", "", w.Fault.Culprit)
	case classify.Invalid, classify.UnknownField, classify.Undecodable:
		return in.find(definitionKind, "", o.Resource)
	default:
		return nil
	}
}
