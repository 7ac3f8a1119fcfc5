package diagnose

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// passed reports whether a dry run got through a phase of admission, or was judged there.
func (v *view) passed(a *attempts, phase evidence.Phase) bool {
	if a.OK() {
		return true
	}
	stoppedAt := a.fault.Stage
	if a.fault.Webhook {
		in, _ := v.phaseOf(a)
		stoppedAt = stageOf(in)
	}
	return a.Answered() && stoppedAt.Position() >= stageOf(phase).Position() && stoppedAt != stage.Audit
}

func (v *view) sightAdmission(phase evidence.Phase) sighting {
	var accepted int
	var refuser string
	for _, a := range v.all(evidence.ProbeCreate) {
		if v.passed(a, phase) {
			accepted++
			if a.fault.Refusal && v.stageOfFault(a.fault) == stageOf(phase) {
				refuser = cmp.Or(a.fault.Culprit, "a policy") + " refuses our sample"
			}
		}
	}
	var configured, exercised, idle int
	for _, w := range v.Webhooks {
		if w.Phase == phase {
			configured++
			if v.unexercised(w).Idle {
				idle++
			}
			if reached, _ := v.exercised(w); reached {
				exercised++
			}
		}
	}
	switch {
	case accepted == 0:
		return v.missing(evidence.ProbeCreate, "create configmaps", "create pods")
	case refuser != "":
		return works("%s", refuser)
	case !v.webhooksKnown(phase):
		return works("%s passed", text.Count(accepted, "dry run"))
	case configured == 0:
		return works("no webhooks")
	case exercised == 0 && idle < configured:
		return unseen("none of its webhooks exercised")
	default:
		return works("webhooks: %d of %d exercised", exercised, configured)
	}
}

func (v *view) sightSchema() sighting {
	if slices.ContainsFunc(v.all(evidence.ProbeInvalid), func(a *attempts) bool { return a.fault.Kind == classify.Invalid }) {
		return works("refuses an invalid object")
	}
	return v.missing(evidence.ProbeInvalid, "create configmaps", "create pods")
}

func (v *view) sightConcurrency() sighting {
	conflicted := func(kind evidence.ProbeKind) bool {
		a := v.find(kind, "")
		return a != nil && a.Code == http.StatusConflict
	}
	switch stale, contested, list := conflicted(evidence.ProbeStale), conflicted(evidence.ProbeConflict), v.find(evidence.ProbeList, ""); {
	case stale && contested:
		return works("refuses both kinds of conflict")
	case stale:
		return works("refuses a stale update")
	case contested:
		return works("refuses a contested field")
	case v.find(evidence.ProbeStale, "") != nil || v.denied("patch configmaps"):
		return v.missing(evidence.ProbeStale, "patch configmaps")
	case list != nil && list.OK():
		return unseen("no ConfigMap here to try it on")
	default:
		return v.missing(evidence.ProbeList)
	}
}

// wrote reports whether a canary of a kind was really stored.
func (v *view) wrote(kind string) bool {
	a := v.find(evidence.ProbeWrite, kind+" create")
	return a != nil && a.OK()
}

// unwritten says why a stage that only real writes reach was not seen.
func (v *view) unwritten(resource string) string {
	for _, canary := range v.Canaries {
		if canary.Resource == resource && strings.HasPrefix(canary.Skipped, "needs ") {
			return canary.Skipped
		}
	}
	if v.Settings.Write {
		return notReached
	}
	return "no real write: add --write"
}

func (v *view) sightEncryption() sighting {
	providers := strings.Join(v.providers(), ", ")
	switch {
	case v.during.of(evidence.Transforms).doing("to_storage").ending("OK").count() > 0 || v.hasKMS():
		return works("%s", cmp.Or(providers, "KMS passes /readyz"))
	case v.wrote("secret") && v.counted(v.find(evidence.ProbeWrite, "secret create").Probe):
		return works("none: Secrets are stored plain")
	case v.wrote("secret"):
		return works("a Secret was stored")
	case providers != "":
		return unseen(providers + "; " + v.unwritten("secrets"))
	default:
		return unseen(v.unwritten("secrets"))
	}
}

func (v *view) sightEtcd() sighting {
	size := ""
	if bytes := v.largestDatabase(); bytes > 0 {
		size = text.Bytes(bytes) + "; "
	}
	switch reads, commits := readEtcd(v.find(evidence.ProbeUncachedRead, "")) || v.etcdReads().count() > 0, v.wrote("configmap") || v.wrote("secret") || v.etcdWrites().count() >= minBad; {
	case commits:
		return works("%sreads and commits", size)
	case reads:
		return works("%scommits need --write", cmp.Or(size, "reads; "))
	default:
		return v.missing(evidence.ProbeUncachedRead)
	}
}

func (v *view) sightAudit() sighting {
	switch events := v.during.of(evidence.AuditEvents).count(); {
	case events > 0:
		return works("%s, %d lost", text.Count(events, "event"), v.during.of(evidence.AuditErrors).count())
	case v.measured && v.history.of(evidence.AuditEvents).count() == 0:
		return unseen("off: it has logged no event")
	case v.measured:
		return unseen("no events during the run")
	case v.Metrics != nil:
		return unseen("no second scrape to subtract")
	default:
		return unseen(obstacle(v.lookup("/metrics")))
	}
}

func (v *view) sightWatch() sighting {
	if _, resource := v.watchDelay(); resource != "" {
		return works("the canary's events arrived")
	}
	if n := v.during.of(evidence.WatchDispatchTime).count(); n >= minBad {
		return works("%s delivered", text.Count(n, "event"))
	}
	if refused := v.lookup("watch of configmaps"); refused != nil {
		return unseen(obstacle(refused))
	}
	return unseen(v.unwritten("configmaps"))
}
