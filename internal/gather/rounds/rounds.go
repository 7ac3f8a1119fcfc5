package rounds

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/apply"
	"github.com/reqpath/kubectl-reqpath/internal/gather/canary"
	"github.com/reqpath/kubectl-reqpath/internal/gather/connection"
	"github.com/reqpath/kubectl-reqpath/internal/gather/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/gather/coverage"
	"github.com/reqpath/kubectl-reqpath/internal/gather/leads"
	"github.com/reqpath/kubectl-reqpath/internal/gather/load"
	"github.com/reqpath/kubectl-reqpath/internal/gather/named"
	"github.com/reqpath/kubectl-reqpath/internal/gather/origins"
	"github.com/reqpath/kubectl-reqpath/internal/gather/refusals"
	"github.com/reqpath/kubectl-reqpath/internal/gather/repeats"
	"github.com/reqpath/kubectl-reqpath/internal/gather/replay"
	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/gather/watches"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// The last scrape names the webhook that a pending probe waits for, so a tenth of the run is kept for it, up to a second.
	lastScrapeShare, lastScrapeTime = 10, time.Second
	// Where every request is slow, up to a fifth is kept: enough for a canary's delete and two tries at the scrape.
	slowScrapeShare, requestsAfterProbes = 5, 3
	// The report on a long manifest may keep up to a quarter of the run.
	judgingShare = 4
	// With the first try, these make as many occasions as a noisy path needs.
	repeatRounds = probeset.ManyOccasions - 1
)

// rounds is the order of one run. Each round is planned from what the ones before it saw.
type rounds struct {
	*session.Session
	scraper  *scraping.APIServer
	handlers *scraping.Webhooks
	load     load.Attribution
	// apply is nil without -f.
	apply *apply.Input
	// authenticated may be nil.
	authenticated func()
	// named is nil unless the user named a request.
	named *named.Input
	// repeated is true once a probe has been sent again.
	repeated bool
}

// gather connects, examines the cluster if that works, and reads the metrics.
func (r *rounds) gather(interruptible context.Context, examine func(sending, whole context.Context) (etcdAnswers bool)) {
	deadline, usable := connection.Credential(interruptible, r.Session)
	if r.authenticated != nil {
		r.authenticated()
	}
	if !usable {
		return
	}
	if r.apply != nil {
		deadline = deadline.Add(-min(r.apply.JudgingTime(), r.Timeout/judgingShare))
	}
	whole, cancel := context.WithDeadline(interruptible, deadline)
	defer cancel()
	sending, cancel := context.WithDeadline(whole, deadline.Add(-min(r.Timeout/lastScrapeShare, lastScrapeTime)))
	defer cancel()
	sending, stop := context.WithCancelCause(sending)

	reached := connection.Open(sending, r.Session)
	defer r.keepTimeForSlowScrape(deadline, stop).Stop()
	etcdAnswers := reached && examine(sending, whole)
	if errors.Is(context.Cause(sending), context.DeadlineExceeded) {
		r.Note(func(run *evidence.Run) { run.Cut = evidence.CutByDeadline })
	}
	stop(nil)
	r.Wait()
	if !reached {
		return
	}
	r.load.BeforeLastScrape(whole, r.Session, r.scraper.SinceStart(), etcdAnswers)
	r.Progress("reading metrics")
	r.Begin(whole, connection.CheckStillThere)
	r.scraper.Finish(whole, etcdAnswers)
	r.Wait()

	closing, cancel := context.WithDeadline(interruptible, deadline.Add(r.Window))
	defer cancel()
	metrics := r.Seen().Metrics
	sampled := r.Begin(closing, func(ctx context.Context, s *session.Session) { r.load.AfterLastScrape(ctx, s, metrics) })
	r.scraper.ObserveWindow(closing)
	if r.apply == nil && r.named == nil && !r.load.Off {
		r.Begin(closing, replay.FindLoops)
	}
	<-sampled
	r.Begin(closing, connection.CheckStillThere)
	r.handlers.Finish(closing)
	r.Wait()
}

// keepTimeForSlowScrape stops the probes early where every request is slow. The last scrape tells more than they would.
func (r *rounds) keepTimeForSlowScrape(deadline time.Time, stop context.CancelCauseFunc) *time.Timer {
	kept := min(requestsAfterProbes*r.FirstAnswer, r.Timeout/slowScrapeShare)
	return time.AfterFunc(time.Until(deadline)-kept, func() {
		if r.scraper.Succeeded() {
			stop(context.DeadlineExceeded)
		}
	})
}

func (r *rounds) examine(ctx, whole context.Context) (etcdAnswers bool) {
	r.Progress("reading identity, permissions and webhooks")
	r.SendControls(r.WarnAfter, r.RoundTrip)
	r.scraper.Start(whole)
	// None of this round needs etcd.
	tasks := append(survey.Tasks(), session.Sending(samples.Baselines(r.Session)...))
	if r.apply == nil && r.named == nil {
		tasks = append(tasks, samples.Reviews()...)
	}
	surveyed := r.Begin(ctx, tasks...)
	session.Await(ctx, surveyed, r.Patience(session.AnswerWait))
	r.scraper.Await(ctx, scraping.HeadStart)
	r.Briefly(ctx, r.handlers.BeginNamed)

	r.Progress("sending dry runs")
	if !r.walkPath(ctx) && !r.etcdAnswersAfterAll(ctx) {
		return false
	}
	session.Await(ctx, surveyed, r.EtcdPatience())
	<-r.Begin(ctx, refusals.TryLease, watches.FollowWalk, origins.Trace)
	if r.Write {
		// The canary's requests go one by one. On a slow server they would leave no time to confirm what is already seen.
		r.repeat(ctx)
		watches.Opening(ctx, r.Session)
		canary.Write(ctx, r.Session)
	}
	r.followLeads(ctx)
	if r.apply == nil && r.named == nil {
		r.Begin(whole, replay.FindEarlierLoops(r.scraper.SinceStart(), r.scraper.Uptime()))
	}
	r.repeat(ctx, connection.Compare(r.scraper.Succeeded), r.load.Snapshot)
	r.resendUncounted(ctx)
	repeats.Resample(ctx, r.Session)
	watches.Opening(ctx, r.Session)
	r.scraper.WaitForStorageErrors(ctx)
	return true
}

// followLeads tries whether what has failed since the apiserver started still does.
func (r *rounds) followLeads(ctx context.Context) {
	if r.apply != nil {
		return
	}
	history := r.scraper.AwaitSinceStart(ctx)
	follow := []leads.Lead{leads.FullEtcd}
	// The namespace controller and the garbage collector read every kind, so any that cannot be read may hold a deletion.
	if r.named == nil || r.named.Verb == evidence.VerbDelete {
		follow = append(follow, leads.FailedReads)
	}
	if r.named == nil {
		follow = append(follow, leads.FailedServices)
	}
	session.Each(follow, func(lead leads.Lead) { lead(ctx, r.Session, history) })
}

// walkPath sends the probes that pass admission and storage.
func (r *rounds) walkPath(ctx context.Context) (etcdAnswers bool) {
	tasks := []session.Task{connection.Readiness, survey.GuardedNamespaces}
	switch {
	case r.apply != nil:
		tasks = append(tasks, r.apply.Follow)
	case r.named != nil:
		tasks = append(tasks, r.named.Follow)
	default:
		tasks = append(tasks, named.TerminatingNamespace, leads.TerminatingNamespaces)
		tasks = append(tasks, samples.SendCreates, samples.SendConflicts, controllers.Leases, controllers.Scan, coverage.Cover, origins.Quotas)
	}
	if r.apply == nil && r.named == nil || r.Write {
		tasks = append(tasks, watches.Check)
	}
	if r.apply == nil || r.Write {
		tasks = append(tasks, canary.FindOld)
	}
	probed := make(chan struct{})
	backends := r.Begin(ctx, func(ctx context.Context, s *session.Session) {
		survey.Backends(ctx, s)
		origins.Isolations(ctx, s, probed)
	})
	etcdAnswers = r.besideEtcdRead(ctx, tasks)
	if close(probed); etcdAnswers {
		<-backends
	}
	return etcdAnswers
}

// besideEtcdRead does tasks beside one read of etcd. When that gets no answer, waiting for the rest would tell nothing more.
func (r *rounds) besideEtcdRead(ctx context.Context, tasks []session.Task) (etcdAnswers bool) {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	done := r.Begin(ctx, tasks...)
	frozen := r.Send(ctx, samples.UncachedRead(r.Session)).Pending
	if frozen {
		abandon()
	}
	<-done
	return !frozen
}

// etcdAnswersAfterAll reads again after a read that hung, since the link may have stalled, or one apiserver of several.
// If the cached read hangs as well, the fault lies before etcd.
func (r *rounds) etcdAnswersAfterAll(ctx context.Context) bool {
	read := samples.UncachedRead(r.Session)
	read.Patience = r.Patience(session.ShortWait)
	cached := samples.CachedRead(r.Session)
	cached.Patience = read.Patience
	session.Sending(cached, read, read)(ctx, r.Session)
	return slices.ContainsFunc(r.Sent(), func(p sender.Probe) bool { return p.Kind == evidence.ProbeUncachedRead && p.Answered() })
}

// resendUncounted makes up for dry runs that were quicker than the first scrape.
func (r *rounds) resendUncounted(ctx context.Context) {
	if len(r.Seen().Webhooks) > 0 && !r.Throttled() {
		hooked := func(p sender.Probe) bool { return len(r.Matching(p)) > 0 }
		session.Sending(repeats.Uncounted(r.Sent(), r.scraper.CountsFrom(ctx), hooked)...)(ctx, r.Session)
	}
}

// repeat sends again what was slow or failed. Other tasks go beside its first round.
func (r *rounds) repeat(ctx context.Context, beside ...session.Task) {
	for range repeatRounds {
		again := repeats.Due(r.Sent(), r.Settings, r.TimeToSpare(ctx), r.AtTimeout)
		if len(again) > 0 {
			r.Progress("repeating what was slow or failed")
			r.scraper.Await(ctx, scraping.Patience)
		}
		tasks := append(beside, session.Sending(append(again, repeats.Companions(again, r.Sent())...)...))
		if len(again) > 0 && !r.repeated {
			r.repeated = true
			r.Briefly(ctx, r.handlers.BeginSuspects(again))
			tasks = append(tasks, survey.ControlPlaneLogs)
		}
		<-r.Begin(ctx, tasks...)
		beside = nil
	}
}
