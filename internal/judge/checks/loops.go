package checks

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/fight"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const (
	// No controller needs to write one object this many times a second. Most limit themselves to 20 requests a second in all.
	hotLoopRate = 15
	// A slow server holds a loop to fewer. It is still one if a write is running for this much of the time.
	slowedLoopRate, slowedLoopRunning = 5, 0.25
)

// fieldFight reports a field of one of the user's objects that goes back and forth.
func fieldFight(in Input) (findings []Finding) {
	for _, h := range in.Histories {
		if fights := fight.Ongoing(h.Revisions, h.ReadAt); h.Named && len(fights) > 0 {
			findings = append(findings, fight.Finding(h, fights))
		}
	}
	return findings
}

// loop is an object that is written over and over.
type loop struct {
	resource string
	// object is "namespace/name" or "name".
	object string
	rate   float64
	// history is nil if only samples of the requests show the loop.
	history *evidence.ObjectHistory
}

// loops finds them in the replays. Samples show those of which there is none, such as writes that change nothing.
func loops(in Input, resource string) (found []loop) {
	for i, h := range in.Histories {
		if h.Resource != resource {
			continue
		}
		rate := fight.Rate(h, revision.ChangeRates(&in.Run)[resource])
		if rate >= hotLoopRate || rate > 0 && len(fight.Ongoing(h.Revisions, h.ReadAt)) > 0 {
			found = append(found, loop{resource, path.Join(h.Namespace, h.Name), rate, &in.Histories[i]})
		}
	}
	caught := sampledUpdates(in, resource)
	object, share := clientload.HotObject(caught)
	rate := share * in.During.Updates().About(resource).Count() / max(measuredFor(in), time.Millisecond).Seconds()
	hot := rate >= hotLoopRate || rate >= slowedLoopRate && share*clientload.Total(caught).Running >= slowedLoopRunning
	if hot && !slices.ContainsFunc(found, func(l loop) bool { return l.object == object }) {
		found = append(found, loop{resource, object, rate, historyOf(in, resource, object)})
	}
	return found
}

func historyOf(in Input, resource, object string) *evidence.ObjectHistory {
	for i, h := range in.Histories {
		if h.Resource == resource && path.Join(h.Namespace, h.Name) == object {
			return &in.Histories[i]
		}
	}
	return nil
}

func hotLoop(in Input) (findings []Finding) {
	updates := in.During.Updates()
	resources := updates.Resources()
	for _, h := range in.Histories {
		resources = append(resources, h.Resource)
	}
	slices.Sort(resources)
	for _, resource := range slices.Compact(resources) {
		found := slices.DeleteFunc(loops(in, resource), func(l loop) bool {
			// That is a field-fight.
			return l.history != nil && l.history.Named && len(fight.Ongoing(l.history.Revisions, l.history.ReadAt)) > 0
		})
		if len(found) == 0 || clientload.IsConflictStorm(updates.About(resource), clientload.StormConflicts) {
			continue
		}
		f := found[0].explain(in, fmt.Sprintf("%s %s is written about %.0f times a second", resource, found[0].object, found[0].rate))
		for _, other := range found[1:] {
			f.Evidence = append(f.Evidence, fmt.Sprintf("also %s, about %.0f times a second", other.object, other.rate))
		}
		findings = append(findings, f)
	}
	return findings
}

func conflictStorm(in Input) (findings []Finding) {
	updates := in.During.Updates()
	for _, resource := range updates.Ending("409").Resources() {
		of := updates.About(resource)
		if !clientload.IsConflictStorm(of, in.MinCount(clientload.ConflictsOfAStorm(measuredFor(in)))) {
			continue
		}
		object, _ := clientload.HotObject(sampledUpdates(in, resource))
		contested := loop{resource: resource, object: object, history: historyOf(in, resource, object)}
		if found := loops(in, resource); object == "" && len(found) > 0 {
			contested = found[0]
		}
		summary := fmt.Sprintf("%.0f of %.0f updates of %s ended in a 409 conflict%s", of.Ending("409").Count(), of.Count(), resource, in.Say.During)
		if contested.object != "" {
			summary += ", and " + contested.object + " is written most"
		}
		findings = append(findings, contested.explain(in, summary))
	}
	return findings
}

func sampledUpdates(in Input, resource string) []evidence.Activity {
	return sampled(in, func(a evidence.Activity) bool {
		return clientload.IsUpdate(a.Access) && clientload.Resource(a.Access) == resource
	})
}

// explain adds the field and its managers from the replay, and the users from the samples. The object may be unknown.
func (l loop) explain(in Input, summary string) Finding {
	f := Finding{Stage: stage.Concurrency, Status: finding.Warn, Basis: finding.FromMetrics, Impact: finding.Degrades, Culprit: l.resource, Summary: summary}
	updates := sampledUpdates(in, l.resource)
	if l.object == "" {
		f.Next = next(command.New("kubectl get %s -A --watch-only", l.resource), showTop)
	} else {
		namespace, name := path.Split(l.object)
		f.Next = next(fight.ShowTimeline(l.resource, strings.TrimSuffix(namespace, "/"), name))
		updates = facts.Where(updates, func(a evidence.Activity) bool { return a.Object == l.object })
	}
	if l.history != nil {
		what, advice := fight.Churn(*l.history)
		f.Summary, f.Evidence = f.Summary+": "+what, advice
	} else {
		f.Evidence = []string{whyNoField(in, l.resource)}
	}
	if len(updates) == 0 {
		if l.history == nil {
			f.Evidence = append(f.Evidence, whyNoClient(in))
		}
		return f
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

func whyNoField(in Input, resource string) string {
	refused := func(p evidence.Probe) bool {
		return p.Kind == evidence.ProbeReplay && clientload.Resource(p.Access) == resource && probeset.Forbidden(p)
	}
	if slices.ContainsFunc(in.Probes, refused) {
		return "naming the field needs list and watch " + resource
	}
	return "two controllers undo each other, or one reacts to its own writes or retries from a stale cache"
}
