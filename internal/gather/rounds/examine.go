package rounds

import (
	"context"
	"slices"
	"sync"

	"github.com/reqpath/kubectl-reqpath/internal/gather/canary"
	"github.com/reqpath/kubectl-reqpath/internal/gather/connection"
	"github.com/reqpath/kubectl-reqpath/internal/gather/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/gather/coverage"
	"github.com/reqpath/kubectl-reqpath/internal/gather/leads"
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

// With the first try, these make as many separate tries as a noisy path needs.
const repeatRounds = probeset.ManyOccasions - 1

// examine sends the probes. Each round takes at least the time of one request, so whatever needs no earlier answer goes side by side.
func (r *rounds) examine(ctx, whole context.Context) (etcdAnswers bool) {
	r.Progress("reading identity, permissions and webhooks")
	r.SendControls(r.WarnAfter, r.RoundTrip)
	r.scraper.Start(whole)
	timed := r.Begin(ctx, survey.TimeAuthorizers)
	surveyed := r.survey(ctx)

	r.Progress("sending dry runs")
	readOffPath := sync.OnceValue(func() <-chan struct{} {
		r.Note(func(run *evidence.Run) { run.Shed = false })
		return r.Begin(ctx, r.offPathTasks()...)
	})
	tasks := r.pathTasks()
	if r.overloaded() {
		// The reads off the path wait until repeats have shown whether that lasts.
		r.Note(func(run *evidence.Run) { run.Shed = len(r.offPathTasks()) > 0 })
		tasks = append(tasks, session.Sending(r.due(ctx)...))
	} else {
		readOffPath()
	}
	if !r.walkPath(ctx, tasks) && !r.etcdAnswersAfterAll(ctx) {
		return false
	}
	session.Await(ctx, surveyed, r.EtcdPatience())
	session.Await(ctx, timed, r.EtcdPatience())

	follow := func(ctx context.Context, s *session.Session) {
		if !r.overloaded() {
			<-readOffPath()
		}
		<-r.Begin(ctx, refusals.TryLease, watches.FollowWalk, origins.Trace)
	}
	followed := r.Begin(ctx, follow, connection.Compare(r.scraper.Succeeded), r.load.Snapshot)
	if r.Write {
		r.repeatAndWrite(ctx, followed)
	} else {
		r.repeat(ctx)
	}
	r.followLeads(ctx)
	if r.isPlain() {
		r.Begin(whole, replay.FindEarlierLoops(r.scraper.SinceStart(), r.scraper.Uptime()))
	}
	r.repeat(ctx)
	repeats.Resample(ctx, r.Session)
	<-followed
	r.repeat(ctx)
	r.resendUncounted(ctx)
	watches.Opening(ctx, r.Session)
	r.scraper.WaitForStorageErrors(ctx)
	return true
}

// isPlain is false where the user named a request, or gave a manifest.
func (r *rounds) isPlain() bool { return r.apply == nil && r.named == nil }

// overloaded reports that even cheap requests are slow or throttled. Nothing off the path can then be the cause.
func (r *rounds) overloaded() bool {
	return !r.readsAll && !r.Deep && probeset.Overloaded(sender.Records(r.Sent()), r.SlowAfter)
}

// survey reads what the dry runs are planned from, none of which needs etcd. It does not wait for ever.
func (r *rounds) survey(ctx context.Context) (done <-chan struct{}) {
	tasks := append(survey.Tasks(), session.Sending(samples.Baselines(r.Session)...))
	if r.isPlain() {
		tasks = append(tasks, samples.Reviews()...)
	}
	done = r.Begin(ctx, tasks...)
	session.Await(ctx, done, r.Patience(session.AnswerWait))
	if !r.overloaded() {
		// Otherwise only repeats wait for the first scrape, which may take several slow requests.
		r.scraper.Await(ctx, scraping.HeadStart)
	}
	r.Briefly(ctx, r.handlers.BeginNamed)
	return done
}

// pathTasks send the probes that pass admission and storage, and read what explains their answers.
func (r *rounds) pathTasks() []session.Task {
	tasks := []session.Task{connection.Readiness, survey.GuardedNamespaces, survey.StaleGroups}
	switch {
	case r.apply != nil:
		tasks = append(tasks, r.apply.Follow)
	case r.named != nil:
		tasks = append(tasks, r.named.Follow)
	default:
		tasks = append(tasks, samples.SendCreates, samples.SendConflicts, coverage.Cover)
		tasks = append(tasks, named.TerminatingNamespace, controllers.Leases, origins.Quotas)
	}
	if r.apply == nil || r.Write {
		tasks = append(tasks, canary.FindOld)
	}
	return tasks
}

// offPathTasks read whether anything acts on what is stored. They are about a third of a run's requests.
func (r *rounds) offPathTasks() []session.Task {
	switch {
	case r.isPlain():
		return []session.Task{watches.Check, controllers.Scan, leads.TerminatingNamespaces}
	case r.Write:
		return []session.Task{watches.Check}
	default:
		return nil
	}
}

// walkPath does tasks, and meanwhile reads what stands behind the webhooks.
func (r *rounds) walkPath(ctx context.Context, tasks []session.Task) (etcdAnswers bool) {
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

// repeatAndWrite confirms what is already seen first, since the canaries' writes go one by one and might leave no time for that.
func (r *rounds) repeatAndWrite(ctx context.Context, followed <-chan struct{}) {
	var canaries canary.Pair
	prepared := r.Begin(ctx, func(ctx context.Context, s *session.Session) { canaries = canary.Prepare(ctx, s) })
	r.repeat(ctx)
	<-followed
	<-prepared
	watches.Opening(ctx, r.Session)
	canaries.Write(ctx)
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

func (r *rounds) due(ctx context.Context) []sender.Probe {
	return repeats.Due(r.Sent(), r.Settings, r.TimeToSpare(ctx), r.AtTimeout)
}

// repeat sends again what was slow or failed.
func (r *rounds) repeat(ctx context.Context) {
	for range repeatRounds {
		again := r.due(ctx)
		if len(again) == 0 {
			return
		}
		r.Progress("repeating what was slow or failed")
		r.scraper.Await(ctx, scraping.Patience)
		tasks := []session.Task{session.Sending(append(again, repeats.Companions(again, r.Sent())...)...)}
		if !r.repeated {
			r.repeated = true
			r.Briefly(ctx, r.handlers.BeginSuspects(again))
			tasks = append(tasks, survey.ControlPlaneLogs)
		}
		<-r.Begin(ctx, tasks...)
	}
}
