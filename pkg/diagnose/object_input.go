package diagnose

import (
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
)

// input finds the objects that others depend on. Of two with one name, it knows the later.
type input struct {
	named  map[objectKey]*object
	byKind map[string][]*object
}

type objectKey struct{ kind, namespace, name string }

func newInput(objects []*object) input {
	in := input{named: map[objectKey]*object{}, byKind: map[string][]*object{}}
	for _, o := range objects {
		in.named[objectKey{o.Kind, o.Namespace, o.Name}] = o
		in.byKind[o.Kind] = append(in.byKind[o.Kind], o)
	}
	return in
}

func (in input) find(kind, namespace, name string) *object {
	return in.named[objectKey{kind, namespace, name}]
}

func (in input) first(kind string, wanted func(*object) bool) *object {
	if i := slices.IndexFunc(in.byKind[kind], wanted); i >= 0 {
		return in.byKind[kind][i]
	}
	return nil
}

const definitionKind = "CustomResourceDefinition"

func (in input) defining(o *object) *object {
	return in.first(definitionKind, func(definition *object) bool {
		return slices.Contains(definition.Defines, metav1.TypeMeta{APIVersion: o.APIVersion, Kind: o.Kind})
	})
}

// awaited is set when a refusal is about something that the same input creates or changes, which a dry run does not store.
func (in input) awaited(o *object, w *objectWrite) *trouble {
	// A controller keeps trying, so for a Pod the order does not matter.
	inTime := func(other *object) bool { return other.index < o.index || w == o.pod }
	if missing := in.missing(o, w); missing != nil {
		t := untold(w.stage, "it needs "+missing.title()+" from the same input, which a dry run does not create")
		if t.Culprit = missing.title(); !inTime(missing) {
			t.Summary, t.premature = "it needs "+missing.title()+", which comes later in the same input, so it needs a second apply", true
		}
		return t
	}
	if rule := in.refuser(o, w); rule != nil && rule != o && rule.Alters && inTime(rule) {
		t := untold(w.stage, "it is refused now, but the same input changes "+rule.title()+", which a dry run does not store")
		t.Culprit, t.Evidence = rule.title(), []string{w.outcome()}
		return t
	}
	return nil
}

// missing is the object of the input for whose absence w was refused.
func (in input) missing(o *object, w *objectWrite) *object {
	// The summary begins with the kind and name of what does not exist.
	kind, rest, _ := strings.Cut(w.fault.Summary, " ")
	name, _, _ := strings.Cut(rest, " ")
	switch {
	case w.fault.Kind == classify.NamespaceMissing:
		return in.find("Namespace", "", name)
	case w.fault.Kind == classify.ServiceAccountMissing:
		return in.find(kind, o.Namespace, strings.TrimPrefix(name, o.Namespace+"/"))
	case w.fault.Kind == classify.PluginDenied:
		return in.find(kind, "", name)
	case w.Code != http.StatusNotFound:
		return nil
	case strings.HasPrefix(o.Role, "Role/"):
		return in.find("Role", o.Namespace, strings.TrimPrefix(o.Role, "Role/"))
	default:
		return in.find("ClusterRole", "", strings.TrimPrefix(o.Role, "ClusterRole/"))
	}
}

// refuser is the object of the input that holds the rule by which w was refused.
func (in input) refuser(o *object, w *objectWrite) *object {
	switch w.fault.Kind {
	case classify.PodSecurity:
		return in.find("Namespace", "", o.Namespace)
	case classify.QuotaExceeded:
		return in.find("ResourceQuota", o.Namespace, w.fault.Culprit)
	case classify.LimitRange:
		return in.first("LimitRange", func(limits *object) bool { return limits.Namespace == o.Namespace && limits.Alters })
	case classify.PolicyDenied:
		return in.find("ValidatingAdmissionPolicy", "", w.fault.Culprit)
	case classify.Invalid, classify.UnknownField, classify.Undecodable:
		return in.find(definitionKind, "", o.Resource)
	default:
		return nil
	}
}
