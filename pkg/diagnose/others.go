package diagnose

import (
	"fmt"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Other clients' traffic convicts a stage only with this many bad observations, making up this share.
const (
	minBad      = 3
	minBadShare = 0.05
)

func enough(bad, total int) bool { return bad >= minBad && float64(bad) >= minBadShare*float64(total) }

// slowness is a stage's delay, as our probes or other clients met it.
type slowness struct {
	status   Status
	took     time.Duration
	basis    Basis
	impact   impact
	evidence []string
	// probe is nil when only other clients met it.
	probe *attempts
}

// othersSlowness judges a histogram without the observations that may be ours:
// a probe that was slow only once was repeated, and acquitted.
func (v *view) othersSlowness(h histogram, what string, ours func(evidence.Probe) bool) slowness {
	for _, threshold := range []time.Duration{v.slowAfter, v.warnAfter} {
		t := h.over(threshold)
		bad := t.count
		for _, p := range v.Probes {
			if ours(p) && v.net(p) >= max(t.floor, threshold/2) {
				bad--
			}
		}
		if enough(bad, int(h.count)) {
			return slowness{status: v.grade(t.low), took: t.low, basis: FromMetrics, impact: slowsOthers, evidence: []string{
				fmt.Sprintf("%d of %d %s during the run were slow, at %s or more on average", t.count, int(h.count), what, text.Duration(t.low)),
			}}
		}
	}
	return slowness{status: OK}
}

func anyProbe(evidence.Probe) bool { return true }

// slowness of a share, as our probe met it.
func (v *view) ownSlowness(s share) slowness {
	if s.probe == nil {
		return slowness{status: OK}
	}
	found := slowness{status: v.grade(s.took), took: s.took, basis: s.basis, impact: slowsOthers, probe: s.probe}
	if s.probe.onPath() {
		found.impact = slows
	}
	// What the whole request is sure to have taken settles a share that the subtraction left just short.
	if found.status == Warn && s.took >= v.slowAfter*19/20 && s.probe.took >= v.slowAfter {
		found.status = Slow
	}
	// Admission's hangs have a check of their own, which names the suspects.
	if s.probe.Pending && len(s.calls) == 0 && v.waitedOut(s.probe, 2*v.slowAfter) && s.took >= s.probe.took/2 {
		found.status, found.impact = Fail, map[impact]impact{slows: blocks, slowsOthers: blocksOthers}[found.impact]
	}
	found.evidence = []string{s.probe.timings(), s.reasoning}
	return found
}

// worse prefers our own measurement, unless other clients fare worse.
func worse(own, others slowness) slowness {
	if others.status.severity() > own.status.severity() {
		return others
	}
	own.evidence = append(own.evidence, others.evidence...)
	return own
}

// finding is none for a stage that is fast enough.
func (s slowness) finding(f Finding) []Finding {
	if s.status == OK {
		return nil
	}
	f.Status, f.Basis, f.impact, f.took = s.status, s.basis, s.impact, s.took
	f.Evidence = append(s.evidence, f.Evidence...)
	return one(f)
}

// phrase completes "X takes ...".
func (s slowness) phrase() string {
	if s.probe == nil {
		return text.Duration(s.took) + " for other clients"
	}
	if s.probe.Pending {
		return fmt.Sprintf("%s or more: %s got no answer", text.Duration(s.took), article(probeName(s.probe.Probe)))
	}
	whole := max(s.probe.Elapsed, s.took)
	return fmt.Sprintf("%s of a %s %s%s", text.Duration(s.took), text.Duration(whole), probeName(s.probe.Probe), s.probe.howOften())
}

// othersFailing is the finding for errors that only the metrics show.
func othersFailing(f Finding, bad, total int, what string) []Finding {
	if !enough(bad, total) {
		return nil
	}
	f.Status, f.Basis = Fail, FromMetrics
	if f.impact == 0 {
		f.impact = blocksOthers
	}
	f.Evidence = append([]string{fmt.Sprintf("%d of %d %s during the run", bad, max(total, bad), what)}, f.Evidence...)
	return one(f)
}

const (
	watchLonger = "kubectl reqpath diagnose --window=30s"
	tryWriting  = "kubectl reqpath diagnose --write"
)

// serverLog reads the apiserver's log where it runs as a pod; managed clusters keep it with the provider.
func serverLog(pattern string) string {
	return "kubectl -n kube-system logs -l component=kube-apiserver --tail=2000 | grep -i " + text.Quote(pattern)
}
