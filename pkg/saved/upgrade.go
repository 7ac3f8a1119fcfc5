package saved

import (
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// storedRun is a run as any release wrote it. Its fields hide those of evidence.Run that have changed shape,
// so that old shapes are known only in this file.
type storedRun struct {
	evidence.Run
	Probes  []storedProbe  `json:"probes"`
	Metrics *storedMetrics `json:"metrics"`
	Request *storedRequest `json:"request"`
	// Occupants is format 1's single sample of the requests in flight.
	Occupants []occupant `json:"occupants"`
}

type storedProbe struct {
	evidence.Probe
	// Needs is the probe's Access in words, which is all that format 1 has.
	Needs string `json:"needs"`
}

// storedMetrics has the intervals of formats 1 and 2, which set the first apiserver apart from the others.
type storedMetrics struct {
	evidence.Metrics
	FirstProbing *evidence.Interval  `json:"probing"`
	OtherProbing []evidence.Interval `json:"otherProbing"`
	FirstWindow  *evidence.Interval  `json:"window"`
	OtherWindows []evidence.Interval `json:"otherWindows"`
}

// storedRequest has format 2's dry run of a Deployment's ReplicaSet.
type storedRequest struct {
	evidence.Request
	ReplicaSet *evidence.ControllerWrite `json:"replicaSet"`
}

type occupant struct {
	PriorityLevel string `json:"priorityLevel"`
	User          string `json:"user"`
	Requests      int    `json:"requests"`
}

// upgrade gives the run today's shape.
func (s *storedRun) upgrade(version int) *evidence.Run {
	run := s.Run
	run.Probes = slices.Grow(run.Probes, len(s.Probes))
	for _, p := range s.Probes {
		if p.Access.Verb == "" {
			p.Access = parseAccess(p.Needs)
		}
		run.Probes = append(run.Probes, p.Probe)
	}
	if m := s.Metrics; m != nil {
		run.Metrics = &m.Metrics
		if m.FirstProbing != nil {
			run.Metrics.Probing = slices.Insert(m.OtherProbing, 0, *m.FirstProbing)
		}
		if m.FirstWindow != nil {
			run.Metrics.Window = slices.Insert(m.OtherWindows, 0, *m.FirstWindow)
		}
	}
	if r := s.Request; r != nil {
		run.Request = &r.Request
		if r.ReplicaSet != nil {
			r.ReplicaSet.For = workload.Deployment.Ref(r.Name)
			run.ControllerWrites = append(run.ControllerWrites, *r.ReplicaSet)
		}
	}
	if version <= 2 {
		upgradeDryRunChecks(&run)
	}
	if version == 1 {
		upgradeFormat1(&run)
		run.Load = loadOf(s.Occupants, run.User)
	}
	return &run
}

// upgradeDryRunChecks reads format 2's checks: a review with an invalid dryRun, and failing that, reads with an invalid timeout.
func upgradeDryRunChecks(run *evidence.Run) {
	var gaveUp, confirmed time.Time
	for _, p := range run.Probes {
		isReview := p.Kind == evidence.ProbeDryRunCheck && p.Access.Resource == "selfsubjectaccessreviews"
		isRead := p.Kind == "query-check"
		refused := strings.Contains(p.Message, "CreateOptions") || strings.Contains(p.Message, "invalid timeout")
		switch {
		case isReview && p.OK():
			run.DryRuns.Lost = "a review with a dryRun that is not valid was accepted, though the apiserver refuses those"
		case (isReview || isRead) && refused && (confirmed.IsZero() || probeset.End(p).Before(confirmed)):
			confirmed = probeset.End(p)
		}
		if isRead {
			gaveUp = probeset.End(p)
		}
	}
	if !gaveUp.IsZero() && (confirmed.IsZero() || confirmed.After(gaveUp)) {
		run.DryRuns.Unconfirmed = "the apiserver refuses a dryRun or a timeout that is not valid, and no such refusal came"
	}
}

// upgradeFormat1 fills the typed fields that format 1 only worded.
func upgradeFormat1(run *evidence.Run) {
	for i, p := range run.Permissions {
		if strings.HasPrefix(p.Needs, "access review") {
			run.Permissions[i].Optional = true
		} else if p.Access.Verb == "" {
			run.Permissions[i].Access = parseAccess(p.Needs)
		}
	}
	for i, canary := range run.Canaries {
		if needs, lacking := strings.CutPrefix(canary.Skipped, "needs "); lacking {
			run.Canaries[i].Lacks = parseAccess(needs)
		}
	}
	if run.Manifest != nil && !slices.ContainsFunc(run.Probes, func(p evidence.Probe) bool { return probeset.Has(p.Kind, probeset.OfManifest) }) {
		run.Probes = append(run.Probes, objectProbes(run.Manifest.Objects)...)
	}
}

// Format 1 counted our own probes among the occupants. It had at most this many in flight.
const format1OwnRequests = 16

// loadOf is nil if no other client was seen.
func loadOf(occupants []occupant, us *evidence.User) *evidence.Load {
	var activities []evidence.Activity
	for _, o := range occupants {
		if us != nil && o.User == us.Name && o.Requests <= format1OwnRequests {
			continue
		}
		inFlight := float64(o.Requests)
		activities = append(activities, evidence.Activity{
			User: o.User, PriorityLevel: o.PriorityLevel, Running: inFlight, Seats: inFlight, Caught: o.Requests,
		})
	}
	if len(activities) == 0 {
		return nil
	}
	return &evidence.Load{Samples: 1, APIServers: 1, Activities: activities}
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
