package probing

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Upgrade returns a run with the typed fields that format 1 only worded. It is the one place that reads
// that wording. The argument is not changed, and a run that has the fields comes back as it is.
func Upgrade(old *evidence.Run) *evidence.Run {
	run := *old
	run.Probes = slices.Clone(run.Probes)
	for i, p := range run.Probes {
		if p.Access.Verb == "" {
			run.Probes[i].Access = parseAccess(p.Needs)
		}
	}
	run.Permissions = slices.Clone(run.Permissions)
	for i, p := range run.Permissions {
		if strings.HasPrefix(p.Needs, "access review") {
			run.Permissions[i].Optional = true
		} else if p.Access.Verb == "" {
			run.Permissions[i].Access = parseAccess(p.Needs)
		}
	}
	run.Canaries = slices.Clone(run.Canaries)
	for i, canary := range run.Canaries {
		if needs, lacking := strings.CutPrefix(canary.Skipped, "needs "); lacking && canary.Lacks.Verb == "" {
			run.Canaries[i].Lacks = parseAccess(needs)
		}
	}
	return &run
}

func parseAccess(needs string) (access evidence.Access) {
	verb, target, _ := strings.Cut(needs, " ")
	if strings.HasPrefix(target, "/") {
		return evidence.Access{Verb: verb, URL: target}
	}
	access.Verb = verb
	target, access.Subresource, _ = strings.Cut(target, "/")
	access.Resource, access.Group, _ = strings.Cut(target, ".")
	return access
}
