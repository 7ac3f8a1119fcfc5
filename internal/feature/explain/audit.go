package explain

import (
	"cmp"
	"hash/maphash"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// How many entries each list of an Audit keeps.
const (
	mostEntries = 100
	mostSlowest = 10
	mostClients = 20
)

// auditLog sums up audit events.
type auditLog struct {
	groups *groups
	window *window

	events, requests, watches, failed, notFound int

	period     period
	seen       seenRequests
	faults     faultCache
	slow       slowRequests
	failures   tally[failureKey, []stage.ID]
	failedOpen tally[failedOpenKey, struct{}]
	clients    tally[clientKey, Client]
	deprecated tally[DeprecatedCall, struct{}]
	// annotatedTimeOnly is set once an event had no duration but that of its annotations.
	annotatedTimeOnly bool
	// undated are the events whose time could not be read.
	undated lineCount
}

type failureKey struct {
	kind           classify.Kind
	stage          stage.ID
	code           int
	user, resource string
}

type failedOpenKey struct {
	stage   stage.ID
	webhook string
}

type clientKey struct{ user, agent string }

func (a *auditLog) add(e *event, line int) {
	when, elapsed := e.timing()
	if !a.window.holds(when) {
		return
	}
	a.events++
	if when.at.IsZero() {
		a.undated.add(line)
	}
	if !e.final() || a.seen.repeats(e) {
		return
	}
	a.addDeprecated(e)
	if e.Verb == "watch" {
		a.watches++
		return
	}
	a.requests++
	a.period.include(when)
	a.annotatedTimeOnly = a.annotatedTimeOnly || e.annotatedTimeOnly

	load := a.clients.add(clientKey{e.user(), e.agent()})
	client := &load.value
	if e.Verb == "list" {
		client.Lists++
	}
	if a.addFailure(e, when, line) {
		client.Failed++
	}
	a.addFailedOpen(e, when, line)
	if e.longRunning() {
		return
	}
	load.weight += elapsed
	if elapsed > slowAfter {
		// A client that waits in a queue takes none of the server's time, and is seldom the one that fills it.
		load.weight -= min(e.latency("apf-queue-wait"), elapsed)
		for _, wait := range a.slow.add(e, when, elapsed) {
			a.groups.note(wait.fault, when, line).waited += wait.took
		}
	}
}

func (a *auditLog) addDeprecated(e *event) {
	if e.Annotations["k8s.io/deprecated"] != "true" {
		return
	}
	a.deprecated.add(DeprecatedCall{
		APIVersion: classify.PrintableName(path.Join(e.ObjectRef.APIGroup, e.ObjectRef.APIVersion)), Resource: classify.PrintableName(e.ObjectRef.Resource),
		RemovedRelease: classify.PrintableName(e.Annotations["k8s.io/removed-release"]), User: e.user(), Agent: e.agent(),
	})
}

// deprecatedCalls has first those that an upgrade will break, since most calls go to APIs that are never removed.
func (a *auditLog) deprecatedCalls() []DeprecatedCall {
	removed, kept := []DeprecatedCall{}, []DeprecatedCall{}
	for _, row := range a.deprecated.largest(maxRows) {
		call := row.key
		call.User, call.Agent, call.Count = classify.PrintableName(call.User), classify.PrintableName(call.Agent), row.count
		if call.RemovedRelease != "" {
			removed = append(removed, call)
		} else {
			kept = append(kept, call)
		}
	}
	calls := append(removed, kept...)
	return calls[:min(len(calls), mostEntries)]
}

func (a *auditLog) addFailure(e *event, when timestamp, line int) bool {
	if e.Status.Code < http.StatusBadRequest && e.Stage != "Panic" {
		return false
	}
	fault, failed := a.faults.of(e)
	if !failed {
		a.notFound++
		return false
	}
	a.failed++
	a.groups.note(fault, when, line).fromAudit = true
	a.failures.add(failureKey{fault.Kind, fault.Stage, e.Status.Code, e.user(), e.resource()}).value = fault.Candidates
	return true
}

func (a *auditLog) addFailedOpen(e *event, when timestamp, line int) {
	var skipped []failedOpenKey
	for annotation, webhook := range e.Annotations {
		phase, found := strings.CutPrefix(annotation, "failed-open.")
		if !found {
			continue
		}
		key := failedOpenKey{stage.Validating, classify.PrintableName(webhook)}
		if strings.HasPrefix(phase, "mutation.") {
			key.stage = stage.Mutating
		}
		skipped = append(skipped, key)
	}
	slices.SortFunc(skipped, func(a, b failedOpenKey) int {
		return cmp.Or(cmp.Compare(a.stage, b.stage), cmp.Compare(a.webhook, b.webhook))
	})
	// A mutating webhook may be called twice in one request.
	for _, key := range slices.Compact(skipped) {
		a.failedOpen.add(key)
		fault, _ := a.faults.message("Failed calling webhook, failing open " + key.webhook + ":")
		if fault.Kind != "" {
			fault.Stage, fault.Candidates, fault.Next = key.stage, nil, diagnoseWindow
			a.groups.note(fault, when, line)
		}
	}
}

func (a *auditLog) trimmed() bool {
	return a.failures.trimmed || a.failedOpen.trimmed || a.clients.trimmed || a.deprecated.trimmed
}

func (a *auditLog) summary() *Audit {
	audit := &Audit{
		Events: a.events, Requests: a.requests, SkippedWatches: a.watches, Failed: a.failed, NotFound: a.notFound,
		First: a.period.first.written, Last: a.period.last.written,
		Slow: a.slow.count, SlowSeconds: a.slow.total.Seconds(), Time: a.slow.timeSpent(),
		Slowest: append([]SlowRequest{}, a.slow.slowest...), Failures: []Failure{}, FailedOpen: []FailedOpen{}, Clients: []Client{},
		Deprecated: a.deprecatedCalls(),
	}
	for _, row := range a.failures.largest(mostEntries) {
		audit.Failures = append(audit.Failures, Failure{
			Stage: row.key.stage, Candidates: append([]stage.ID{}, row.value...), Code: row.key.code,
			User: classify.PrintableName(row.key.user), Resource: classify.PrintableName(row.key.resource), Count: row.count,
		})
	}
	for _, row := range a.failedOpen.largest(mostEntries) {
		audit.FailedOpen = append(audit.FailedOpen, FailedOpen{row.key.stage, row.key.webhook, row.count})
	}
	for _, row := range a.clients.largest(mostClients) {
		client := row.value
		client.User, client.Agent, client.Requests = classify.PrintableName(row.key.user), classify.PrintableName(row.key.agent), row.count
		client.Seconds = row.weight.Seconds()
		audit.Clients = append(audit.Clients, client)
	}
	return audit
}

func (a *auditLog) notes() []string {
	var notes []string
	if a.requests == 0 && a.watches == 0 {
		notes = append(notes, "no event records the end of a request: the audit policy must not omit the stage ResponseComplete")
	}
	if a.slow.unannotated > 0 {
		notes = append(notes, "no latency annotations, and so no stage, for "+text.Count(a.slow.unannotated, "slow request")+
			": early patch releases of Kubernetes 1.34 and 1.35 leave them out by mistake")
	}
	if a.undated.count > 0 {
		notes = append(notes, "no time in the form 2031-01-31T03:00:00Z, and so perhaps no duration: "+a.undated.String())
	}
	if a.annotatedTimeOnly {
		notes = append(notes, "Cloud Logging keeps the duration of slow requests only, so a client's time leaves out its quick ones")
	}
	return notes
}

// seenRequests remembers about the last million requests, since backends retry and exports overlap.
type seenRequests struct {
	seed   maphash.Seed
	hashes [][4]uint64
}

func (r *seenRequests) repeats(e *event) bool {
	if e.AuditID == "" {
		return false
	}
	if r.hashes == nil {
		const buckets = 1 << 18 // of four hashes each: 8 MiB
		r.seed, r.hashes = maphash.MakeSeed(), make([][4]uint64, buckets)
	}
	// A client may choose its Audit-ID, and use it again.
	hash := maphash.Comparable(r.seed, [2]string{e.AuditID, e.Received})
	slots := &r.hashes[hash%uint64(len(r.hashes))]
	if slices.Contains(slots[:], hash) {
		return true
	}
	copy(slots[1:], slots[:])
	slots[0] = hash
	return false
}
