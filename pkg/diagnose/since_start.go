package diagnose

import (
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// tally is a count of bad observations in a selection of the metrics.
type tally struct {
	stage stage.ID
	// culprit is set where a stage has several.
	culprit    string
	what       string
	bad, total float64
	// grave trouble is reported however small its share.
	grave bool
}

func (r reporter) tallies(in series.Set) []tally {
	slow := func(id stage.ID, culprit, what string, timed series.Set) tally {
		return tally{id, culprit, what + " took over " + text.Duration(r.SlowAfter), timed.Histogram().Over(r.SlowAfter).Count, timed.Count(), false}
	}
	writes, transforms := in.Commits(), in.Of(evidence.Transforms)
	tallies := []tally{
		slow(stage.Authn, "", "authentications", in.Filter(stage.Authn)),
		slow(stage.Authz, "", "authorizations", in.Filter(stage.Authz)),
		slow(stage.Encryption, "", "calls to the KMS plugin", in.Of(evidence.KMSTime)),
		slow(stage.Encryption, "", "encryptions", in.Encryptions()),
		slow(stage.Etcd, "", "writes to etcd", writes),
		{stage.Etcd, "", "writes to etcd were refused for space or size", in.RefusedForSpace(), writes.Count(), true},
		{stage.Encryption, "", "encryptions or decryptions failed", transforms.NotEnding("OK").Count(), transforms.Count(), true},
		{stage.Audit, "", "audit events were lost", in.Of(evidence.AuditErrors).Count(), in.Of(evidence.AuditEvents).Count(), false},
	}
	for _, level := range in.Of(evidence.Dispatched).Names() {
		// A level's series outlive it.
		if r.Listed("flowschemas") && !slices.ContainsFunc(r.FlowSchemas, func(s evidence.FlowSchema) bool { return s.PriorityLevel == level }) {
			continue
		}
		rejected, admitted := in.Of(evidence.Throttled).Named(level).Count(), in.Of(evidence.Dispatched).Named(level).Count()
		tallies = append(tallies,
			slow(stage.FlowControl, level, "waits at priority level "+level, in.Of(evidence.QueueTime).Named(level)),
			tally{stage.FlowControl, level, "requests at priority level " + level + " got 429", rejected, rejected + admitted, false})
	}
	for _, phase := range facts.Phases {
		id, timed, errors := facts.StageOf(phase), in.Of(evidence.WebhookTime).In(phase), in.WebhookErrors().In(phase)
		for _, name := range timed.Names() {
			// A webhook's series outlive it. One whose Service is down has a finding, which says more.
			if w := r.Webhook(phase, name); !r.WebhooksKnown(phase) || w != nil && !r.IsDown(*w) {
				tallies = append(tallies,
					tally{id, name, "calls to webhook " + name + " failed", errors.Named(name).Count(), timed.Named(name).Count(), false},
					slow(id, name, "calls to webhook "+name, timed.Named(name)))
			}
		}
	}
	return tallies
}

// With this many good observations a stage can be said to have recovered.
const enoughTraffic = 20

// pastTrouble lists what went wrong since the apiserver started, but is in no finding of this run.
func (r reporter) pastTrouble() []PastTrouble {
	troubles, now, told := []PastTrouble{}, r.tallies(r.During), ""
	for _, past := range r.tallies(r.SinceStart) {
		reported := slices.ContainsFunc(r.found, func(f finding.Finding) bool {
			return f.Stage == past.stage && f.Impact != finding.Advises && (past.culprit == "" || f.Culprit == past.culprit)
		})
		// A webhook that timed out both failed and was slow.
		repeated := past.culprit != "" && past.culprit == told
		if reported || repeated || !tries.Enough(past.bad, past.total) && (!past.grave || past.bad == 0) {
			continue
		}
		told = past.culprit
		summary := fmt.Sprintf("%.0f of %.0f %s since the apiserver started", past.bad, max(past.total, past.bad), past.what)
		if started := r.Metrics.ProcessStart; !started.IsZero() {
			summary += " " + text.Span(r.Now.Sub(started)) + " ago"
		}
		var next []command.Command
		if at := slices.IndexFunc(now, func(t tally) bool { return t.what == past.what }); at >= 0 && now[at].total >= enoughTraffic && now[at].bad == 0 {
			summary += fmt.Sprintf("; none of %.0f during the run", now[at].total)
		} else {
			summary += "; this run saw too little traffic to tell whether that goes on"
			for _, w := range facts.Where(r.Webhooks, func(w evidence.Webhook) bool { return w.Name == past.culprit }) {
				next = append(next, advice.NamedRequestFor(r.Facts, w))
			}
			next = append(next, checks.WatchLonger)
			if past.stage == stage.Etcd && !r.Settings.Write {
				next = append(next, checks.TryWriting)
			}
		}
		troubles = append(troubles, PastTrouble{Stage: past.stage, Summary: summary, Next: r.lines(next...)})
	}
	return troubles
}
