package attribution

import (
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func measuredReason(p portion) string {
	slow := p.measured.slow
	if slow.Count == 0 {
		return ""
	}
	reason := fmt.Sprintf("the apiserver measured about %s in %s, %s", text.Duration(slow.Low), p.stage.Name(), text.Count(slow.Count, "time"))
	if p.stage == stage.Audit {
		reason += "; it times only the first of a request's events"
	}
	return reason
}

// contrast words the other observation that decided: the one most like o that was spared the delay. id is empty for unattributed time.
func (m *model) contrast(o *observation, delay time.Duration, id stage.ID) string {
	if end := slices.IndexFunc(m.observations, func(end *observation) bool { return end.auxiliary && end.atLeast > 0 }); end >= 0 {
		switch kind := m.observations[end].Kind; {
		case id == stage.Audit && kind == evidence.ProbeStream:
			return "the delay comes after the response is written, when only audit logging is left to do"
		case id == stage.Network && kind == evidence.ProbeCachedRead:
			return "even small responses trickle in, though the apiserver sends them in one piece"
		}
	}
	var closest *observation
	for _, other := range m.observations {
		spared := other.Answered() && !other.auxiliary && !other.Failed() && other.took < o.took-delay/2
		if spared && (closest == nil || likeness(o, other) > likeness(o, closest)) {
			closest = other
		}
	}
	switch {
	case closest == nil:
		return "the TLS handshake is quick, and every request after it is slow"
	case closest.Kind == o.Kind && closest.Subject == o.Subject:
		return "only the first was slow, as when the apiserver caches a backend's answer"
	case o.Kind == evidence.ProbeWrite && closest.Subject == o.Subject:
		return "as a dry run it takes " + text.Duration(closest.Elapsed)
	default:
		return "by comparison, " + closest.One() + " takes " + text.Duration(closest.Elapsed)
	}
}

// likeness is higher for requests that share more of their path, and highest for those about the same object.
func likeness(a, b *observation) (score int) {
	for part, passes := range a.path {
		if passes.Max > 0 && b.path[part].Min > 0 {
			score++
		}
	}
	for part, passes := range b.path {
		if passes.Min > 0 && a.path[part].Max == 0 {
			score--
		}
	}
	if a.Subject == b.Subject || isReview(a.Attempts) && isReview(b.Attempts) {
		score += len(a.path)
	}
	if a.Resource() == b.Resource() {
		score++
	}
	return score
}

// differences are the pairs of probes that time a healthy stage where no timer does.
var differences = []struct {
	stage         stage.ID
	with, without evidence.ProbeKind
}{
	{stage.Authz, evidence.ProbeAuthorizers, evidence.ProbeWhoAmI},
	{stage.Mutating, evidence.ProbeInvalid, evidence.ProbeCachedRead},
	{stage.Mutating, evidence.ProbeObjectInvalid, evidence.ProbeCachedRead},
	{stage.Validating, evidence.ProbeCreate, evidence.ProbeInvalid},
	{stage.Etcd, evidence.ProbeUncachedRead, evidence.ProbeCachedRead},
}

// healthyTimes are the shares that are too small for a fault, of the stages that have no other.
func (m *model) healthyTimes(found Shares) (shares Shares) {
	for _, pair := range differences {
		for _, a := range m.All(pair.with) {
			without := m.Beside(a, pair.without)
			if without == nil && pair.with != evidence.ProbeCreate {
				without = m.Find(pair.without)
			}
			known := slices.ContainsFunc(found, func(s Share) bool { return s.Stage == pair.stage && s.Probe == a })
			if m.Measured || known || without == nil || !a.Answered() || a.Failed() || a.Took-without.Took >= m.WarnAfter {
				continue
			}
			shares = append(shares, Share{
				Stage: pair.stage, Took: max(a.Took-without.Took, 0), Basis: finding.Inferred, Probe: a, passes: probeset.Passes{Min: 1, Max: 1},
			})
		}
	}
	return shares
}
