package checks

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

var (
	etcdStatus = command.New(command.ShowEtcdStatus)
	etcdLog    = command.New("kubectl -n kube-system logs -l component=etcd --tail=200")
)

func etcdRow(in Input) Row {
	size := ""
	if bytes := in.EtcdSize(); bytes > 0 {
		size = text.Bytes(bytes) + "; "
	}
	commits := in.During.Commits().Histogram()
	slow := commits.Over(in.SlowAfter).Count
	read := in.Find(evidence.ProbeUncachedRead).ReadEtcd() || in.During.Reads().Count() > 0
	switch {
	case slow > 1 && slow >= commits.Count/2:
		return unseen(fmt.Sprintf("%.0f of %.0f commits were slow; a longer --window can tell", slow, commits.Count))
	case in.Stored("configmaps") != nil || in.Stored("secrets") != nil || commits.Count >= tries.MinBad:
		return works(size + "reads and writes")
	case read && !in.Settings.Write:
		return partial("reads ok; writes need --write")
	case read:
		return partial("reads ok; writes not tested")
	default:
		return missing(in, evidence.ProbeUncachedRead, "get")
	}
}

func aboutEtcd(summary string, lines ...string) Finding {
	return Finding{Stage: stage.Etcd, Culprit: "etcd", Summary: summary, Evidence: lines, Next: next(etcdStatus, etcdLog)}
}

func etcdNoSpace(in Input) []Finding {
	f := aboutEtcd("etcd is out of space, and refuses writes",
		advice.WhatFillsEtcd(in.Facts), advice.HowToMakeRoom(in.Facts), "dry runs and /readyz still pass")
	f.Impact, f.Next = finding.Blocks, next(command.New(command.ShowEtcdAlarms), etcdStatus)
	own := ifFailed(f, in.Failures(classify.EtcdNoSpace))
	// An oversized object gets the same code, but leaves most other writes alone.
	refused, writes := in.During.RefusedForSpace(), in.During.EtcdWriteCalls().Count()
	if refused < writes/2 {
		return own
	}
	return either(own, othersFailing(in, f, refused, writes, "writes to etcd were refused as ResourceExhausted"))
}

func etcdUnavailable(in Input) []Finding {
	if in.Scope == facts.PastOutage {
		return etcdHung(in)
	}
	unanswered := func(a *facts.Attempts) bool {
		return a.Pending || a.Code == http.StatusGatewayTimeout && a.FromAPIServer
	}
	read, share := in.Find(evidence.ProbeUncachedRead), in.Shares.Of(stage.Etcd)
	stalled := read != nil && unanswered(read) && in.WaitedOut(read, in.HangsAfter()) && attribution.Mostly(share.Took, read.Took)
	check, notReady := in.FailingCheck(facts.IsEtcdCheck)
	f := aboutEtcd("etcd does not answer")
	if stalled {
		f.Summary += read.HowOften()
	}
	switch broken := in.Failures(classify.EtcdUnavailable); {
	case len(broken) > 0:
		f = failed(aboutEtcd("etcd fails requests"), broken)
	case stalled:
		f.Evidence = []string{wording.Outcome(read.Probe), share.Reasoning}
	case !notReady || read.ReadEtcd():
		// A failed check beside a read that works is slowness, which has its own finding.
		f.Summary, f.Impact = "writes to etcd fail", finding.Blocks
		return othersFailing(in, f, failedCommits(in), in.During.Commits().Count(), "writes to etcd failed")
	}
	f.Status, f.Impact = finding.Fail, finding.Blocks
	f.Evidence = append(f.Evidence, readyEvidence(check))
	var waiting []string
	for _, a := range facts.Where(in.Probed, unanswered) {
		f.Explains = append(f.Explains, probeset.PurposeOf(a.Probe))
		if a != read && (a.Has(probeset.TestsPath) || a.Kind == evidence.ProbeScrape) {
			waiting = append(waiting, a.Name())
		}
	}
	if len(waiting) > 0 {
		f.Evidence = append(f.Evidence, "also waiting: "+wording.Few(waiting))
	}
	return one(f)
}

// failedCommits counts the writes that etcd failed. The apiserver also counts an error when the caller had already given up,
// as after a slow webhook, and those are left out.
func failedCommits(in Input) float64 {
	errors := in.During.Of(evidence.EtcdErrors).Doing("create", "update", "delete").Count() - in.During.RefusedForSpace()
	calls := in.During.EtcdWriteCalls()
	refused := calls.Count() - calls.Ending("OK", "Canceled", "DeadlineExceeded", "ResourceExhausted").Count()
	shown := refused + in.During.Commits().Histogram().Over(in.SlowAfter).Count
	if len(calls) == 0 {
		// Without etcd's own answers, errors count only as far as they outnumber the long waits before etcd.
		waits := slices.Concat(in.During.Of(evidence.AdmissionTime), in.During.Of(evidence.WebhookTime), in.During.Of(evidence.FilterTime))
		shown = max(shown, errors-slowCalls(in, waits))
	}
	return min(errors, shown)
}

func slowCalls(in Input, timers series.Set) (n float64) {
	for _, timer := range timers {
		n += in.SlowTail(series.Set{timer}).Count
	}
	return n
}

// oneAPIServersReads is the slowness of an apiserver whose reads of etcd are mostly slow, while another's are not.
func oneAPIServersReads(in Input) (s slowness, which string) {
	servers := in.ByAPIServer()
	var slow []string
	for _, instance := range slices.Sorted(maps.Keys(servers)) {
		reads := servers[instance].Reads().Histogram()
		if t := reads.From(in.WarnAfter); t.Count >= 2 && t.Count > reads.Count/2 {
			slow = append(slow, "the one "+wording.StartedAt(instance))
			s = slowness{status: in.Grade(t.Low), took: t.Low, basis: finding.FromMetrics, impact: finding.Slows}
		}
	}
	if len(slow) == 0 || len(slow) == len(servers) {
		return slowness{}, ""
	}
	s.evidence = []string{"it is " + strings.Join(slow, " and ") + "; its way to etcd, or the member that it talks to, is slow"}
	return s, fmt.Sprintf("%d of %d apiservers", len(slow), len(servers))
}

// etcdSlowness judges reads, or commits. Every client needs etcd, so its slowness is always on the path.
func etcdSlowness(in Input, commits bool, others slowness) slowness {
	own := in.Shares.Longest(func(s attribution.Share) bool {
		return s.Stage == stage.Etcd && s.Placed() && s.Commit == commits
	})
	s := ownSlowness(in, own).or(others)
	s.impact = min(s.impact, finding.Slows)
	return s
}

func commitSlowness(in Input) slowness {
	ours := func(p evidence.Probe) bool { return p.Kind == evidence.ProbeWrite }
	return etcdSlowness(in, true, othersSlowness(in, in.During.Commits(), "writes to etcd", ours))
}

// A read waits for the commits before it. Reads are slow in their own right only if nearly all of them are.
const nearlyAllReads = 0.9

func etcdSlow(in Input) []Finding {
	if in.SlowTail(in.During.Reads()).Count < nearlyAllReads*in.During.Reads().Count() && finding.Worse(commitSlowness(in).status, finding.Warn) {
		return nil
	}
	if s, which := oneAPIServersReads(in); s.matters() {
		return s.report(aboutEtcd("reading etcd takes " + text.Duration(s.took) + " for " + which))
	}
	s := etcdSlowness(in, false, othersSlowness(in, in.During.Reads(), "reads of one key", anyProbe))
	return s.report(aboutEtcd("reading etcd takes "+s.phrase(in), advice.WhatFillsEtcd(in.Facts)))
}

func etcdCommitSlow(in Input) []Finding {
	s := commitSlowness(in)
	// When every call to etcd is slow alike, nothing points at the disks.
	alike := func(reads Finding) bool {
		return !finding.Worse(s.status, reads.Status) && s.took <= reads.Took+series.Slack(reads.Took)
	}
	if slices.ContainsFunc(etcdSlow(in), alike) {
		return nil
	}
	f := aboutEtcd("committing to etcd takes "+s.phrase(in),
		"a commit waits for the disks of most members, and for the network between them", advice.WhatFillsEtcd(in.Facts))
	f.Next = next(etcdLog.Then(`| grep -i 'slow\|took too long'`), etcdStatus)
	return s.report(f)
}

// The quota cannot be read from here. These are etcd's default, and the most that it recommends.
const defaultQuota, largestQuota = 2 << 30, 8 << 30

// A database is near its quota from the first share of it. Past the second, the quota must have been raised.
const nearQuota, pastQuota = 0.8, 1.05

func etcdLarge(in Input) []Finding {
	size, quota := float64(in.EtcdSize()), float64(defaultQuota)
	whose := "the usual"
	if in.Platform.EtcdQuota > 0 {
		quota, whose = float64(in.Platform.EtcdQuota), in.Platform.Name+"'s"
	} else if size > pastQuota*quota {
		quota = largestQuota
	}
	if size < nearQuota*quota {
		return nil
	}
	f := aboutEtcd("the database is "+text.Bytes(in.EtcdSize())+", near or past "+whose+" quota of "+text.Bytes(int64(quota)),
		advice.WhatFillsEtcd(in.Facts), "at its quota, which cannot be read from here, etcd refuses all writes")
	f.Status, f.Basis, f.Next = finding.Warn, finding.FromMetrics, next(etcdStatus)
	return one(f)
}

func canaryLeft(in Input) (findings []Finding) {
	for _, canary := range facts.Where(in.Canaries, func(c evidence.Canary) bool { return c.Left != "" }) {
		name := canary.Resource + "/" + canary.Name
		f := Finding{
			Stage: stage.Etcd, Status: finding.Warn, Culprit: name, Evidence: []string{wording.Quote(canary.Left)},
			Summary: "our canary " + name + " may be left in namespace " + in.Target.Namespace,
			Next:    next(command.Kubectl(in.Target.Namespace, "delete %s --ignore-not-found", name)),
		}
		for _, remove := range in.All(evidence.ProbeCleanup) {
			if stages := in.StagesOfFault(remove.Fault); remove.Access.Resource == canary.Resource && len(stages) > 0 {
				f.Stage = stages[0]
			}
		}
		findings = append(findings, f)
	}
	return findings
}
