package diagnose

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const (
	etcdCulprit = "etcd"
	etcdStatus  = "etcdctl endpoint status --cluster -w table"
	etcdLog     = "kubectl -n kube-system logs -l component=etcd --tail=200"
)

func isEtcdCheck(name string) bool { return strings.HasPrefix(name, "etcd") }

func refusedForSpace(in series) int {
	return in.of(evidence.EtcdCalls).doing("Txn", "Put").ending("ResourceExhausted").count()
}

func etcdNoSpace(v *view) []Finding {
	f := Finding{
		Stage: stage.Etcd, Culprit: etcdCulprit, Summary: "etcd is out of space, and refuses writes", impact: blocks,
		Evidence: []string{v.databaseSize(), "dry runs and /readyz still pass; compact, defragment, and then disarm the alarm"},
		Next:     []string{"etcdctl alarm list", etcdStatus},
	}
	if broken := v.failures(classify.EtcdNoSpace); len(broken) > 0 {
		found := failed(f.Stage, f.Culprit, f.Summary, broken, f.Next...)
		found.Evidence = append(found.Evidence, f.Evidence...)
		return one(found)
	}
	// An oversized object gets the same code, but leaves other writes alone.
	refused, writes := refusedForSpace(v.during), v.during.of(evidence.EtcdCalls).doing("Txn", "Put").count()
	if refused*2 < writes {
		return nil
	}
	return othersFailing(f, refused, writes, "writes to etcd were refused as ResourceExhausted")
}

func etcdUnavailable(v *view) []Finding {
	f := Finding{Stage: stage.Etcd, Status: Fail, Culprit: etcdCulprit, Summary: "etcd does not answer", Basis: FromProbe, impact: blocks, Next: []string{etcdStatus, etcdLog}}
	read := v.find(evidence.ProbeUncachedRead, "")
	stalled := read != nil && (read.Pending || read.Code == http.StatusGatewayTimeout && read.FromAPIServer) && v.waitedOut(read, 2*v.slowAfter) && v.longest(stage.Etcd).took >= read.took/2
	check, notReady := v.failingCheck(isEtcdCheck)
	if broken := v.failures(classify.EtcdUnavailable); len(broken) > 0 {
		f.Summary, f.Evidence = "etcd fails requests", failed(f.Stage, "", "", broken).Evidence
	} else if stalled {
		f.Evidence = []string{outcome(read.Probe), v.longest(stage.Etcd).reasoning}
	} else if !notReady || readEtcd(read) {
		// A failed check beside a read that works is slowness, which has its own finding.
		errors := v.during.of(evidence.EtcdErrors).doing(etcdWriteOperations...)
		f.Summary = "writes to etcd fail"
		return othersFailing(f, errors.count()-refusedForSpace(v.during), v.etcdWrites().count(), "writes to etcd failed")
	}
	if notReady {
		f.Evidence = append(f.Evidence, readyEvidence(check))
	}
	var waiting []string
	for _, a := range v.probes {
		if a.Pending || a.Code == http.StatusGatewayTimeout {
			if a.claimed = true; a != read && (a.testsPath() || a.Kind == evidence.ProbeScrape) {
				waiting = append(waiting, probeName(a.Probe))
			}
		}
	}
	if len(waiting) > 0 {
		f.Evidence = append(f.Evidence, "also waiting: "+text.List(distinct(waiting), 5))
	}
	return one(f)
}

// readsWaitForCommits reports reads that are slow only at times while commits are slow: a read waits for the commits before it.
func (v *view) readsWaitForCommits() bool {
	someQuick := v.slowTail(v.etcdReads()).count*10 < v.etcdReads().count()*9
	return someQuick && slices.ContainsFunc(etcdCommitSlow(v), convicts)
}

func etcdSlow(v *view) []Finding {
	if v.readsWaitForCommits() {
		return nil
	}
	own := v.longestOf(func(s share) bool { return s.stage == stage.Etcd && s.probe.Kind != evidence.ProbeWrite })
	s := worse(v.ownSlowness(own), v.othersSlowness(v.etcdReads().histogram(), "reads of one key", anyProbe))
	s.impact = min(s.impact, slows)
	return s.finding(Finding{
		Stage: stage.Etcd, Culprit: etcdCulprit, Summary: "reading etcd takes " + s.phrase(),
		Evidence: []string{v.databaseSize()}, Next: []string{etcdStatus, etcdLog},
	})
}

func etcdCommitSlow(v *view) []Finding {
	own := v.longestOf(func(s share) bool { return s.stage == stage.Etcd && s.probe.Kind == evidence.ProbeWrite })
	s := worse(v.ownSlowness(own), v.othersSlowness(v.etcdWrites().histogram(), "writes to etcd", func(p evidence.Probe) bool { return p.Kind == evidence.ProbeWrite }))
	s.impact = min(s.impact, slows)
	return s.finding(Finding{
		Stage: stage.Etcd, Culprit: etcdCulprit, Summary: "committing to etcd takes " + s.phrase(),
		Evidence: []string{"a commit waits for the disks of most members, and for the network between them", v.databaseSize()},
		Next:     []string{etcdLog + " | grep -i 'slow\\|took too long'", etcdStatus},
	})
}

// The quota cannot be read from here. These are etcd's default, and the most that it recommends.
var usualQuotas = []int64{2 << 30, 8 << 30}

func etcdLarge(v *view) []Finding {
	size := v.largestDatabase()
	for _, quota := range usualQuotas {
		if size >= quota*8/10 && (size <= quota+quota/20 || quota == usualQuotas[1]) {
			return one(Finding{
				Stage: stage.Etcd, Status: Warn, Culprit: etcdCulprit, Basis: FromMetrics, impact: advises,
				Summary:  fmt.Sprintf("the database is %s, near or past the usual quota of %s", text.Bytes(size), text.Bytes(quota)),
				Evidence: []string{v.databaseSize(), "at its quota, which cannot be read from here, etcd refuses all writes"}, Next: []string{etcdStatus},
			})
		}
	}
	return nil
}
