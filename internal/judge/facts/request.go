package facts

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Resource is what a probe is about as kubectl takes it, which is also the name of its CRD.
func (a *Attempts) Resource() string {
	return strings.TrimSuffix(a.Access.Resource+"."+a.Access.Group, ".")
}

func (f *Facts) isNamed(a *Attempts) bool {
	return f.Request != nil && f.Request.Resource == a.Resource()
}

// IsAggregated reports a part of the named request that kube-apiserver only passes on.
func (f *Facts) IsAggregated(a *Attempts) bool { return f.isNamed(a) && f.Request.APIService != "" }

// HasConverter reports a probe of a custom resource that is known to have a conversion webhook.
func (f *Facts) HasConverter(a *Attempts) bool {
	return f.isNamed(a) && f.Request.Converted || len(f.History.Of(evidence.ConversionTime).Named(a.Resource())) > 0
}
