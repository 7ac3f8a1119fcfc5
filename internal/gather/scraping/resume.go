package scraping

import (
	"maps"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
)

// Resume is a scraper for a later run, which takes this one's last scrapes for its first.
// That run then needs one scrape, not two, and its interval has all the traffic since this run.
func (a *APIServer) Resume(s *session.Session) *APIServer {
	next := NewAPIServer(s)
	close(next.gathered)
	close(next.done)
	next.abandon = func() {}
	if a.Succeeded() {
		next.latest = a.latest
		next.first = a.latest[slices.Min(slices.Collect(maps.Keys(a.latest)))]
	}
	return next
}
