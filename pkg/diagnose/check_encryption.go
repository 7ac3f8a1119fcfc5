package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func isKMSCheck(name string) bool { return strings.HasPrefix(name, "kms-provider") }

func (v *view) hasKMS() bool {
	return slices.ContainsFunc(v.Readiness, func(check evidence.ReadyCheck) bool { return isKMSCheck(check.Name) })
}

var providerPrefix = regexp.MustCompile(`^k8s:enc:([a-z]+):(v\d+):([^:]*)`)

// providers names what has encrypted or decrypted data since the apiserver started.
func (v *view) providers() []string {
	var names []string
	for _, prefix := range append(v.history.of(evidence.Transforms), v.during.of(evidence.Transforms)...).ending("OK").names() {
		switch parts := providerPrefix.FindStringSubmatch(prefix); {
		case parts == nil:
			// The identity provider is "identity" on reads and "" on writes.
			names = append(names, "identity")
		case parts[1] == "kms":
			names = append(names, strings.TrimSpace("KMS "+parts[2]+" "+parts[3]))
		default:
			names = append(names, parts[1])
		}
	}
	return distinct(names)
}

func (v *view) kmsProvider() string {
	names := append(v.during.of(evidence.KMSTime).names(), v.history.of(evidence.KMSTime).names()...)
	for _, provider := range v.providers() {
		if fields := strings.Fields(provider); len(fields) == 3 {
			names = append(names, fields[2])
		}
	}
	return cmp.Or(append(names, "KMS")...)
}

func kmsPlugin(provider string) string {
	return strings.TrimSpace("KMS plugin " + strings.TrimPrefix(provider, "KMS"))
}

func kmsDown(v *view) []Finding {
	provider, next := v.kmsProvider(), []string{"kubectl get --raw '/readyz?verbose' | grep kms", serverLog("kms")}
	check, notReady := v.failingCheck(isKMSCheck)
	broken := v.failures(classify.KMSFailed)
	if notReady || v.hasKMS() && v.wrote("configmap") || v.encryptionErrors(v.during, "to_storage").count() > 0 {
		// A bare gRPC error could as well be etcd's.
		broken = append(broken, v.failures(classify.StorageRPC)...)
	}
	f := Finding{Stage: stage.Encryption, Culprit: provider, Summary: "the " + kmsPlugin(provider) + " fails, so encrypted objects cannot be written", Next: next}
	switch {
	case len(broken) > 0:
		f = failed(f.Stage, provider, f.Summary, broken, next...)
	case notReady:
		f.Status, f.Basis, f.impact = Fail, FromProbe, blocksOthers
		f.Summary = "the " + kmsPlugin(provider) + " is down; writes may still pass, but not for long"
	default:
		writes := v.during.of(evidence.Transforms).doing("to_storage")
		return othersFailing(f, v.encryptionErrors(v.during, "to_storage").count(), writes.count(), "encryptions failed")
	}
	if notReady {
		f.Evidence = append(f.Evidence, readyEvidence(check), "KMS v2 encrypts with a cached key for up to 3 minutes after its plugin fails")
	}
	return one(f)
}

func (v *view) encryptionErrors(in series, direction string) series {
	return in.of(evidence.Transforms).doing(direction).notEnding("OK")
}

func undecryptable(v *view) []Finding {
	now, before := v.encryptionErrors(v.during, "from_storage"), v.encryptionErrors(v.history, "from_storage")
	what := cmp.Or(text.List(distinct(append(now.resources(), before.resources()...)), 3), "objects")
	f := Finding{
		Stage: stage.Encryption, Culprit: what, Summary: "stored " + what + " cannot be decrypted", Next: []string{serverLog("transform")},
		Evidence: []string{"a key or provider was removed or changed while data still needs it, or the apiservers' configurations differ"},
	}
	if broken := v.failures(classify.Undecryptable); len(broken) > 0 {
		found := failed(f.Stage, f.Culprit, f.Summary, broken, f.Next...)
		found.Evidence = append(found.Evidence, f.Evidence...)
		return one(found)
	}
	// One such object stops its whole cache, which retries too rarely for a short run to see.
	check, unsynced := v.failingCheck(func(name string) bool { return name == "informer-sync" })
	if total := before.count() + now.count(); total >= minBad && (unsynced || now.count() > 0) {
		f.Status, f.Basis, f.impact = Fail, FromMetrics, blocksOthers
		f.Evidence = append([]string{fmt.Sprintf("%d decryptions have failed since the apiserver started, %d of them during the run", total, now.count())}, f.Evidence...)
		if unsynced {
			f.Evidence = append(f.Evidence, readyEvidence(check))
		}
		return one(f)
	}
	return nil
}

func encryptionSlow(v *view) []Finding {
	writes := func(p evidence.Probe) bool { return p.Kind == evidence.ProbeWrite || p.Kind == evidence.ProbeReady }
	s := worse(worse(v.ownSlowness(v.longest(stage.Encryption)),
		v.othersSlowness(v.during.of(evidence.TransformTime).histogram(), "encryptions and decryptions", writes)),
		v.othersSlowness(v.during.of(evidence.KMSTime).histogram(), "calls to the plugin", writes))
	if s.probe != nil && s.probe.Kind == evidence.ProbeReady {
		if s.impact = slowsOthers; s.basis == Inferred && s.status == Slow {
			// One slow request, which no repeat can confirm.
			s.status = Warn
		}
	}
	return s.finding(Finding{
		Stage: stage.Encryption, Culprit: v.kmsProvider(), Summary: "the " + kmsPlugin(v.kmsProvider()) + " takes " + s.phrase(),
		Evidence: []string{"KMS v1 calls it for every write; v2 only for its status, new keys and reads of old ones"},
		Next:     []string{serverLog("kms")},
	})
}
