package checks

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func encryptionRow(in Input) Row {
	names, _ := providers(in)
	listed := strings.Join(names, ", ")
	switch secret, configMap := in.Stored("secrets"), in.Stored("configmaps"); {
	case in.During.Of(evidence.Transforms).Doing("to_storage").Ending("OK").Count() > 0:
		return works(listed)
	case secret != nil && in.Counted(secret.Probe) && !in.HasKMS():
		return works("none: Secrets are stored plain")
	case secret != nil && configMap != nil && secret.Took-configMap.Took >= in.SlowAfter:
		return unseen("storing a Secret took " + text.Duration(secret.Took))
	case secret != nil:
		return works("a Secret was stored")
	case in.HasKMS():
		// The apiserver caches the plugin's status, so that says nothing of its speed.
		return unseen("KMS is up; " + unwritten(in, "secrets"))
	case listed != "":
		return unseen(listed + "; " + unwritten(in, "secrets"))
	default:
		return unseen(unwritten(in, "secrets"))
	}
}

var providerPrefix = regexp.MustCompile(`^k8s:enc:([a-z]+):(v\d+):([^:]*)`)

// providers names what has encrypted or decrypted data since the apiserver started, and the KMS plugins among them.
func providers(in Input) (names, plugins []string) {
	for _, prefix := range slices.Concat(in.SinceStart.Of(evidence.Transforms), in.During.Of(evidence.Transforms)).Ending("OK").Names() {
		switch parts := providerPrefix.FindStringSubmatch(prefix); {
		case parts == nil:
			// The identity provider is "identity" on reads and "" on writes.
			names = append(names, "identity")
		case parts[1] == "kms":
			names = append(names, strings.TrimSpace("KMS "+parts[2]+" "+parts[3]))
			plugins = append(plugins, parts[3])
		default:
			names = append(names, parts[1])
		}
	}
	return text.Distinct(names), plugins
}

// aboutKMS begins a finding about the KMS plugin, whose name the metrics may give.
func aboutKMS(in Input, trouble string) Finding {
	_, plugins := providers(in)
	name := cmp.Or(slices.Concat(in.During.Of(evidence.KMSTime).Names(), in.SinceStart.Of(evidence.KMSTime).Names(), plugins)...)
	return Finding{
		Stage: stage.Encryption, Culprit: cmp.Or(name, "KMS"), Summary: strings.TrimSpace("the KMS plugin "+name) + " " + trouble,
		Next: next(serverLog("kms")),
	}
}

func encryptionErrors(in series.Set, direction string) series.Set {
	return in.Of(evidence.Transforms).Doing(direction).NotEnding("OK")
}

func kmsDown(in Input) []Finding {
	check, notReady := in.FailingCheck(facts.IsKMSCheck)
	errors := encryptionErrors(in.During, "to_storage").Count()
	broken := in.Failures(classify.KMSFailed)
	// A bare gRPC error could as well be etcd's.
	if notReady || in.HasKMS() && in.Stored("configmaps") != nil || errors > 0 {
		broken = append(broken, in.Failures(classify.StorageRPC)...)
	}
	f := aboutKMS(in, "fails, so encrypted objects cannot be written")
	if notReady && len(broken) == 0 {
		f = aboutKMS(in, "is down; writes may still pass, but not for long")
	}
	f.Next = append(next(showReadiness.Then("| grep kms")), f.Next...)
	if notReady {
		f.Evidence = []string{readyEvidence(check), "KMS v2 encrypts with a cached key for up to 3 minutes after its plugin fails"}
	}
	switch {
	case len(broken) > 0:
		return one(failed(f, broken))
	case notReady:
		f.Status, f.Impact = finding.Fail, finding.BlocksOthers
		return one(f)
	default:
		return othersFailing(in, f, errors, in.During.Of(evidence.Transforms).Doing("to_storage").Count(), "encryptions failed")
	}
}

func undecryptable(in Input) []Finding {
	now, before := encryptionErrors(in.During, "from_storage"), encryptionErrors(in.SinceStart, "from_storage")
	what := cmp.Or(wording.Few(append(now.Resources(), before.Resources()...)), "objects")
	f := Finding{
		Stage: stage.Encryption, Culprit: what, Summary: "stored " + what + " cannot be decrypted", Next: next(serverLog("transform")),
		Evidence: []string{"a key or provider was removed or changed while data still needs it, or the apiservers' configurations differ"},
	}
	if broken := in.Failures(classify.Undecryptable); len(broken) > 0 {
		return one(failed(f, broken))
	}
	// One such object stops its whole cache, which retries too rarely for a short run to see.
	check, unsynced := in.FailingCheck(func(name string) bool { return name == "informer-sync" })
	total := before.Count() + now.Count()
	if total < in.MinCount(tries.MinBad) || !unsynced && now.Count() == 0 {
		return nil
	}
	tally := fmt.Sprintf("%.0f decryptions have failed", total)
	if in.Scope == facts.ThisRun {
		tally += fmt.Sprintf(" since the apiserver started, %.0f of them during the run", now.Count())
	}
	f.Status, f.Basis, f.Impact = finding.Fail, finding.FromMetrics, finding.BlocksOthers
	f.Evidence = []string{tally, f.Evidence[0], readyEvidence(check)}
	return one(f)
}

func encryptionSlow(in Input) []Finding {
	ours := func(p evidence.Probe) bool {
		return p.Access.Resource == "secrets" || p.Kind == evidence.ProbeReady || probeset.PathOf(p.Kind)[probeset.Decoding].Min > 0
	}
	// /readyz is off the usual path, so its longer wait must not hide a slow write or read.
	own := in.Shares.Longest(func(s attribution.Share) bool {
		return s.Stage == stage.Encryption && s.Placed() && s.Probe.Kind != evidence.ProbeReady
	})
	if own.Took < in.SlowAfter {
		own = in.Shares.Of(stage.Encryption)
	}
	s := ownSlowness(in, own).
		or(othersSlowness(in, in.During.Of(evidence.TransformTime), "encryptions and decryptions", ours)).
		or(othersSlowness(in, in.During.Of(evidence.KMSTime), "calls to the plugin", ours))
	if s.probe != nil && s.probe.Kind == evidence.ProbeReady {
		s.impact = finding.SlowsOthers
		// One slow request, which no repeat can confirm.
		if s.basis == finding.Inferred && s.status == finding.Slow {
			s.status = finding.Warn
		}
	}
	f := aboutKMS(in, "takes "+s.phrase(in))
	f.Evidence = []string{"KMS v1 calls it for every write; v2 only for its status, new keys and reads of old ones"}
	return s.report(f)
}
