package render

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// printed is the sentences and commands that a document already has, so that it has each once.
type printed map[string]bool

// first reports whether a text is new, and remembers it.
func (p printed) first(text string) bool {
	isNew := !p[text]
	p[text] = true
	return isNew
}

func (p printed) onlyNew(texts []string) []string {
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return !p.first(text) })
}

// withoutRepeats is what a finding adds to the document.
func (p printed) withoutRepeats(f diagnose.Finding) diagnose.Finding {
	f.Evidence, f.Next = p.onlyNew(f.Evidence), p.onlyNew(f.Next)
	f.Policies = slices.DeleteFunc(slices.Clone(f.Policies), func(policy diagnose.Policy) bool { return !p.first(policyLine(policy)) })
	f.Mitigations = slices.DeleteFunc(slices.Clone(f.Mitigations), func(m diagnose.Mitigation) bool { return !p.first(m.Command) })
	for i, m := range f.Mitigations {
		if !p.first(m.Risk) {
			f.Mitigations[i].Risk = "as above"
		}
	}
	return f
}
