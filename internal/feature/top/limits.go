package top

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// visibility is what a run could read. Each probe is the last of its kind, or nil while none has ended.
type visibility struct {
	*evidence.Load
	dump, scrape, identity *evidence.Probe
}

func newVisibility(run *evidence.Run) visibility {
	s := visibility{Load: run.Load}
	for i, p := range run.Probes {
		switch p.Access.URL {
		case clientload.DumpPath:
			s.dump = &run.Probes[i]
		case "/metrics":
			s.scrape = &run.Probes[i]
		case "/metrics/slis":
			s.identity = &run.Probes[i]
		}
	}
	return s
}

func forbidden(p *evidence.Probe) bool { return p != nil && p.Code == http.StatusForbidden }
func absent(p *evidence.Probe) bool    { return p != nil && p.Code == http.StatusNotFound }

func (s visibility) unavailable() bool {
	refused := func(p *evidence.Probe) bool { return forbidden(p) || absent(p) }
	return refused(s.dump) && refused(s.scrape)
}

const longestMessage = 160

// obstacle completes a sentence whose subject is what the probe was for.
func obstacle(p *evidence.Probe) string {
	switch {
	case p == nil || p.OK():
		return "has had no answer yet"
	case forbidden(p):
		return "needs " + p.Access.String()
	case p.Code == http.StatusTooManyRequests:
		return "got 429: your own priority level is full, and only system:masters is exempt"
	case p.Pending:
		return "got no answer in " + text.Duration(p.Elapsed)
	case p.Code >= http.StatusMultipleChoices:
		return fmt.Sprintf("got %d from %s", p.Code, p.Access.Target())
	default:
		return "failed: " + text.Shorten(p.Message, longestMessage)
	}
}

func (s visibility) dumpObstacle() string {
	if absent(s.dump) {
		return "needs " + clientload.DumpPath + ", which is not served: profiling or priority and fairness is off, or a gateway keeps it back"
	}
	return obstacle(s.dump)
}

// With fewer running requests in the samples than this, a share may be off by more than 20 points.
const fewSamples = 25

func (s visibility) limits() (limits []string) {
	if s.Samples > 0 && s.dump != nil && !s.dump.OK() && !s.dump.Pending {
		limits = append(limits, "the last sample "+s.dumpObstacle())
	}
	working := clientload.Total(clientload.Working(s.Activities))
	if sampled := working.Running * float64(s.Samples) / float64(max(s.APIServers, 1)); sampled > 0 && sampled < fewSamples {
		limits = append(limits, "the shares are rough: the samples had only "+text.Count(sampled, "running request"))
	}
	if len(s.Intervals) == 0 && s.scrape != nil && !s.scrape.OK() && s.Samples > 0 {
		limits = append(limits, "reading exact rates and deprecated APIs "+obstacle(s.scrape))
	}
	if s.Samples == 0 && len(s.Intervals) == 0 && s.scrape != nil && !s.scrape.OK() && !s.unavailable() {
		limits = append(limits, "reading the metrics "+obstacle(s.scrape))
	}
	if s.identity != nil && !s.identity.OK() && s.Samples+len(s.Intervals) > 0 {
		limits = append(limits, "there may be more apiservers: telling them apart "+obstacle(s.identity))
	}
	if s.Unreadable > 0 {
		limits = append(limits, text.Count(s.Unreadable, "line")+" of flow control's table could not be read")
	}
	return append(limits, s.startingWatches())
}

// This many watches starting at any moment are a reconnect storm, and not the usual renewals.
const manyStartingWatches = 10

func (s visibility) startingWatches() string {
	watches := slices.DeleteFunc(slices.Clone(s.Activities), func(a evidence.Activity) bool { return a.Access.Verb != "watch" })
	total := clientload.Total(watches)
	if total.Running+total.Queued < manyStartingWatches {
		return ""
	}
	return fmt.Sprintf("watches are not ranked, since they mostly wait; %.0f were starting at a time, most of them by %s",
		total.Running+total.Queued, clientload.Rank(watches)[0].Name())
}

func (s visibility) next() (commands []command.Command) {
	switch {
	case forbidden(s.dump):
		return append(commands, command.New("kubectl reqpath whoami-can get %s", clientload.DumpPath))
	case s.Samples == 0 && s.dump != nil && !absent(s.dump):
		return append(commands, diagnoseNext)
	default:
		return nil
	}
}
