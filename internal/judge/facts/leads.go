package facts

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// AboutServiceRange begins a finding about a range that was counted. Addresses are allocated just before validation.
func (f *Facts) AboutServiceRange() finding.Finding {
	r := f.ServiceRange
	return finding.Finding{
		Stage: stage.Schema, Status: finding.Fail, Culprit: strings.Join(r.CIDRs, ", "),
		Evidence: []string{
			fmt.Sprintf("Services hold %d of its %d addresses; a dry run allocates none, and passes", r.Used, r.Size),
			"delete Services that are not used, or from Kubernetes 1.33 add a ServiceCIDR",
		},
		Next: []command.Command{command.New("kubectl get services -A")},
	}
}

// NamedRequestFor is the request that would test a webhook which a plain run cannot reach. It is no command for any other.
func (f *Facts) NamedRequestFor(w evidence.Webhook) command.Command {
	if left := f.Unprobed(w); left.Why == "" || left.Idle || f.Request != nil {
		return command.Command{}
	}
	for _, rule := range w.Rules {
		switch {
		case slices.Contains(rule.Resources, "pods/eviction"):
			return command.New("kubectl reqpath diagnose evict pod/NAME")
		case slices.Equal(rule.Operations, []registration.OperationType{registration.Delete}) && len(rule.Resources) > 0:
			resource, _, _ := strings.Cut(rule.Resources[0], "/")
			if group := cmp.Or(rule.APIGroups...); len(rule.APIGroups) == 1 && group != "" && group != "*" {
				resource += "." + group
			}
			if strings.HasPrefix(resource, "*") {
				resource = "TYPE"
			}
			return command.New("kubectl reqpath diagnose delete %s/NAME", resource)
		}
	}
	return command.Command{}
}

// A gauge stands while its count is within this share of the one that a list gave. Its size is the better one, being of all objects.
const gaugeDrift = 0.1

// StoredKinds are ranked by their size where that is known, and else by their number.
func (f *Facts) StoredKinds() []StoredKind {
	kinds, sizes := []StoredKind{}, f.History.Of(evidence.ObjectSize)
	for _, s := range f.History.Of(evidence.ObjectCount) {
		if s.Value > 0 {
			kinds = append(kinds, StoredKind{s.Resource, int(s.Value), int64(max(sizes.About(s.Resource).Count(), 0))})
		}
	}
	for _, listed := range f.Weighed {
		weighed := StoredKind{listed.Resource, int(listed.Objects), listed.Bytes}
		at := slices.IndexFunc(kinds, func(kind StoredKind) bool { return kind.Resource == listed.Resource })
		if at < 0 {
			kinds = append(kinds, weighed)
		} else if drift := math.Abs(float64(kinds[at].Objects)/float64(listed.Objects) - 1); drift > gaugeDrift || kinds[at].Bytes == 0 {
			kinds[at] = weighed
		}
	}
	slices.SortStableFunc(kinds, func(a, b StoredKind) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), b.Objects-a.Objects, cmp.Compare(a.Resource, b.Resource))
	})
	return kinds
}
