package diagnose

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func canaryLeft(v *view) (findings []Finding) {
	for _, canary := range v.Canaries {
		if canary.Left != "" {
			name := canary.Resource + "/" + canary.Name
			id := stage.Etcd
			if remove := v.find(evidence.ProbeCleanup, strings.TrimSuffix(canary.Resource, "s")+" delete"); remove != nil && len(remove.fault.Stages()) > 0 {
				id = v.stageOfFault(remove.fault)
			}
			findings = append(findings, Finding{
				Stage: id, Status: Warn, Culprit: name, Basis: FromProbe, impact: advises,
				Summary:  "our canary " + name + " may be left in namespace " + v.Target.Namespace,
				Evidence: []string{text.Shorten(canary.Left, 400)},
				Next:     []string{text.Kubectl("-n", v.Target.Namespace, "delete", name, "--ignore-not-found")},
			})
		}
	}
	return findings
}
