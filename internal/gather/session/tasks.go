package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// AnswerWait is long enough for any healthy answer, and ShortWait for one that the run can do without.
	AnswerWait, ShortWait = 3 * time.Second, 2 * time.Second
	// This is how long etcd itself waits for a commit.
	etcdWait = 5 * time.Second
	// A task is seldom more than this many requests, one after another.
	requestsInTask = 3
)

// Patience stretches a wait for a cluster where every request is slow.
func (s *Session) Patience(wait time.Duration) time.Duration {
	return wait + requestsInTask*s.FirstAnswer
}

// EtcdPatience is the wait for a request that reaches etcd. It is well past --slow-after, so that slow is told from frozen.
func (s *Session) EtcdPatience() time.Duration { return s.Patience(max(etcdWait, 2*s.SlowAfter)) }

// This is a webhook's default timeout.
const webhookWait = 10 * time.Second

// AdmissionPatience is the wait for a dry run, or 0 for the rest of the run. Past the usual timeout, more waiting
// could only tell something if a webhook's own timeout, whose error names it, would come before the deadline.
func (s *Session) AdmissionPatience() time.Duration {
	endsInTime := func(w evidence.Webhook) bool { return w.Timeout > webhookWait && w.Timeout < s.Timeout }
	if s.WebhooksHidden.Load() || slices.ContainsFunc(s.Seen().Webhooks, endsInTime) {
		return 0
	}
	return s.Patience(webhookWait + 2*s.SlowAfter)
}

// Controls is what the cheap requests so far show about the way to the server.
func (s *Session) Controls() probeset.Controls {
	return probeset.NewControls(sender.Records(s.Sent()), s.WarnAfter, s.SlowAfter)
}

// Task is one piece of gathering. It notes what it finds in the session.
type Task = func(context.Context, *Session)

// Sending is a task for probes whose records are all that matters.
func Sending(probes ...sender.Probe) Task {
	return func(ctx context.Context, s *Session) {
		Each(probes, func(p sender.Probe) { s.Send(ctx, p) })
	}
}

// Begin starts tasks side by side, and closes done when all have ended.
func (s *Session) Begin(ctx context.Context, tasks ...Task) <-chan struct{} {
	done := make(chan struct{})
	s.tasks.Go(func() {
		defer close(done)
		Each(tasks, func(task Task) { task(ctx, s) })
	})
	return done
}

// Briefly waits for a task for ShortWait, after which it goes on in the background.
func (s *Session) Briefly(ctx context.Context, task Task) {
	Await(ctx, s.Begin(ctx, task), s.Patience(ShortWait))
}

func (s *Session) Wait() {
	s.tasks.Wait()
	s.AwaitControls()
}

// Each does all items side by side, and waits for them.
func Each[T any](items []T, do func(T)) {
	var running sync.WaitGroup
	for _, item := range items {
		running.Go(func() { do(item) })
	}
	running.Wait()
}

// Await reports whether done was closed in time. With a nil channel it sleeps.
func Await(ctx context.Context, done <-chan struct{}, patience time.Duration) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return false
}

func TimeLeft(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline()
	return time.Until(deadline)
}

// Shared computes one value for each key, however many goroutines ask.
type Shared[T any] struct{ byKey sync.Map }

func (s *Shared[T]) Get(key string, compute func() T) T {
	once, _ := s.byKey.LoadOrStore(key, sync.OnceValue(compute))
	return once.(func() T)()
}

// TimeToSpare is the time left for repeats. Where every request is slow, so is the last scrape, which tells more than they would.
func (s *Session) TimeToSpare(ctx context.Context) time.Duration {
	return TimeLeft(ctx) - 2*s.FirstAnswer
}
