package repeats

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// recordedInVain reports a probe that an engine may store Events for, when more tries could find no bad replica that others cannot.
func recordedInVain(s *session.Session, p sender.Probe) bool {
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
