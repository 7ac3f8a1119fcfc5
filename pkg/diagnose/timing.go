package diagnose

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// share is the part of one probe's time that one stage took.
//
// Probes form a ladder: each passes what the one below it passes, and one stage
// more. The differences between rungs bound each stage, and the apiserver's
// histograms, where they can be read, decide and name the culprit.
type share struct {
	stage     stage.ID
	took      time.Duration
	basis     Basis
	probe     *attempts
	reasoning string
	// calls are the webhooks and plugins inside an admission stage.
	calls []call
}

// noticeable is where a healthy stage ends, and a bound of every histogram that we read.
const noticeable = 100 * time.Millisecond

func (v *view) slowTail(s series) tail { return s.histogram().from(min(noticeable, v.warnAfter)) }

func (v *view) add(s share) time.Duration {
	// Over a long link, requests that queue behind each other differ by round trips, which is no stage's doing.
	if s.basis != Inferred || v.roundTrip < noticeable || s.took >= 3*v.roundTrip {
		v.shares = append(v.shares, s)
	}
	return s.took
}

// longest is the largest share of a stage. Its probe is nil if there is none.
func (v *view) longest(id stage.ID) share {
	return v.longestOf(func(s share) bool { return s.stage == id })
}

func (v *view) longestOf(wanted func(share) bool) (found share) {
	// A sample reads better than its twin, or than a probe off the path, unless they are clearly worse.
	weight := func(s share) time.Duration {
		if s.probe.Kind == evidence.ProbeCreate {
			return s.took + s.took/4
		}
		return s.took
	}
	for _, s := range v.shares {
		if wanted(s) && (found.probe == nil || weight(s) > weight(found)) {
			found = s
		}
	}
	return found
}

// queueing makes every probe wait by chance, so that differences between them mean nothing.
func (v *view) queueing() bool { return v.longest(stage.FlowControl).took >= v.warnAfter }

func (v *view) attributeTime() {
	if !v.reached {
		return
	}
	var front time.Duration
	for _, a := range v.all(evidence.ProbeVersion, evidence.ProbeCachedRead) {
		if a.Answered() || a.Pending || a.Kind == evidence.ProbeVersion {
			// A small difference between the two is only our other probes competing for the CPU.
			if a.Kind == evidence.ProbeVersion || a.took < front || a.took >= v.warnAfter {
				front = a.took
			}
			v.attributeFilters(a, a.took)
		}
	}
	v.attributeAuthorizers()
	v.attributeFirstAuthentication()
	read := v.attributeRead(front)
	for _, a := range v.all(dryRunKinds...) {
		v.attributeDryRun(a, front, read)
	}
	for _, rehearsal := range v.all(evidence.ProbeRehearsal) {
		// The real write is the rehearsal's repeat.
		if write := v.find(evidence.ProbeWrite, rehearsal.Subject); write != nil && write.took >= rehearsal.took/2 {
			v.attributeDryRun(rehearsal, front, read)
		}
	}
	v.attributeWrites(read)
	v.attributeReadiness(front)
}

var filters = []struct {
	name  string
	stage stage.ID
}{
	{"audit", stage.Audit}, {"priorityandfairness", stage.FlowControl},
	{"authorization", stage.Authz}, {"authentication", stage.Authn},
}

// measureFilters gives the filters what their histograms account for, and returns the rest.
func (v *view) measureFilters(a *attempts, left time.Duration) time.Duration {
	for _, filter := range filters {
		t := v.slowTail(v.during.of(evidence.FilterTime).named(filter.name))
		took := t.fit(left)
		if filter.stage == stage.FlowControl {
			// Waits in a queue vary too much for their mean to bound ours.
			if t, took = v.slowTail(v.queueWaits(a.Probe)), left; t.floor > left {
				took = 0
			}
		}
		if left < v.warnAfter || t.count < 2 || took == 0 {
			continue
		}
		reasoning := fmt.Sprintf("the apiserver measured about %[2]s in %[1]s for %[3]s", filter.stage.Name(), text.Duration(t.low), text.Count(t.count, "request"))
		if filter.stage == stage.Audit {
			// The filter times only the first of a request's two events.
			took = max(took, min(left, took*5/2))
			reasoning += "; it times only the first of a request's events"
		}
		left -= v.add(share{stage: filter.stage, took: took, basis: FromMetrics, probe: a, reasoning: reasoning})
	}
	return left
}

// queueWaits are those at a probe's priority level, or at any if that is not known.
func (v *view) queueWaits(p evidence.Probe) series {
	if level := v.flowSchema(p).PriorityLevel; level != "" {
		return v.during.of(evidence.QueueTime).named(level)
	}
	return v.during.of(evidence.QueueTime)
}

// attributeFilters explains time that a request spent outside admission and storage.
func (v *view) attributeFilters(a *attempts, left time.Duration) {
	if left = v.measureFilters(a, left); left < v.warnAfter {
		return
	}
	guess := share{took: left, basis: Inferred, probe: a}
	version, ready := v.find(evidence.ProbeVersion, ""), v.find(evidence.ProbeReady, "")
	quick := func(other *attempts) bool { return other != nil && other.Answered() && other.took < left/3 }
	_, etcdFails := v.failingCheck(isEtcdCheck)
	auditsNothing := v.measured && !v.auditing()
	switch chain, _ := v.authorizerChain(); {
	case v.queueing():
		guess.stage = stage.FlowControl
	case !v.measured && quick(ready) && !quick(version) && v.slowEnding() < left/3:
		guess.stage, guess.reasoning = stage.FlowControl, "/readyz, which flow control exempts, is quick"
	case !v.measured && chain >= left/2:
		guess.stage, guess.reasoning = stage.Authz, "an access review shows the authorizers taking as long"
	case !auditsNothing && v.slowEnding() >= left/3:
		guess.stage = stage.Audit
		guess.reasoning = fmt.Sprintf("a long answer ends %s after it begins, and only audit works between the two", text.Duration(v.slowEnding()))
	case a.Kind == evidence.ProbeCachedRead && (etcdFails || v.slowTail(v.etcdReads()).fit(left) > 0):
		guess.stage, guess.reasoning = stage.Etcd, "the watch cache did not answer, so the read went to etcd"
	case !auditsNothing && (quick(version) || quick(ready) || quick(v.find(evidence.ProbeStream, ""))):
		guess.stage, guess.reasoning = stage.Audit, "other requests are quick, as when an audit policy skips them and its backend is slow"
	default:
		guess.stage, guess.reasoning = stage.Network, "the TLS handshake is quick, so whatever ends TLS is near, and the delay is behind it"
	}
	v.add(guess)
}

// slowEnding is how long the server held back the end of an answer that it had begun.
func (v *view) slowEnding() time.Duration {
	if a := v.find(evidence.ProbeStream, ""); a != nil && a.OK() {
		return a.Elapsed - a.FirstByte - v.roundTrip
	}
	return 0
}

// authorizerChain is how much longer a review takes when it must ask every authorizer.
func (v *view) authorizerChain() (took time.Duration, probe *attempts) {
	base := v.find(evidence.ProbeWhoAmI, "")
	if base == nil || !base.OK() {
		return 0, nil
	}
	for _, a := range v.all(evidence.ProbeAuthorizers) {
		if (a.OK() || a.Pending) && (probe == nil || a.took-base.took > took+v.warnAfter) {
			took, probe = max(a.took-base.took, 0), a
		}
	}
	return took, probe
}

func (v *view) attributeAuthorizers() {
	took, a := v.authorizerChain()
	// From 1.30 every call to an authorization webhook is timed.
	acquitted := a != nil && v.counted(a.tries[len(a.tries)-1]) && !a.Pending && !strings.HasPrefix(v.Version, "v1.29.") && v.slowTail(v.during.of(evidence.AuthorizerTime)).count == 0
	if a == nil || v.queueing() || acquitted || v.measured && took < v.warnAfter {
		return
	}
	a.claimed = true
	v.add(share{stage: stage.Authz, took: took, basis: Inferred, probe: a,
		reasoning: "an identity review, which differs only in asking no authorizer, took " + text.Duration(v.find(evidence.ProbeWhoAmI, "").Elapsed)})
}

// attributeFirstAuthentication blames a slow first request without a repeat, since the token cache hides it afterwards.
func (v *view) attributeFirstAuthentication() {
	version := v.find(evidence.ProbeVersion, "")
	if version == nil || v.Credential.Token == nil || !v.first.Answered() || v.queueing() {
		return
	}
	took := v.net(v.first) - version.took
	if chain, _ := v.authorizerChain(); chain >= v.warnAfter && v.history == nil {
		// The authorizer's cache hides its first decision in the same way.
		took -= chain
	}
	first := &attempts{Probe: v.first, tries: version.tries, took: v.net(v.first)}
	found := share{stage: stage.Authn, took: took, basis: Inferred, probe: first, reasoning: "only the first request is slow: the server then remembers the token for 10 seconds"}
	if v.history != nil {
		t := v.history.of(evidence.FilterTime).named("authentication").histogram().from(took / 2)
		if found.basis = FromMetrics; t.count == 0 || t.high < took/2 {
			return
		}
	}
	if took >= v.warnAfter {
		v.add(found)
	}
}

func (v *view) etcdReads() series { return v.during.of(evidence.EtcdTime).doing("get") }

var etcdWriteOperations = []string{"create", "update", "delete"}

func (v *view) etcdWrites() series {
	return v.during.of(evidence.EtcdTime).doing(etcdWriteOperations...)
}

// readEtcd reports whether a read got as far as etcd.
func readEtcd(a *attempts) bool {
	return a != nil && a.Answered() && (a.OK() || a.Code == http.StatusNotFound)
}

// attributeRead returns the time of one etcd read, which every dry run also pays.
func (v *view) attributeRead(front time.Duration) time.Duration {
	a := v.find(evidence.ProbeUncachedRead, "")
	if a == nil || a.Code == http.StatusForbidden {
		// Other clients' reads, and our dry runs', must do.
		if t := v.slowTail(v.etcdReads()); t.count >= 2 && t.count*2 > v.etcdReads().count() {
			return t.low
		}
		return 0
	}
	took := max(a.took-front, 0)
	found := share{stage: stage.Etcd, took: took, basis: Inferred, probe: a, reasoning: "the same read from the watch cache took " + text.Duration(front+v.roundTrip)}
	switch reads := v.etcdReads(); {
	case v.measured && took < v.warnAfter && reads.count() > 0:
		found.took, found.basis = min(reads.histogram().mean(), a.Elapsed), FromMetrics
	case v.slowTail(reads).count > 0:
		found.basis = FromMetrics
	case v.queueing() || v.measured && reads.count() > 0 && a.Answered():
		v.attributeFilters(a, took)
		return 0
	}
	return v.add(found)
}

// attributeReadiness explains a slow /readyz by its checks that call out: KMS and etcd.
func (v *view) attributeReadiness(front time.Duration) {
	a := v.find(evidence.ProbeReady, "")
	if a == nil || !a.Answered() {
		return
	}
	// The KMS check's result is cached, so a repeat cannot confirm it.
	first := &attempts{Probe: a.tries[0], tries: a.tries}
	if took := v.slowTail(v.during.of(evidence.KMSTime)).fit(v.net(first.Probe) - front); took > 0 {
		v.add(share{stage: stage.Encryption, took: took, basis: FromMetrics, probe: first, reasoning: "/readyz waited for the KMS plugin's status"})
	} else if took := v.net(first.Probe) - a.took; !v.measured && v.hasKMS() && took >= v.slowAfter {
		v.add(share{stage: stage.Encryption, took: took, basis: Inferred, probe: first, reasoning: "only the first /readyz is slow, and its KMS check is the one that is cached"})
	} else if took := a.took - front; took >= v.warnAfter && v.longest(stage.Etcd).probe == nil {
		v.add(share{stage: stage.Etcd, took: took, basis: Inferred, probe: a, reasoning: "/readyz differs from /version, which is quick, in that it reads etcd"})
	}
}
