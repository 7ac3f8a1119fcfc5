package probeset

import "github.com/reqpath/kubectl-reqpath/pkg/evidence"

// Interim is the part of a run that can be judged while the run goes on: the usual probes, and what explains them.
// What is known of the user's own objects and requests is whole only at the end.
func Interim(run evidence.Run) evidence.Run {
	part := evidence.Run{
		Started: run.Started, Target: run.Target, Settings: run.Settings, Credential: run.Credential, Version: run.Version,
		Readiness: run.Readiness, Permissions: run.Permissions, Webhooks: run.Webhooks, FlowSchemas: run.FlowSchemas,
	}
	for _, p := range run.Probes {
		usual := Has(p.Kind, Baseline|DryRun) && !Has(p.Kind, OfRequest|OfManifest) && p.Kind != evidence.ProbeWorkloadPod
		if usual || p.Kind == evidence.ProbeLookup {
			part.Probes = append(part.Probes, p)
		}
	}
	return part
}
