package facts

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Confined reports a user with access to namespaces only: they were refused reads of the cluster's own state, and allowed none.
func (f *Facts) Confined() bool {
	lookups := []*evidence.Probe{
		f.Lookup("get", "/metrics"), f.Lookup("list", "validatingwebhookconfigurations"), f.Lookup("list", "apiservices"),
	}
	allowed := slices.ContainsFunc(lookups, func(p *evidence.Probe) bool { return p != nil && p.OK() })
	refused := slices.ContainsFunc(lookups, func(p *evidence.Probe) bool { return p != nil && probeset.Forbidden(*p) })
	return refused && !allowed
}
