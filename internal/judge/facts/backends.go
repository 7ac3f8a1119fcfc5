package facts

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Backend is nil for a webhook whose Service was not read.
func (f *Facts) Backend(w evidence.Webhook) *evidence.Backend {
	for i, backend := range f.Backends {
		if backend.Serves(w) {
			return &f.Backends[i]
		}
	}
	return nil
}

// IsDown reports a webhook whose Service is known to have no ready endpoint.
func (f *Facts) IsDown(w evidence.Webhook) bool {
	backend := f.Backend(w)
	return backend != nil && backend.Ready == 0
}

// Abandoned reports a webhook whose Service is gone, or has nothing behind it that could come back.
func (f *Facts) Abandoned(w evidence.Webhook) bool {
	backend := f.Backend(w)
	if backend == nil {
		return false
	}
	return backend.Missing || backend.Down != nil && backend.Down.ReplicaSets != nil && backend.Down.ReplicaSets.Count == 0
}

// RefusesOwnPods reports a webhook whose server cannot start, because its own Pods have to pass it.
func (f *Facts) RefusesOwnPods(w evidence.Webhook) bool {
	backend := f.Backend(w)
	if backend == nil || backend.Down == nil || backend.Down.ReplicaSets == nil {
		return false
	}
	return slices.ContainsFunc(f.SharingBackend(w), func(other evidence.Webhook) bool {
		return strings.Contains(backend.Down.ReplicaSets.Refusal, `failed calling webhook "`+other.Name+`"`)
	})
}

// SharingBackend lists the webhooks at w's Service, or w alone if it has none.
func (f *Facts) SharingBackend(w evidence.Webhook) []evidence.Webhook {
	if w.Service == nil {
		return []evidence.Webhook{w}
	}
	return Where(f.Webhooks, func(other evidence.Webhook) bool { return SameService(w, other) })
}

// SameService reports whether two webhooks call one Service.
func SameService(a, b evidence.Webhook) bool {
	return a.Service != nil && b.Service != nil && a.Service.Namespace == b.Service.Namespace && a.Service.Name == b.Service.Name
}
