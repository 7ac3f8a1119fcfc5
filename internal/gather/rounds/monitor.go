package rounds

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/gather/connection"
	"github.com/reqpath/kubectl-reqpath/internal/gather/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/gather/repeats"
	"github.com/reqpath/kubectl-reqpath/internal/gather/rotation"
	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/gather/watches"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Monitor probes one cluster again and again, one run at a time. The zero value is ready for a first Full.
type Monitor struct {
	options  Options
	through  *sender.Sender
	scraper  *scraping.APIServer
	rotation rotation.Rotation
	// known is the last full run, or nil if that did not get through, or could send no dry run.
	known          *evidence.Run
	webhooksHidden bool
	// lightRuns picks the read of controllers whose turn it is.
	lightRuns int
}

// Full is Run, but keeps its connection and what it discovers for Light. After an error, nothing has changed.
func (m *Monitor) Full(ctx context.Context, config *rest.Config, options Options) (*evidence.Run, error) {
	through, err := sender.New(config)
	if err != nil {
		return nil, err
	}
	m.Close()
	m.through, m.options, m.known = through, options, nil
	r := newRounds(through, options)
	// Light runs plan from this one, and a fault that it did not look for would seem to have ended.
	r.readsAll = true
	r.gather(ctx, r.examine)
	run := r.Finish(ctx)
	if gotThrough(run) && run.DryRuns.Lost == "" {
		m.known, m.scraper, m.webhooksHidden = run, r.scraper, r.WebhooksHidden.Load()
		m.rotation.Plan(r.Sent(), func(p sender.Probe) bool { return m.webhooksHidden || len(r.Matching(p)) > 0 })
		m.rotation.Note(r.Sent(), r.SlowAfter)
	}
	return run, nil
}

// Light sends about 15 of the last full run's requests again, and goes round its webhooks from one call to the next.
// Its metrics count from the end of the run before. The run is nil when only Full can tell anything.
// Outdated means that the cluster has changed, so that Full should plan again.
func (m *Monitor) Light(ctx context.Context) (run *evidence.Run, outdated bool) {
	if m.known == nil {
		return nil, true
	}
	r := newRounds(m.through, m.options)
	m.scraper = m.scraper.Resume(r.Session)
	r.scraper, r.load.Off = m.scraper, true
	r.WebhooksHidden.Store(m.webhooksHidden)
	r.Note(func(run *evidence.Run) {
		// Only what explains is kept. What shows a fault must be seen again.
		run.User, run.Permissions, run.Unexercised = m.known.User, slices.Clip(m.known.Permissions), m.known.Unexercised
		run.Namespaces, run.FlowSchemas = slices.Clip(m.known.Namespaces), m.known.FlowSchemas
		run.Origins = m.known.Origins
	})
	r.gather(ctx, func(ctx, _ context.Context) bool { return r.examineLightly(ctx, m.known, &m.rotation, m.lightRuns) })
	m.lightRuns++
	run = r.Finish(ctx)
	if gotThrough(run) {
		run.Probes = append(run.Probes, openingOf(m.known)...)
	}
	m.rotation.Note(r.Sent(), r.SlowAfter)
	webhooksChanged := !m.webhooksHidden && !reflect.DeepEqual(run.Webhooks, m.known.Webhooks)
	return run, webhooksChanged || m.rotation.Outdated(r.Sent(), r.SlowAfter) || !gotThrough(run) || run.DryRuns.Lost != ""
}

// gotThrough reports whether the read of etcd had an answer, without which a run gives up on its dry runs.
func gotThrough(run *evidence.Run) bool {
	return slices.ContainsFunc(run.Probes, func(p evidence.Probe) bool { return p.Kind == evidence.ProbeUncachedRead && p.Answered() })
}

// Close ends the connection.
func (m *Monitor) Close() {
	if m.through != nil {
		m.through.Close()
	}
}

// examineLightly reads again what may change, and sends the probes whose turn it is.
func (r *rounds) examineLightly(ctx context.Context, known *evidence.Run, turns *rotation.Rotation, turn int) (etcdAnswers bool) {
	r.SendControls(r.WarnAfter, probeset.RoundTrip(sender.Records(r.Sent())))
	tasks := append(survey.Again(known), connection.Readiness, session.Sending(turns.Next()...))
	tasks = append(tasks, controllers.Glance(known, turn), watches.Glance(known, turn))
	if !r.besideEtcdRead(ctx, tasks) {
		return false
	}
	for range repeatRounds {
		again := repeats.Due(r.Sent(), r.Settings, session.TimeLeft(ctx), r.AtTimeout)
		session.Sending(append(again, turns.Companions(again, r.Sent())...)...)(ctx, r.Session)
	}
	watches.Opening(ctx, r.Session)
	return true
}

// openingOf is the request that opened a run's connection, as something that only explains. Its handshake still holds.
func openingOf(run *evidence.Run) []evidence.Probe {
	for _, p := range run.Probes {
		if p.Dial != nil && p.Answered() {
			p.Kind, p.Subject = evidence.ProbeLookup, "opening of the connection"
			return []evidence.Probe{p}
		}
	}
	return nil
}
