package checks

import (
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func failedScrapes(o *facts.Outage) string {
	if o.Failed == 0 {
		return ""
	}
	instances := text.Distinct(o.Instances())
	scrapes := text.Count(o.Failed, "scrape") + " of " + wording.Few(instances)
	if len(instances) > 1 {
		scrapes = fmt.Sprintf("up to %s of each of %d apiservers", text.Count(o.Failed, "scrape"), len(instances))
	}
	switch o.Hung {
	case 0:
		return scrapes + " failed"
	case o.Failed:
		return scrapes + " timed out"
	default:
		return fmt.Sprintf("%s failed, and %d of them timed out", scrapes, o.Hung)
	}
}

// Calls that arrive all through an outage wait half of it on average, so a quarter is a safe lower bound.
// It is capped, because clients give up after a few seconds.
const (
	outageWaitDivisor = 4
	clientsPatience   = 5 * time.Second
)

// stalledCalls are the calls to etcd that waited through a good part of an outage, and the number of all.
func stalledCalls(in Input) (series.Tail, float64) {
	calls, _ := in.During.OfStage(stage.Etcd)
	wait := max(min(in.Outage.End.Sub(in.Outage.Start)/outageWaitDivisor, clientsPatience), in.SlowAfter)
	return calls.Histogram().Over(wait), calls.Count()
}

// etcdHung relies on /metrics asking etcd for its size. An apiserver that freezes itself has only a few calls under way.
func etcdHung(in Input) []Finding {
	stalled, calls := stalledCalls(in)
	if in.Outage.Hung == 0 || !tries.Enough(stalled.Count, calls) {
		return nil
	}
	f := aboutEtcd("etcd does not answer", failedScrapes(in.Outage)+"; /metrics hangs when etcd does",
		fmt.Sprintf("the next scrapes counted %s to etcd that had waited %s or more on average",
			text.Count(stalled.Count, "call"), text.Duration(stalled.Low)))
	f.Status, f.Basis, f.Causes = finding.Fail, finding.FromMetrics, comesWithOutage
	return one(f)
}

// comesWithOutage is what a stopped or starting apiserver sets off: anything but the fault of a webhook, a KMS or an audit backend.
func comesWithOutage(other Finding) bool {
	outside := []stage.ID{stage.Mutating, stage.Validating, stage.Encryption, stage.Audit}
	return other.Status == finding.Warn || other.Unplaced() || !slices.Contains(outside, other.Stage)
}

var showAPIServers = command.New("kubectl -n kube-system get pods -l component=kube-apiserver")

// apiServerSilent leaves out scrapes that were refused by a process that then answered again: that is Prometheus's own trouble.
func apiServerSilent(in Input) []Finding {
	o := in.Outage
	if o.Hung < tries.MinBad && (!o.Lasts || o.Failed < tries.MinBad) || len(etcdHung(in)) > 0 {
		return nil
	}
	// A restart that ended the silence says more, and counts the same scrapes.
	if o.Restarted && !o.Lasts {
		return nil
	}
	f := Finding{
		Status: finding.Warn, Impact: finding.Degrades, Summary: "apiserver " + wording.Few(o.Instances()) + " does not answer Prometheus",
		Evidence: []string{failedScrapes(o)}, Next: next(command.New(command.Diagnose), showAPIServers), Causes: comesWithOutage,
	}
	stalled, calls := stalledCalls(in)
	if carriedOn := calls > 0 && stalled.Count == 0 && !o.Lasts; o.Total && !carriedOn {
		f.Status, f.Impact, f.Summary = finding.Fail, finding.Blocks, "no apiserver answers Prometheus"
	}
	if o.Hung < tries.MinBad {
		f.Evidence = append(f.Evidence, "they failed at once: the apiserver is down, or it refuses Prometheus, whose Targets page has the error")
		return one(f.Among([]stage.ID{stage.Network, stage.TLS, stage.Authn}))
	}
	f.Evidence = append(f.Evidence, "/metrics hangs when etcd does; a frozen or overloaded apiserver, or lost packets, look the same")
	return one(f.Among([]stage.ID{stage.Etcd, stage.Network}))
}

// A planned restart is over within this time.
const ordinaryRestart = time.Minute

func apiServerRestarted(in Input) []Finding {
	o := in.Outage
	if !o.Restarted {
		return nil
	}
	f := Finding{
		Stage: stage.Network, Status: finding.Warn, Basis: finding.FromMetrics, Impact: finding.Degrades,
		Next: next(showAPIServers, command.New("kubectl -n kube-system logs -l component=kube-apiserver --previous --tail=100")),
	}
	var restarted []string
	for _, b := range facts.Where(o.Breaks, func(b evidence.Break) bool { return !b.Restart.IsZero() }) {
		restarted = append(restarted, b.Instance)
		f.Evidence = append(f.Evidence, "a new process on "+b.Instance+" started at about "+text.Moment(b.Restart))
	}
	f.Culprit, f.Evidence = wording.Few(restarted), append(f.Evidence, failedScrapes(o))
	f.Summary = "apiserver " + f.Culprit + " restarted"
	// At each start, APIServices are checked anew, and what is fed from etcd waits for its caches to fill.
	f.Causes = func(other Finding) bool {
		return other.Status == finding.Warn || other.Unplaced() || other.Stage == stage.Aggregation ||
			slices.Contains(other.Follows, stage.Etcd)
	}
	// The break also holds the wait for the scrapes before and after it.
	if down := o.End.Sub(o.Start) / time.Duration(o.Failed+1) * time.Duration(o.Failed-1); o.Total && down >= ordinaryRestart {
		f.Status, f.Impact = finding.Fail, finding.Blocks
		f.Summary += ", and none answered for " + text.Span(down) + " or more"
	}
	return one(f)
}

// etcd's own advice is that 99% of fsyncs take under 10ms. This is the bucket bound at which it is far beyond that.
const slowFsync = 128 * time.Millisecond

// InsideEtcd says what etcd's members counted of their disks and their leader, given each member's series.
func InsideEtcd(members []evidence.Interval) (lines []string) {
	var elections float64
	for _, member := range members {
		in := series.Set(member.Series)
		elections = max(elections, in.Of(families.EtcdLeaderChanges).Count())
		fsyncs := in.Of(families.EtcdFsyncTime).Histogram()
		// One fsync that stalls holds up every commit behind it.
		if slow := fsyncs.Over(slowFsync); tries.Enough(slow.Count, fsyncs.Count) || slow.Low >= evidence.DefaultSlowAfter {
			lines = append(lines, fmt.Sprintf("it is the disk: %.0f of %s on etcd member %s took %s or more on average",
				slow.Count, text.Count(fsyncs.Count, "WAL fsync"), member.Instance, text.Duration(slow.Low)))
		}
	}
	if elections > 0 {
		lines = append(lines, "etcd changed its leader "+text.Count(elections, "time")+", and takes no write while it has none")
	}
	switch {
	case len(lines) > 0:
		return lines
	case len(series.Sum(members).Of(families.EtcdFsyncTime)) == 0:
		return []string{"etcd's own metrics would tell a slow disk from a change of leader, but Prometheus has none for this time"}
	default:
		return []string{"etcd's own metrics show no slow disk and no change of leader: look at its CPU and memory, and the network to it"}
	}
}
