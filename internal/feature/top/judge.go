package top

import (
	"fmt"
	"math"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var diagnoseNext = command.New(command.Diagnose)

// Judge makes the document for a run of rounds.SampleLoad.
func Judge(run *evidence.Run) *Load {
	load := &Load{
		APIVersion: evidence.APIVersion, Kind: "Load", Context: run.Target.Context, Server: run.Target.Server, Version: run.Version,
		Started: run.Started, Clients: []Client{}, Resources: []Resource{}, Deprecated: []Deprecated{}, Limits: []string{}, Next: []string{},
	}
	seen := run.Load
	if seen == nil {
		load.Summary, load.Unavailable = "cannot tell who loads the apiserver: "+diagnose.Judge(run).Summary, true
		load.Next = command.Lines(run.Target.Flags, diagnoseNext)
		return load
	}
	load.Seconds, load.Samples, load.APIServers = round(seen.Elapsed.Seconds()), seen.Samples, seen.APIServers
	load.Clients = rankedClients(run)
	load.MeasuredAPIServers, load.MeasuredSeconds = len(seen.Intervals), round(longest(seen.Intervals).Seconds())
	load.Resources, load.Deprecated = resources(seen.Intervals), deprecated(seen)

	s := newVisibility(run)
	load.Summary, load.Limits, load.Unavailable = load.headline(s), text.Distinct(append(s.limits(), run.Credential.Plugin.Problem())), s.unavailable()
	load.Next = command.Lines(run.Target.Flags, s.next()...)
	return load
}

// busyRunning is the least mean number of running requests that is worth calling load.
const busyRunning = 0.2

// Busy reports whether the client has a request running for much of the time.
func (c Client) Busy() bool { return c.Running >= busyRunning }

// Name is the user, with the number of nodes that it stands for.
func (c Client) Name() string { return clientload.Name(c.User, len(c.Members)) }

func (t Target) String() string { return evidence.Access(t).String() }

func (l *Load) headline(s visibility) string {
	switch {
	case len(l.Clients) > 0:
		return l.Clients[0].headline(l.running())
	case l.Samples > 0 && len(l.Resources) > 0:
		return "no request was running in any sample; " + l.Resources[0].headline()
	case l.Samples > 0:
		return "no request was running in any sample"
	case len(l.Resources) > 0:
		return l.Resources[0].headline() + "; naming the client " + s.dumpObstacle()
	case l.MeasuredAPIServers > 0:
		return "the metrics count no requests; naming clients " + s.dumpObstacle()
	case forbidden(s.dump) && forbidden(s.scrape):
		return "cannot tell who loads the apiserver: that needs get " + clientload.DumpPath + ", and rates need get /metrics"
	default:
		return "cannot tell who loads the apiserver: sampling " + s.dumpObstacle()
	}
}

func (l *Load) running() (total float64) {
	for _, c := range l.Clients {
		total += c.Running
	}
	return total
}

func (c Client) headline(allRunning float64) string {
	if c.Running == 0 {
		return fmt.Sprintf("requests only wait: %s has the most queued, mostly to %s", c.Name(), c.Requests[0])
	}
	line := fmt.Sprintf("%s takes %s of the server's time, mostly to %s", c.Name(), clientload.Percent(c.Share), c.Requests[0])
	if allRunning < busyRunning {
		return "the load is light; " + line
	}
	return line
}

func (r Resource) headline() string {
	return fmt.Sprintf("%s takes the most time, at %s requests a second", r.Target, text.Rate(r.RequestsPerSecond))
}

func longest(intervals []evidence.Interval) (elapsed time.Duration) {
	for _, interval := range intervals {
		elapsed = max(elapsed, interval.Elapsed)
	}
	return elapsed
}

// round drops digits that no measurement supports.
func round(x float64) float64 { return math.Round(x*1e4) / 1e4 }

func publishMitigation(c clientload.Containment, flags []string) diagnose.Mitigation {
	return diagnose.Mitigation{Command: c.Command.For(flags), Risk: c.Risk, Undo: c.Undo.For(flags)}
}
