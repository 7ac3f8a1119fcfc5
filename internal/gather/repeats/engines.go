package repeats

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// onlyAddsEvents reports a probe that is not worth more tries: a policy engine may store an Event for each,
// and every webhook that it meets has one replica or is tested by another probe.
func onlyAddsEvents(s *session.Session, p sender.Probe) bool {
	recorded := func(p sender.Probe) bool {
		return slices.ContainsFunc(s.Matching(p), func(w evidence.WebhookRef) bool { return probeset.VendorOf(w.Name).Records })
	}
	if !recorded(p) {
		return false
	}
	spared := sets.New[evidence.WebhookRef]()
	for _, other := range s.Sent() {
		if other.Kind == evidence.ProbeCreate && other.OK() && !recorded(other) {
			spared.Insert(s.Matching(other)...)
		}
	}
	seen := s.Seen()
	for _, w := range seen.Webhooks {
		for _, backend := range seen.Backends {
			if backend.Serves(w) && backend.Ready == 1 {
				spared.Insert(w.WebhookRef)
			}
		}
	}
	return spared.HasAll(s.Matching(p)...)
}
