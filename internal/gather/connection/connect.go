// Package connection gathers what lies before the request path: credentials, connections and the server's readiness.
package connection

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/version"

	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/identity"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A first request that takes this long, or a third of the run, is taken to hang.
	firstWait, firstWaitShare = 5 * time.Second, 3
	// By this time a terminal should have a suspect to show.
	readinessWait = 2 * time.Second
	// Six connections reach each of the usual three apiservers twice behind a round-robin balancer.
	connections = 6
	// One apiserver may refuse what the others accept, but many refusals would look like an attack.
	connectionsAfterRefusal = 3
)

// Flow control exempts /livez, so neither a full queue nor etcd can delay this.
var livez = apiclient.Get("/livez").With("exclude", "etcd")

// Open sends the first request, and reports whether an apiserver accepts us.
func Open(ctx context.Context, s *session.Session) bool {
	s.Progress("connecting to " + s.Client().Server())
	response := firstRequest(ctx, s)
	othersTried := !response.Answered()
	if othersTried {
		response = findWorking(ctx, s, connections, response)
	}
	if response.Code != 0 && !response.FromAPIServer && response.Code < http.StatusInternalServerError && response.Location == "" {
		s.APIOnly = true
		if api := s.Send(ctx, samples.Version(s)); api.Answered() {
			response = api
		} else {
			s.APIOnly = false
		}
	}
	if !othersTried && response.Code == http.StatusUnauthorized && !identity.IsSettled(s.Seen().Credential, response.Exchange) {
		response = findWorking(ctx, s, connectionsAfterRefusal, response)
	}
	s.FirstAnswer, s.RoundTrip = response.Elapsed, probeset.RoundTrip(sender.Records(s.Sent()))
	if response.OK() {
		info, _ := apiclient.Decode[version.Info](response)
		s.Note(func(run *evidence.Run) { run.Version = info.GitVersion })
		return info.GitVersion != "" || s.APIOnly
	}
	// Every further request would wait as long in the same queue.
	queueIsFull := probeset.Throttled(response.Exchange) && probeset.LongWait(response.Elapsed, s.SlowAfter)
	return response.Answered() && response.Code != http.StatusUnauthorized && !queueIsFull
}

// firstRequest is the one that no cache has seen. What is sent beside it tells why it is slow, if it is.
func firstRequest(ctx context.Context, s *session.Session) (response apiclient.Response) {
	first := samples.Version(s)
	first.Alone, first.Urgent = true, true
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	done := s.Begin(waiting, func(ctx context.Context, _ *session.Session) { response = s.Send(ctx, first) })
	beside, abandon := context.WithCancel(ctx)
	defer s.Wait()
	defer abandon()
	if !session.Await(ctx, done, 2*s.WarnAfter) && s.Seen().Credential.Token != nil {
		s.Begin(beside, controlOverNewConnection)
	}
	hangsAfter := min(firstWait, s.Timeout/firstWaitShare)
	if !session.Await(ctx, done, min(readinessWait, hangsAfter)) {
		// Flow control exempts /readyz, so its answer tells a full queue from a hang.
		s.Begin(beside, Readiness)
	}
	if !session.Await(ctx, done, hangsAfter-readinessWait) {
		s.Begin(beside, func(ctx context.Context, s *session.Session) {
			// If the same request is answered at once, a balancer gave the first to a dead apiserver.
			if again := s.Send(ctx, sender.Control()); again.OK() && again.Elapsed < s.SlowAfter && !session.Await(ctx, done, s.SlowAfter) {
				giveUp()
			}
		})
	}
	<-done
	return response
}

// controlOverNewConnection has a handshake that needs no token, so it tells a stalled link from a slow authenticator.
func controlOverNewConnection(ctx context.Context, s *session.Session) {
	p := sender.Control()
	p.Via = s.Client().Fork()
	defer p.Via.Close()
	s.Send(ctx, p)
}

// overOthers gives use a probe for each further connection, and then closes those that were not adopted.
func overOthers(s *session.Session, inAll int, request apiclient.Request, use func(sender.Probe)) {
	var probes []sender.Probe
	for n := 2; n <= inAll; n++ {
		p := sender.NewProbe(evidence.ProbeConnection, "connection "+strconv.Itoa(n), request)
		p.Via = s.Client().Fork()
		probes = append(probes, p)
	}
	session.Each(probes, func(p sender.Probe) {
		use(p)
		if p.Via != s.Client() {
			p.Via.Close()
		}
	})
}

// findWorking tries fresh connections, since a balancer may have only one bad backend.
func findWorking(ctx context.Context, s *session.Session, inAll int, failed apiclient.Response) apiclient.Response {
	best := failed
	var adopt sync.Once
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	overOthers(s, inAll, samples.Version(s).Request, func(p sender.Probe) {
		if failed.Dial != nil && failed.Dial.StoppedAt != "" {
			p.Patience = secondDialWait(failed)
		}
		response := s.Send(ctx, p)
		if response.Answered() && response.Code != http.StatusUnauthorized && response.Code < http.StatusInternalServerError {
			adopt.Do(func() {
				best = response
				s.Adopt(p.Via)
				time.AfterFunc(session.AnswerWait, cancel)
			})
		}
	})
	return best
}

// secondDialWait is short after a dial that timed out, which need not be waited out again: a good one is quick.
// After one that was refused, it leaves time for an apiserver whose authenticator or authorizer is failing too.
func secondDialWait(failed apiclient.Response) time.Duration {
	if probeset.WholeTime(evidence.Probe{Exchange: failed.Exchange}) >= session.ShortWait {
		return session.ShortWait
	}
	return 2 * firstWait
}

// CheckStillThere follows an unanswered request with one on a new connection. It
// tells a server that went away during the run from a stage that hangs.
func CheckStillThere(ctx context.Context, s *session.Session) {
	var unanswered, answeredSince time.Time
	gone := false
	for _, p := range s.Sent() {
		if p.Kind == evidence.ProbeParting {
			gone = !p.Answered()
		}
		switch ended := p.Start.Add(p.Elapsed); {
		case p.Answered() && p.Start.After(answeredSince):
			answeredSince = p.Start
		case p.Kind == evidence.ProbeControl && p.Pending && p.Elapsed < s.FirstAnswer:
			// The end of the probes cut it off before an answer was due.
		case (p.Pending || p.Broken) && ended.After(unanswered):
			unanswered = ended
		}
	}
	if gone || !unanswered.After(answeredSince) || ctx.Err() != nil {
		return
	}
	for range connectionsAfterRefusal {
		// A connection that fails at once may have met a balancer's one bad backend.
		if response := partingRequest(ctx, s); response.Answered() || response.Pending {
			return
		}
	}
}

func partingRequest(ctx context.Context, s *session.Session) apiclient.Response {
	p := sender.URL(evidence.ProbeParting, livez)
	if s.APIOnly {
		p.Request = sender.Control().Request
	}
	p.Via, p.Patience, p.Urgent = s.Client().Fork(), s.Patience(session.AnswerWait), true
	defer p.Via.Close()
	return s.Send(ctx, p)
}

var readyLine = regexp.MustCompile(`(?m)^\[([+-])\](\S+) `)

// A server that is starting fails dozens of checks for one reason.
const maxReasons = 4

// Readiness reads /readyz, and asks each failing check for the reason that the list withholds.
func Readiness(ctx context.Context, s *session.Session) {
	response := s.Send(ctx, sender.URL(evidence.ProbeReady, apiclient.Get("/readyz").With("verbose", "true").Caller()))
	lines := readyLine.FindAllStringSubmatch(cmp.Or(string(response.Body), response.Message), -1)
	checks := make([]evidence.ReadyCheck, len(lines))
	var failing []*evidence.ReadyCheck
	for i, line := range lines {
		checks[i] = evidence.ReadyCheck{Name: line[2], Failed: line[1] == "-"}
		if checks[i].Failed && len(failing) < maxReasons {
			failing = append(failing, &checks[i])
		}
	}
	session.Each(failing, func(check *evidence.ReadyCheck) {
		reason := s.Send(ctx, sender.Lookup(apiclient.Get("/readyz/"+check.Name)))
		check.Failed = !reason.OK()
		if reason.Code == http.StatusInternalServerError {
			check.Reason = strings.TrimPrefix(reason.Message, "internal server error: ")
		}
	})
	if len(checks) > 0 {
		s.Note(func(run *evidence.Run) { run.Readiness = checks })
	}
}
