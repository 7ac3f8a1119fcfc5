package probeset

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
	if run.Manifest != nil && !slices.ContainsFunc(run.Probes, func(p evidence.Probe) bool { return Has(p.Kind, OfManifest) }) {
		run.Probes = append(run.Probes, objectProbes(run.Manifest.Objects)...)
	}
	return &run
}

// objectProbes lists the writes of -f, which format 1 kept only with their objects.
func objectProbes(objects []evidence.Object) (probes []evidence.Probe) {
	add := func(subject string, write *evidence.Write) {
		for _, try := range []*evidence.Exchange{write.Earlier, &write.Exchange, write.Twin} {
			kind := evidence.ProbeObjectWrite
			if try == write.Twin {
				kind = evidence.ProbeObjectInvalid
			}
			if try != nil {
				probes = append(probes, evidence.Probe{Kind: kind, Subject: subject, Exchange: *try})
			}
		}
	}
	for _, o := range objects {
		if o.Write != nil {
			add("apply of "+o.Kind+"/"+o.Name, o.Write)
		}
		if o.Pods != nil {
			add("Pod of "+o.Kind+"/"+o.Name, &o.Pods.Write)
		}
	}
	return probes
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
