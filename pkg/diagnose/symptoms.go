package diagnose

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// symptomsOfStage lists, for a stage at fault, the checks of other stages that it also sets off.
var symptomsOfStage = map[stage.ID][]string{
	// Plugins look objects up in etcd, caches are fed from it, and slow requests hold their seats.
	stage.Etcd:       {"admission-slow", "watch-slow", "watchers-dropped", "queued", "server-not-ready", "request-failed", "request-pending", "connections-differ"},
	stage.Encryption: {"server-not-ready", "watchers-dropped", "request-failed"},
	stage.Authz:      {"queued"},
	stage.Mutating:   {"queued"},
	stage.Validating: {"queued"},
}

func explains(origin, f Finding) bool {
	switch {
	// An origin off the path explains nothing on it.
	case !convicts(origin) || origin.impact > slows && f.impact <= slows:
		return false
	case origin.ID == "webhooks-add-up" && f.ID == "webhook-slow":
		return f.Stage == origin.Stage && f.Status == Warn
	case origin.ID == "anonymous":
		// The server closes the connection after each anonymous request, which breaks the ones beside it.
		return f.Stage == stage.Network && f.Status == Fail
	default:
		return origin.Stage != f.Stage && slices.Contains(symptomsOfStage[origin.Stage], f.ID)
	}
}

func markSymptom(f *Finding, all []Finding) {
	if at := slices.IndexFunc(all, func(origin Finding) bool { return explains(origin, *f) }); at >= 0 {
		f.SymptomOf = all[at].ID
	}
}
