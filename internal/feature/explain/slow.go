package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const (
	// slowAfter is where the apiserver starts to write latency annotations.
	slowAfter = 500 * time.Millisecond
	// A stage is blamed for a slow request when it took this long, and at least a fifth of it.
	blameAfter = 200 * time.Millisecond
	blameShare = 0.2

	// Slow is the id of an explanation for time lost at a stage.
	Slow classify.Kind = "slow"
)

// A part is where a request can spend time.
type part struct {
	stage stage.ID
	// name is set where there is no stage.
	name string
	// annotations are the suffixes under apiserver.latency.k8s.io/ that add up to it.
	annotations      []string
	subject, meaning string
}

const (
	mutatingPart = iota
	writingPart
	encodingPart
	unattributedPart
	commitPart
)

var parts = [...]part{
	mutatingPart: {
		stage: stage.Mutating, annotations: []string{"mutating-webhook"}, subject: "mutating webhooks",
		meaning: "They are called one after another, so their times add up.",
	},
	writingPart: {
		stage: stage.Network, annotations: []string{"response-write"}, subject: "sending the response",
		meaning: "The response is large, or the client or its link is slow to take it.",
	},
	encodingPart: {
		name: "encoding", annotations: []string{"serialize-response-object", "transform-response-object", "decode-response-object"},
	},
	unattributedPart: {name: "unattributed"},
	// The etcd annotation misses every commit: the tracker is lost when a transaction is given its conditions.
	commitPart: {name: "likely-commit"},
	{
		stage: stage.Authn, annotations: []string{"authentication"}, subject: "authentication",
		meaning: "A token webhook or OIDC issuer is slow. Tokens are cached, so only some requests pay.",
	},
	{
		stage: stage.FlowControl, annotations: []string{"apf-queue-wait"}, subject: "waiting in a queue",
		meaning: "The priority level has no free seats: a client floods it, or a slow later stage keeps them taken.",
	},
	{
		stage: stage.Authz, annotations: []string{"authorization", "impersonation"}, subject: "authorization",
		meaning: "RBAC answers from memory, so this is an authorization webhook.",
	},
	{
		stage: stage.Validating, annotations: []string{"validating-webhook"}, subject: "validating webhooks",
		meaning: "They are called at once, so this is the slowest of them. The audit log does not name it.",
	},
	{
		stage: stage.Etcd, annotations: []string{"etcd"}, subject: "etcd",
		meaning: "This is time in reads, which wait for its leader and its disk, and grow with the size of a list.",
	},
}

func (p part) label() string { return cmp.Or(p.name, string(p.stage)) }

// timeByPart divides a request's time among the parts.
func timeByPart(e *event, elapsed time.Duration) (took [len(parts)]time.Duration) {
	for i, p := range parts {
		for _, annotation := range p.annotations {
			took[i] += e.latency(annotation)
		}
	}
	// The serializer writes as it goes, so its time includes that of writing.
	took[encodingPart] -= min(took[writingPart], e.latency("serialize-response-object"))
	for _, d := range took {
		elapsed -= d
	}
	if e.mayCommit() && e.latency("total") > 0 {
		took[commitPart] = max(elapsed, 0)
	} else {
		took[unattributedPart] = max(elapsed, 0)
	}
	return took
}

type slowRequests struct {
	count, unannotated int
	total              time.Duration
	byPart             [len(parts)]struct {
		sum, longest time.Duration
		requests     int
	}
	slowest []SlowRequest
}

// A wait is time that one request lost at a stage.
type wait struct {
	fault classify.Fault
	took  time.Duration
}

// add counts a slow request, and returns the stages to blame for it.
func (s *slowRequests) add(e *event, when timestamp, elapsed time.Duration) []wait {
	took := timeByPart(e, elapsed)
	s.count++
	s.total += elapsed
	var waits []wait
	switch rest := took[unattributedPart]; {
	case rest == elapsed && e.latency("total") == 0:
		s.unannotated++
		waits = append(waits, wait{unannotatedFault(e), rest})
	case rest > slowAfter && rest > elapsed/2:
		waits = append(waits, wait{unattributedFault(e), rest})
	case toBlame(took[commitPart], elapsed):
		waits = append(waits, wait{commitFault(e), took[commitPart]})
	}
	for i, d := range took {
		if d == 0 {
			continue
		}
		sums := &s.byPart[i]
		sums.sum += d
		sums.longest = max(sums.longest, d)
		sums.requests++
		if parts[i].stage != "" && toBlame(d, elapsed) {
			waits = append(waits, wait{slowFault(i, e), d})
		}
	}
	s.rank(e, when, elapsed, took[:])
	return waits
}

func toBlame(took, elapsed time.Duration) bool {
	return took >= blameAfter && took.Seconds() >= blameShare*elapsed.Seconds()
}

// rank keeps the request if it is among the slowest so far.
func (s *slowRequests) rank(e *event, when timestamp, elapsed time.Duration, took []time.Duration) {
	place := len(s.slowest)
	for place > 0 && s.slowest[place-1].Seconds < elapsed.Seconds() {
		place--
	}
	if place == mostSlowest {
		return
	}
	longest := slices.Index(took, slices.Max(took))
	s.slowest = slices.Insert(s.slowest, place, SlowRequest{
		AuditID: classify.PrintableName(e.AuditID), Time: when.written, Seconds: elapsed.Seconds(), Code: e.Status.Code,
		User: classify.PrintableName(e.user()), Verb: classify.PrintableName(e.Verb), Resource: classify.PrintableName(e.resource()),
		Namespace: classify.PrintableName(e.ObjectRef.Namespace), Name: classify.PrintableName(e.ObjectRef.Name),
		Stage: parts[longest].stage, Part: parts[longest].label(), PartSeconds: took[longest].Seconds(),
	})
	s.slowest = s.slowest[:min(len(s.slowest), mostSlowest)]
}

func (s *slowRequests) timeSpent() []TimeSpent {
	spent := []TimeSpent{}
	for i, sums := range s.byPart {
		if sums.requests > 0 {
			spent = append(spent, TimeSpent{parts[i].stage, parts[i].label(), sums.sum.Seconds(), sums.longest.Seconds(), sums.requests})
		}
	}
	slices.SortStableFunc(spent, func(a, b TimeSpent) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return spent
}
