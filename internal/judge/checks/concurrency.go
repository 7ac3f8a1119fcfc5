package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func concurrencyRow(in Input) Row {
	conflicted := func(kind evidence.ProbeKind) bool {
		a := in.Find(kind)
		return a != nil && a.Code == http.StatusConflict
	}
	stale, contested := conflicted(evidence.ProbeStale), conflicted(evidence.ProbeConflict)
	switch list := in.Find(evidence.ProbeList); {
	case stale && contested:
		return works("refuses both kinds of conflict")
	case stale:
		return works("refuses a stale update")
	case contested:
		return works("refuses a contested field")
	case in.Find(evidence.ProbeStale) != nil || in.Denied(evidence.Access{Verb: "patch", Resource: "configmaps"}):
		return missing(in, evidence.ProbeStale, "patch", "configmaps")
	case list != nil && list.OK():
		return unseen("no ConfigMap here to try it on")
	default:
		return missing(in, evidence.ProbeList, "list")
	}
}

func conflictStorm(in Input) (findings []Finding) {
	updates := in.During.Updates()
	for _, resource := range updates.Ending("409").Resources() {
		if of := updates.About(resource); clientload.IsConflictStorm(of, in.MinCount(clientload.StormConflicts)) {
			findings = append(findings, nameWriters(in, resource, Finding{
				Summary: fmt.Sprintf("%.0f of %.0f updates of %s ended in a 409 conflict%s",
					of.Ending("409").Count(), of.Count(), resource, in.Say.During),
				Evidence: []string{"two controllers are fighting over an object, or one retries from a stale cache"},
			}))
		}
	}
	return findings
}

// No controller needs to write one object this many times a second. Most limit themselves to 20 requests a second in all.
const hotLoopRate = 15

// A slow server holds a loop to fewer. It is still one if a write is running for this much of the time.
const slowedLoopRate, slowedLoopRunning = 5, 0.25

// hotLoop reports one object that is written over and over. The metrics give the rate, and the samples the object.
func hotLoop(in Input) (findings []Finding) {
	updates := in.During.Updates()
	for _, resource := range updates.Resources() {
		caught := sampledUpdates(in, resource)
		object, share := clientload.HotObject(caught)
		rate := share * updates.About(resource).Count() / max(measuredFor(in), time.Millisecond).Seconds()
		loops := rate >= hotLoopRate || rate >= slowedLoopRate && share*clientload.Total(caught).Running >= slowedLoopRunning
		if loops && !clientload.IsConflictStorm(updates.About(resource), clientload.StormConflicts) {
			findings = append(findings, nameWriters(in, resource, Finding{
				Summary:  fmt.Sprintf("%s %s is written about %.0f times a second", resource, object, rate),
				Evidence: []string{"a controller reacts to its own writes, or two undo each other's; every watcher gets each change"},
			}))
		}
	}
	return findings
}

func sampledUpdates(in Input, resource string) []evidence.Activity {
	return sampled(in, func(a evidence.Activity) bool {
		return clientload.IsUpdate(a.Access) && clientload.Resource(a.Access) == resource
	})
}

// nameWriters completes a warning about the updates of a resource.
func nameWriters(in Input, resource string, f Finding) Finding {
	f.Stage, f.Status, f.Basis, f.Impact = stage.Concurrency, finding.Warn, finding.FromMetrics, finding.Degrades
	f.Culprit, f.Next = cmp.Or(resource, "unknown"), next(command.New("kubectl get %s -A --watch-only", resource))
	updates := sampledUpdates(in, resource)
	if len(updates) == 0 {
		f.Evidence, f.Next = append(f.Evidence, whyNoClient(in)), append(f.Next, showTop)
		return f
	}
	if object, _ := clientload.HotObject(updates); object != "" {
		namespace, name := path.Split(object)
		f.Evidence = append(f.Evidence, "most of the updates that were sampled are of "+object)
		f.Next = next(command.Kubectl(strings.TrimSuffix(namespace, "/"), "get %s %s -o yaml --show-managed-fields", resource, name))
		updates = facts.Where(updates, func(a evidence.Activity) bool { return a.Object == object })
	}
	writers := clientload.Rank(updates)
	var names []string
	for _, writer := range writers {
		names = append(names, writer.Narrowed().Name())
	}
	f.Summary += "; written by " + wording.Few(names)
	f.Evidence = append(f.Evidence, "the writers are "+sharesOf(in, writers))
	return aboutClient(in, f, writers[0])
}
