package diagnose

import (
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// tally is a count of bad observations in a selection of the metrics.
type tally struct {
	stage stage.ID
	// culprit is set where a stage has several.
	culprit    string
	what       string
	bad, total int
	// grave trouble is worth a line however small its share of a long history.
	grave bool
}

func (v *view) tallies(in series) []tally {
	slow := func(id stage.ID, culprit, what string, timed series) tally {
		return tally{stage: id, culprit: culprit, what: what + " took over " + text.Duration(v.slowAfter), bad: timed.histogram().over(v.slowAfter).count, total: timed.count()}
	}
	writes, transforms := in.of(evidence.EtcdTime).doing(etcdWriteOperations...), in.of(evidence.Transforms)
	tallies := []tally{
		slow(stage.Authn, "", "authentications", in.of(evidence.FilterTime).named("authentication")),
		slow(stage.Authz, "", "authorizations", in.of(evidence.FilterTime).named("authorization")),
		slow(stage.Encryption, "", "calls to the KMS plugin", in.of(evidence.KMSTime)),
		slow(stage.Encryption, "", "encryptions", in.of(evidence.TransformTime).doing("to_storage")),
		slow(stage.Etcd, "", "writes to etcd", writes),
		{stage.Etcd, "", "writes to etcd were refused for space or size", refusedForSpace(in), writes.count(), true},
		{stage.Encryption, "", "encryptions or decryptions failed", transforms.notEnding("OK").count(), transforms.count(), true},
		{stage.Audit, "", "audit events were lost", in.of(evidence.AuditErrors).count(), in.of(evidence.AuditEvents).count(), false},
	}
	for _, level := range in.of(evidence.Dispatched).names() {
		rejected := in.of(evidence.Throttled).named(level).count()
		tallies = append(tallies, slow(stage.FlowControl, level, "waits at priority level "+level, in.of(evidence.QueueTime).named(level)),
			tally{stage.FlowControl, level, "requests at priority level " + level + " got 429", rejected, rejected + in.of(evidence.Dispatched).named(level).count(), false})
	}
	for _, phase := range phases {
		timed := in.of(evidence.WebhookTime).in(phase)
		for _, name := range timed.names() {
			// A webhook's series outlive it.
			if v.webhooksKnown(phase) && v.webhook(phase, name) == nil {
				continue
			}
			errors := in.of(evidence.WebhookRejections).in(phase).named(name).notEnding("no_error").count() + in.of(evidence.WebhookFailOpen).in(phase).named(name).count()
			tallies = append(tallies, tally{stageOf(phase), name, "calls to webhook " + name + " failed", errors, timed.named(name).count(), false},
				slow(stageOf(phase), name, "calls to webhook "+name, timed.named(name)))
		}
	}
	return tallies
}

// With this many good observations a stage can be said to have recovered.
const enoughTraffic = 20

func (v *view) pastTrouble(findings []Finding) []PastTrouble {
	troubles := []PastTrouble{}
	now := v.tallies(v.during)
	told := ""
	for _, past := range v.tallies(v.history) {
		reported := slices.ContainsFunc(findings, func(f Finding) bool {
			return f.Stage == past.stage && f.impact != advises && (past.culprit == "" || f.Culprit == past.culprit)
		})
		// A webhook that timed out both failed and was slow.
		if reported || past.culprit != "" && past.culprit == told || !enough(past.bad, past.total) && (!past.grave || past.bad == 0) {
			continue
		}
		told = past.culprit
		var present tally
		if at := slices.IndexFunc(now, func(t tally) bool { return t.what == past.what }); at >= 0 {
			present = now[at]
		}
		trouble := PastTrouble{Stage: past.stage, Summary: fmt.Sprintf("%d of %d %s %s", past.bad, max(past.total, past.bad), past.what, v.sinceStart()), Next: []string{}}
		if present.total >= enoughTraffic && present.bad == 0 {
			trouble.Summary += fmt.Sprintf("; none of %d during the run", present.total)
		} else {
			trouble.Summary += "; this run saw too little traffic to tell whether that goes on"
			trouble.Next = []string{watchLonger}
			if past.stage == stage.Etcd && !v.Settings.Write {
				trouble.Next = append(trouble.Next, tryWriting)
			}
			trouble.Next = v.commands(trouble.Next...)
		}
		troubles = append(troubles, trouble)
	}
	return troubles
}

func (v *view) sinceStart() string {
	if started := v.Metrics.ProcessStart; !started.IsZero() {
		return "since the apiserver started " + text.Span(v.now.Sub(started)) + " ago"
	}
	return "since the apiserver started"
}
