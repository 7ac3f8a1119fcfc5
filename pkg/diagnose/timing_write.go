package diagnose

import (
	"fmt"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// attributeWrites explains how much longer real writes took than their own dry runs.
func (v *view) attributeWrites(read time.Duration) {
	plain, plainExtra := v.quickestWrite("configmap")
	secret, secretExtra := v.quickestWrite("secret")
	for _, w := range []struct {
		probe *attempts
		extra time.Duration
	}{{plain, plainExtra}, {secret, secretExtra}} {
		if w.probe == nil || v.queueing() {
			continue
		}
		left := w.extra
		reasoning := "its dry run, which differs only in storing nothing, took " + text.Duration(w.probe.Elapsed-w.extra)
		encrypting := share{stage: stage.Encryption, basis: FromMetrics, probe: w.probe, reasoning: reasoning}
		if v.measured {
			encrypting.took = v.slowTail(v.during.of(evidence.TransformTime).doing("to_storage")).fit(left)
		} else if w.probe == secret && plain != nil && len(v.Readiness) > 0 && !v.hasKMS() && left-plainExtra >= v.warnAfter {
			left -= v.add(share{stage: stage.Validating, took: left - plainExtra, basis: Inferred, probe: secret, calls: []call{{took: left - plainExtra}},
				reasoning: "only real writes of Secrets are slow and /readyz lists no KMS plugin, which leaves a webhook of either phase that skips dry runs"})
		} else if w.probe == secret && plain != nil {
			encrypting.took, encrypting.basis = max(left-plainExtra, 0), Inferred
			encrypting.reasoning = fmt.Sprintf("storing a ConfigMap takes %s, and usually only Secrets are encrypted", text.Duration(plainExtra))
		}
		if encrypting.took > 0 {
			left -= v.add(encrypting)
		}
		committing := share{stage: stage.Etcd, took: left + read, basis: Inferred, probe: w.probe, reasoning: reasoning}
		switch {
		case v.measured && left < v.warnAfter:
			committing.took, committing.basis = min(v.etcdWrites().histogram().mean(), w.probe.Elapsed), FromMetrics
		case v.slowTail(v.etcdWrites()).count > 0:
			committing.basis = FromMetrics
		case v.measured && !w.probe.Pending:
			// A webhook may do its slow work only when the write is real.
			if v.measureAdmission(w.probe, left) < left/2 {
				continue
			}
		}
		v.add(committing)
	}
}

// quickestWrite is the lesser of a canary's create and update: each repeats the other.
func (v *view) quickestWrite(kind string) (quickest *attempts, extra time.Duration) {
	for _, a := range v.all(evidence.ProbeWrite) {
		rehearsal := v.find(evidence.ProbeRehearsal, a.Subject)
		if rehearsal == nil || !strings.HasPrefix(a.Subject, kind) || broke(a.Probe) {
			continue
		}
		if more := max(a.took-rehearsal.took, 0); quickest == nil || more < extra && !a.Pending {
			quickest, extra = a, more
		}
	}
	return quickest, extra
}
