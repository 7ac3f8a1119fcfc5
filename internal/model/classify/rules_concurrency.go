package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

func concurrencyRules() []rule {
	concurrency := stages{stage.Concurrency}
	const showManagers = "kubectl [-n {namespace}] get {resource} {name} --show-managed-fields " +
		"-o custom-columns=WRITERS:..managedFields..manager"
	stale := rule{
		cues: []string{"the object has been modified; please apply your changes"}, kind: StaleVersion, stages: concurrency, traits: refusal,
		summary: "{object} changed after the client read it",
		meaning: "A retry with a fresh copy clears it. If it persists, two writers fight, or a manifest has a resourceVersion in it.",
		next:    []string{showManagers},
	}
	replaced := rule{
		cues: []string{
			"Precondition failed: UID in precondition", "the UID in the precondition (", "uid mismatch: the provided object specified UID",
		},
		kind: PreconditionFailed, stages: concurrency, traits: refusal,
		summary: "{object} was deleted or replaced after the client read it",
		meaning: "Its UID is no longer the one that the request names; etcd is fine. Read it again, or drop the uid from the manifest.",
		next:    []string{showObject},
	}
	return []rule{
		{
			cues: []string{"Operation cannot be fulfilled on "}, then: `(?P<resource>\S+) <name>: `,
			kind: Conflict, stages: concurrency, traits: refusal, summary: "the request conflicts with the state of {object}",
			meaning: "Something else is changing or deleting it. Read it again, and retry.", next: []string{showObject},
			variants: []rule{
				{
					then: `the object has been modified`, near: `on resourcequotas `, kind: QuotaUnavailable,
					stages:  stages{stage.Concurrency, stage.Validating},
					culprit: "{name}", summary: "concurrent writes fought over {object}",
					meaning: "Unless the quota itself was being edited, quota admission lost a race to charge it for another object. Retry.",
				},
				stale.when(`the object has been modified|the ResourceVersion in the precondition|.*Precondition failed: ResourceVersion`),
				replaced.when(`.*(?:UID in (?:the )?precondition|uid mismatch)`),
			},
		},
		stale, replaced,
		{
			cues: []string{"There was a field manager conflict"}, kind: OwnershipConflict, stages: concurrency, traits: refusal | vague,
			summary: "another field manager owns a field that the apply would change",
			meaning: "Drop the field from the manifest if that manager should keep it, or set force_conflicts.",
		}, {
			cues: []string{"Apply failed with "}, then: `\d+ conflicts?(?:: conflicts? with <manager>)?`,
			kind: OwnershipConflict, stages: concurrency, traits: refusal, culprit: "{manager}",
			summary:  "another field manager[, {manager},] owns a field that the apply would change",
			meaning:  "Drop the field from the manifest if that manager should keep it, or take it over with --force-conflicts.",
			next:     []string{"kubectl reqpath diagnose --server-side -f ."},
			variants: []rule{{then: `[^:]*(?::\d\d:\d\dZ)?: (?:- )?(?P<detail>\.\S+)`}},
		}, {
			cues: []string{"resourceVersion should not be set on objects to be created", "resourceVersion can not be set for Create requests"},
			kind: VersionMisused, stages: concurrency, traits: refusal, summary: "the object to be created carries a resourceVersion",
			meaning: "It was exported from a cluster, or a client reuses an object that it has read. Remove metadata.resourceVersion.",
		}, {
			cues: []string{"already exists"}, near: `\b[a-z]+s(?:\.[a-z0-9.-]+)? "[^"]+" already exists|AlreadyExists`,
			kind: AlreadyExists, stages: concurrency, traits: refusal, summary: "{object} already exists",
			meaning: "The name is taken, which is found last, after admission has passed. Apply instead of creating.", next: []string{showObject},
			variants: []rule{{
				near: `object is being deleted: `, summary: "{object} is still being deleted",
				meaning: "A finalizer or a grace period holds the old object, and its name is taken until it goes.",
			}},
		}, {
			cues: []string{"exists and cannot be imported into the current release", "rendered manifests contain a resource that already exists"},
			kind: AlreadyExists, stages: stages{stage.Concurrency, stage.Client}, traits: refusal,
			summary: "an object in the chart exists already, and belongs to another release or none",
			meaning: "Helm refused it before writing. Delete the object, or adopt it with --take-ownership.", next: []string{"helm list -A"},
		},
	}
}
