package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

const (
	// leastInBurst is how many kinds one client must be refused before they are one story.
	leastInBurst = 3
	// longestStartUp is about how long an apiserver takes to load RBAC, with a client's retries.
	longestStartUp = time.Minute
)

// startsWithTheAPIServer are the users that ask before a new apiserver has loaded its roles.
var startsWithTheAPIServer = []string{"system:kube-scheduler", "system:kube-controller-manager"}

// mergeBursts makes one entry of the 403s that a client gets for each kind as it fills its caches.
func (g *groups) mergeBursts() {
	byUser := map[string][]*row[groupKey, group]{}
	for _, r := range g.largest(maxRows) {
		fault := &r.value.fault
		if fault.Kind == classify.Forbidden && !r.value.fromAudit && slices.Contains([]string{"get", "list", "watch"}, fault.Verb) {
			byUser[fault.Culprit] = append(byUser[fault.Culprit], r)
		}
	}
	for user, rows := range byUser {
		var all period
		var resources []string
		for _, r := range rows {
			all.include(r.value.history.first)
			all.include(r.value.history.last)
			resources = append(resources, r.value.fault.Resource)
		}
		resources = text.Distinct(resources)
		brief := all.last.at.Sub(all.first.at) <= longestStartUp
		controlPlane := slices.Contains(startsWithTheAPIServer, user)
		if len(resources) < leastInBurst || !controlPlane && (!brief || all.first.written == "") {
			continue
		}
		for _, r := range rows[1:] {
			g.absorb(rows[0], r)
		}
		rows[0].value.objects = []string{}
		describeBurst(&rows[0].value.fault, resources, controlPlane && brief)
	}
}

func describeBurst(fault *classify.Fault, resources []string, atStartUp bool) {
	fault.Summary = fmt.Sprintf("%s may not read %s", fault.Culprit, text.List(resources, mostNamed))
	fault.Meaning = "It is refused each kind that it watches. If that stopped by itself, the apiserver or the bindings were not ready yet. " +
		"If it goes on, a binding is missing."
	if atStartUp {
		fault.Summary += ", in a burst as at start-up"
		fault.Meaning = "This is usual while a new apiserver loads its roles, and harmless once it stops. If it goes on, a binding is missing."
		fault.Routine = true
	}
}
