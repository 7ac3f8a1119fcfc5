package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// No run has more requests than this in flight.
const maxOwnRequests = 16

func flowControlRow(in Input) Row {
	a := cmp.Or(in.Find(evidence.ProbeCachedRead), in.Find(evidence.ProbeVersion))
	if a == nil || a.FlowSchemaUID == "" {
		return unseen("no APF headers in responses")
	}
	contained := atContainedLevels(in.During.Of(evidence.Dispatched)).Names()
	switch level := in.FlowSchema(a.Probe).PriorityLevel; {
	case len(contained) > 0:
		return works(contained[0] + " holds a client back")
	case level == "exempt" && !in.Measured:
		return unseen("you are exempt from it")
	case level == "exempt":
		return works("no 429s seen; you are exempt")
	case level == "":
		return works("no waiting")
	default:
		return works("level " + level)
	}
}

// busiestAt is the FlowSchema with the most observations among a level's series.
func busiestAt(level series.Set) evidence.FlowSchema {
	return evidence.FlowSchema{Name: level.Operations()[0], PriorityLevel: level[0].Name}
}

// fullLevel begins a finding about a priority level, with who fills it where that can be read.
func fullLevel(in Input, schema evidence.FlowSchema, trouble string) Finding {
	level := schema.PriorityLevel
	f := Finding{Stage: stage.FlowControl, Culprit: cmp.Or(level, "priority level")}
	switch {
	case schema == evidence.FlowSchema{} && slices.ContainsFunc(in.Sent, func(p evidence.Probe) bool { return p.FlowSchemaUID != "" }):
		// Priority and fairness is on, but a request with no answer does not show its FlowSchema.
		f.Summary, f.Next = "your priority level is full: "+trouble, next(showTop)
	case schema == evidence.FlowSchema{}:
		f.Culprit, f.Summary = "max-requests-inflight", "the apiserver is at its limit of requests in flight: "+trouble
		f.Evidence = []string{
			"priority and fairness is off, so --max-requests-inflight and --max-mutating-requests-inflight apply to all but system:masters",
		}
		f.Next = next(command.New("kubectl get --raw /metrics | grep apiserver_current_inflight_requests"))
	case level == "":
		f.Summary = "your priority level is full: " + trouble
		f.Evidence = []string{"the FlowSchema has UID " + schema.UID + "; its name could not be read"}
		f.Next = next(command.New(
			"kubectl get flowschemas -o custom-columns=NAME:.metadata.name,LEVEL:.spec.priorityLevelConfiguration.name,UID:.metadata.uid"))
	default:
		f.Summary = fmt.Sprintf("priority level %s (FlowSchema %s) is full: %s", level, schema.Name, trouble)
		if seats := in.SinceStart.Of(evidence.Seats).Named(level); len(seats) > 0 {
			f.Evidence = []string{fmt.Sprintf("seats in use: %.0f of %.0f", in.SinceStart.Of(evidence.SeatsInUse).Named(level).Count(), seats.Count())}
		}
		f.Next = next(showTop, command.New("kubectl get prioritylevelconfiguration %s -o yaml", level))
		f = nameOccupants(in, f, level)
	}
	return f
}

// A client fills a level when it holds this share of the seats that are in use.
const fillingShare = 0.4

// nameOccupants says who holds a level's seats, and with what. A watch holds one too, while it starts.
func nameOccupants(in Input, f Finding, level string) Finding {
	holders := clientload.RankBySeats(sampled(in, func(a evidence.Activity) bool { return a.PriorityLevel == level }))
	if len(holders) == 0 {
		if dispatched := in.During.Of(evidence.Dispatched).Named(level); len(dispatched) > 0 {
			f.Evidence = append(f.Evidence, "most of its requests come through FlowSchema "+busiestAt(dispatched).Name)
		}
		return f
	}
	if holders[0].Requests[0].Verb == "" {
		// The sample has only users, which is too little to contain one.
		var users []string
		for _, c := range holders {
			users = append(users, c.Name()+" ("+text.Count(c.Running, "request")+")")
		}
		f.Evidence = append(f.Evidence, "it is filled by "+wording.Few(users))
		return f
	}
	f.Evidence = append(f.Evidence, "its seats are held by "+sharesOf(in, holders))
	if first := holders[0]; first.Share >= fillingShare {
		f.Summary += fmt.Sprintf("; it is filled by %s with %s", first.Narrowed().Name(), first.Requests[0])
		return aboutClient(in, f, first)
	}
	return f
}

func throttled(in Input) (findings []Finding) {
	refused := facts.Where(in.Sent, func(p evidence.Probe) bool {
		return p.Code == http.StatusTooManyRequests && p.FromAPIServer && probeset.FaultOf(p).Kind == classify.Throttled
	})
	alone, ours := facts.Where(refused, func(p evidence.Probe) bool { return p.Alone }), float64(len(refused))
	// A request that the queue held until it gave up needs no repeat.
	heldLong := slices.ContainsFunc(refused, func(p evidence.Probe) bool {
		return p.Alone && p.Elapsed >= in.SlowAfter || probeset.LongWait(p.Elapsed, in.SlowAfter)
	})
	if heldLong || tries.Enough(float64(len(alone)), float64(len(in.Sent))) {
		f := fullLevel(in, in.FlowSchema(slices.Concat(alone, refused)[0]), "your requests get 429")
		tally := fmt.Sprintf("%d of our %d requests got 429, %d of them sent one at a time", len(refused), len(in.Sent), len(alone))
		f.Status, f.Evidence = finding.Fail, append([]string{tally}, f.Evidence...)
		findings = one(f)
	}
	trouble := in.Say.Clients + " get 429"
	// In a Prometheus, the family may only have been dropped.
	if len(in.SinceStart.Of(evidence.Dispatched)) == 0 && in.Scope == facts.ThisRun {
		requests := in.During.Of(evidence.Requests).WithoutEvictions()
		f := fullLevel(in, evidence.FlowSchema{}, trouble)
		findings = append(findings, othersFailing(in, f, requests.Ending("429").Count()-ours, requests.Count(), "requests got 429")...)
	}
	rejected := atOrdinaryLevels(in.During.Of(evidence.Throttled))
	// A request that we gave up on while it was queued is counted as rejected.
	abandoned := float64(len(facts.Where(in.Sent, func(p evidence.Probe) bool { return p.Pending })))
	for _, level := range rejected.Names() {
		at := rejected.Named(level)
		total := at.Count() + in.During.Of(evidence.Dispatched).Named(level).Count()
		what := "requests at this level were rejected (" + at.Outcomes()[0] + ")"
		others := at.Count() - ours - min(abandoned, at.Ending("time-out", "cancelled").Count())
		findings = append(findings, othersFailing(in, fullLevel(in, busiestAt(at), trouble), others, total, what)...)
	}
	return findings
}

func queued(in Input) (findings []Finding) {
	report := func(s slowness, schema evidence.FlowSchema) {
		findings = append(findings, s.report(fullLevel(in, schema, "waiting for a seat takes "+s.phrase(in)))...)
	}
	if own := ownSlowness(in, in.Shares.Of(stage.FlowControl)); own.probe != nil {
		report(own, ownQueue(in, own.probe.Probe))
	}
	waits := atOrdinaryLevels(in.During.Of(evidence.QueueTime))
	for _, level := range waits.Names() {
		report(othersSlowness(in, waits.Named(level), "waits for a seat", anyProbe), busiestAt(waits.Named(level)))
	}
	// Those who still wait are in no histogram yet.
	queues := atOrdinaryLevels(in.SinceStart.Of(evidence.Queued))
	for _, level := range queues.Names() {
		waiting := queues.Named(level).Count()
		if waiting > maxOwnRequests || waiting >= tries.MinBad && in.FlowSchema(in.First).PriorityLevel != level {
			f := fullLevel(in, busiestAt(queues.Named(level)), text.Count(waiting, "request")+" were queued"+in.Say.AtStart)
			f.Status, f.Basis, f.Impact = finding.Warn, finding.FromMetrics, finding.SlowsOthers
			f.Next = append(f.Next, WatchLonger)
			findings = append(findings, f)
		}
	}
	return findings
}

// ownQueue is a probe's FlowSchema. Where the list of them could not be read, it is the one with the longest waits.
func ownQueue(in Input, p evidence.Probe) evidence.FlowSchema {
	schema, longest := in.FlowSchema(p), facts.Noticeable
	if schema.Name != "" {
		return schema
	}
	for _, s := range atOrdinaryLevels(in.During.Of(evidence.QueueTime)) {
		if mean := (series.Set{s}).Histogram().Mean(); mean > longest {
			longest = mean
			schema.Name, schema.PriorityLevel = s.Operation, s.Name
		}
	}
	return schema
}
