package watches

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Opening watches a name that has no events. Nothing else may be in flight:
// nginx holds back the headers of an answer without a body, until some other answer flushes its connection.
func Opening(ctx context.Context, s *session.Session) {
	if earlier := s.Seen().Watches; len(earlier) == 1 && s.TimeToSpare(ctx) > s.SlowAfter {
		nothing := earlier[0].Of
		nothing.Name = ""
		if tries := watchTwice(ctx, s, nothing, earlier[0].Baseline); len(tries) > 1 {
			noteWatches(ctx, s, tries)
		}
	}
}

// tryDelivery watches an object for its first event. It reports false if this user may not watch it.
func tryDelivery(ctx context.Context, s *session.Session, of evidence.CachedObject, baseline time.Duration) (allowed bool) {
	tries := watchTwice(ctx, s, of, baseline)
	if probeset.Forbidden(evidence.Probe{Exchange: tries[0].Exchange}) {
		return false
	}
	noteWatches(ctx, s, tries)
	return true
}

// noteWatches leaves out tries that failed because lists fail as well, or because the object is gone.
func noteWatches(ctx context.Context, s *session.Session, tries []evidence.Watch) {
	if last := tries[len(tries)-1]; last.Delivered == 0 {
		list, err := apiclient.Decode[struct{ Items []struct{} }](read(ctx, s, byName(last.Of).Cached()))
		if err != nil || last.Of.Name != "" && len(list.Items) == 0 {
			return
		}
	}
	if ctx.Err() == nil {
		s.Note(func(run *evidence.Run) { run.Watches = tries })
	}
}

// watchTwice tries again if nothing came. A proxy that buffers lets go of all that it holds when the server ends the watch.
func watchTwice(ctx context.Context, s *session.Session, of evidence.CachedObject, baseline time.Duration) []evidence.Watch {
	first := watch(ctx, s, evidence.Watch{Of: of, Baseline: baseline})
	if first.Delivered > 0 || probeset.Forbidden(evidence.Probe{Exchange: first.Exchange}) {
		return []evidence.Watch{first}
	}
	return []evidence.Watch{first, watch(ctx, s, evidence.Watch{Of: of, Baseline: baseline, Timeout: time.Second})}
}

// watch ends at the first event, unless the server was asked to end it.
func watch(ctx context.Context, s *session.Session, w evidence.Watch) evidence.Watch {
	request := byName(w.Of).Cached().With("watch", "true").Accepting(apiclient.Metadata).Caller()
	const baselinesAllowed = 3
	patience := s.SlowAfter + baselinesAllowed*w.Baseline
	if w.Timeout > 0 {
		request = request.With("timeoutSeconds", format(uint64(w.Timeout.Seconds())))
		patience += w.Timeout + time.Second
	}
	p := sender.NewProbe(evidence.ProbeWatch, "watch of "+w.Of.Resource, request)
	p.Patience = patience
	var delivered, ended time.Time
	p.Read = func(response *http.Response) error {
		body := io.LimitReader(response.Body, apiclient.MaxBody)
		if w.Of.Name != "" {
			var event struct{ Type string }
			if err := json.NewDecoder(body).Decode(&event); err != nil {
				return err
			}
		}
		if delivered = time.Now(); w.Timeout == 0 {
			return nil
		}
		if _, err := io.Copy(io.Discard, body); err == nil {
			ended = time.Now()
		}
		return nil
	}
	// A watch lasts as long as we like, so only its opening is a wait.
	p.Amend = func(exchange *evidence.Exchange) { exchange.Elapsed = cmp.Or(exchange.FirstByte, exchange.Elapsed) }
	w.Exchange = s.Send(ctx, p).Exchange
	since := func(at time.Time) time.Duration {
		if at.IsZero() {
			return 0
		}
		return max(at.Sub(w.Exchange.Start), time.Nanosecond)
	}
	w.Delivered, w.Ended = since(delivered), since(ended)
	return w
}
