package top

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Commands are given for this many clients. They are long, and a large cluster has hundreds.
const followedUp = 10

func rankedClients(run *evidence.Run) []Client {
	ranked, published := clientload.Rank(clientload.Working(run.Load.Activities)), []Client{}
	for i, c := range ranked {
		client := publishClient(c, run.Load)
		if i < followedUp {
			client.followUp(c, run)
		}
		published = append(published, client)
	}
	return published
}

func publishClient(c clientload.Client, load *evidence.Load) Client {
	client := Client{
		User: c.User, Usage: publishUsage(c.Usage, load), PriorityLevels: c.Levels(),
		Members: []Client{}, Workloads: []Workload{}, Notes: []string{}, Next: []string{}, Mitigations: []diagnose.Mitigation{},
	}
	for _, r := range c.Requests {
		object, _ := clientload.HotObject(r.Activities)
		client.Requests = append(client.Requests, Request{Target(r.Access), publishUsage(r.Usage, load), object})
	}
	for _, member := range c.Members {
		client.Members = append(client.Members, publishClient(member, load))
	}
	return client
}

func publishUsage(u clientload.Usage, load *evidence.Load) Usage {
	span := load.Elapsed.Seconds()
	return Usage{
		Share: round(u.Share), Seconds: round(u.Running * span), QueuedSeconds: round(u.Queued * span),
		Running: round(u.Running), Seats: round(u.Seats),
	}
}

// followUp says where a client runs, and how to contain it.
func (client *Client) followUp(c clientload.Client, run *evidence.Run) {
	namespace, _, _ := clientload.ServiceAccount(c.User)
	for _, w := range c.Workloads(run.Load) {
		client.Workloads = append(client.Workloads, Workload{w.Kind, namespace, w.Name, w.Pods})
	}
	lookup := slices.IndexFunc(run.Probes, func(p evidence.Probe) bool { return p.Subject == clientload.PodLookup(c.User) })
	switch {
	case lookup < 0 || len(client.Workloads) > 0:
	case run.Probes[lookup].OK():
		client.Notes = append(client.Notes, "no Pod runs as this ServiceAccount, so its token is used from elsewhere")
	default:
		client.Notes = append(client.Notes, "finding its workloads in "+namespace+" "+obstacle(&run.Probes[lookup]))
	}
	client.Next = command.Lines(run.Target.Flags, c.Find()...)
	flags := command.WithContext(run.Target.Flags, run.Target.Context)
	for _, containment := range clientload.Containments(c, run.Load) {
		client.Mitigations = append(client.Mitigations, publishMitigation(containment, flags))
	}
	if c.Exempt() {
		client.Notes = append(client.Notes, clientload.ExemptNote)
	}
}
