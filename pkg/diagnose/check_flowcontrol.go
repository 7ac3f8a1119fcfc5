package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// No run has more requests than this in flight.
const maxOwnRequests = 16

func (v *view) flowSchema(p evidence.Probe) evidence.FlowSchema {
	for _, schema := range v.FlowSchemas {
		if schema.UID == p.FlowSchemaUID {
			return schema
		}
	}
	return evidence.FlowSchema{UID: p.FlowSchemaUID}
}

// fullLevel begins a finding about a priority level, with who fills it where that can be read.
func (v *view) fullLevel(schema evidence.FlowSchema, trouble string) Finding {
	f := Finding{Stage: stage.FlowControl, Culprit: cmp.Or(schema.PriorityLevel, "priority level")}
	if schema == (evidence.FlowSchema{}) {
		f.Culprit, f.Summary = "max-requests-inflight", "the apiserver is at its limit of requests in flight: "+trouble
		f.Evidence = []string{"priority and fairness is off, so --max-requests-inflight and --max-mutating-requests-inflight apply to all but system:masters"}
		f.Next = []string{"kubectl get --raw /metrics | grep apiserver_current_inflight_requests"}
		return f
	}
	if schema.PriorityLevel == "" {
		f.Summary = "your priority level is full: " + trouble
		f.Evidence = []string{"the FlowSchema has UID " + schema.UID + "; its name could not be read"}
		f.Next = []string{"kubectl get flowschemas -o custom-columns=NAME:.metadata.name,LEVEL:.spec.priorityLevelConfiguration.name,UID:.metadata.uid"}
		return f
	}
	level := schema.PriorityLevel
	f.Summary = fmt.Sprintf("priority level %s (FlowSchema %s) is full: %s", level, schema.Name, trouble)
	if seats := v.history.of(evidence.Seats).named(level); len(seats) > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("seats in use: %d of %d", v.history.of(evidence.SeatsInUse).named(level).count(), seats.count()))
	}
	var users []string
	for _, occupant := range v.Occupants {
		// Our own probes are in the queue as well.
		if occupant.PriorityLevel == level && (v.User == nil || occupant.User != v.User.Name || occupant.Requests > maxOwnRequests) {
			users = append(users, fmt.Sprintf("%s (%s)", occupant.User, text.Count(occupant.Requests, "request")))
		}
	}
	if len(users) > 0 {
		f.Evidence = append(f.Evidence, "it is filled by "+text.List(users, 3))
	} else if busiest := v.during.of(evidence.Dispatched).named(level).operations(); len(busiest) > 0 {
		f.Evidence = append(f.Evidence, "most of its requests come through FlowSchema "+busiest[0])
	}
	f.Next = []string{
		"kubectl get --raw '/debug/api_priority_and_fairness/dump_requests?includeRequestDetails=1'",
		text.Kubectl("get", "prioritylevelconfiguration", level, "-o", "yaml"),
	}
	return f
}

func throttled(v *view) (findings []Finding) {
	v.failures(classify.Throttled)
	var refused []evidence.Probe
	ours := 0
	for _, p := range v.Probes {
		if p.Code == http.StatusTooManyRequests && p.FromAPIServer && faultOf(p).Kind == classify.Throttled {
			if ours++; p.Alone {
				refused = append(refused, p)
			}
		}
	}
	// A request that the queue held until it gave up needs no repeat.
	if enough(len(refused), len(v.Probes)) || len(refused) > 0 && refused[0].Elapsed >= v.slowAfter {
		f := v.fullLevel(v.flowSchema(refused[0]), "your requests get 429")
		f.Status, f.Basis, f.impact = Fail, FromProbe, blocks
		f.Evidence = append([]string{fmt.Sprintf("%d of our %d requests got 429, %d of them sent one at a time", ours, len(v.Probes), len(refused))}, f.Evidence...)
		findings = append(findings, f)
	}
	if len(v.history.of(evidence.Dispatched)) == 0 {
		// An eviction's 429, which is a POST, comes from a disruption budget.
		requests := v.during.of(evidence.Requests).where(func(s evidence.Series) bool { return s.Resource != "pods" || s.Operation != "POST" })
		findings = append(findings, othersFailing(v.fullLevel(evidence.FlowSchema{}, "other clients get 429"), requests.ending("429").count()-ours, requests.count(), "requests got 429")...)
	}
	rejected := v.during.of(evidence.Throttled)
	for _, level := range rejected.names() {
		at := rejected.named(level)
		f := v.fullLevel(evidence.FlowSchema{Name: at.operations()[0], PriorityLevel: level}, "other clients get 429")
		admitted := v.during.of(evidence.Dispatched).named(level).count()
		findings = append(findings, othersFailing(f, at.count()-ours, at.count()+admitted, "requests at this level were rejected ("+at.outcomes()[0]+")")...)
	}
	return findings
}

func queued(v *view) (findings []Finding) {
	waits := v.during.of(evidence.QueueTime)
	if own := v.ownSlowness(v.longest(stage.FlowControl)); own.probe != nil {
		schema := v.flowSchema(own.probe.Probe)
		if schema.Name == "" {
			schema = v.longestQueue(schema)
		}
		findings = own.finding(v.fullLevel(schema, "waiting for a seat takes "+own.phrase()))
	}
	for _, level := range waits.names() {
		s := v.othersSlowness(waits.named(level).histogram(), "waits for a seat", anyProbe)
		schema := evidence.FlowSchema{Name: waits.named(level).operations()[0], PriorityLevel: level}
		findings = append(findings, s.finding(v.fullLevel(schema, "waiting for a seat takes "+s.phrase()))...)
	}
	// Those who still wait are in no histogram yet.
	for _, level := range v.history.of(evidence.Queued).names() {
		if waiting := v.history.of(evidence.Queued).named(level); waiting.count() > maxOwnRequests || waiting.count() >= minBad && v.flowSchema(v.first).PriorityLevel != level {
			f := v.fullLevel(evidence.FlowSchema{Name: waiting.operations()[0], PriorityLevel: level}, text.Count(waiting.count(), "request")+" were queued when the run began")
			f.Status, f.Basis, f.impact, f.Next = Warn, FromMetrics, slowsOthers, append(f.Next, watchLonger)
			findings = append(findings, f)
		}
	}
	return findings
}

// longestQueue guesses our FlowSchema from the metrics, where the list of them could not be read.
func (v *view) longestQueue(unnamed evidence.FlowSchema) evidence.FlowSchema {
	longest := time.Duration(0)
	for _, s := range v.during.of(evidence.QueueTime) {
		if mean := (series{s}).histogram().mean(); mean > max(longest, noticeable) {
			longest, unnamed.Name, unnamed.PriorityLevel = mean, s.Operation, s.Name
		}
	}
	return unnamed
}
