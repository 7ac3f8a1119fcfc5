package sender

import (
	"context"
	"net/http"
	"path"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A proxy that reloads ends a connection once. One that ends it after each answer can never be checked.
	connectionsTried = 3
	// A balancer may spread one connection's requests over proxies that differ, so the first
	// write of each method that would change an object follows this many more checks.
	extraChecks = 7
)

// NoChange is a patch that changes nothing, and still passes both phases of admission. Stale is one that conflicts.
const (
	NoChange = "{}"
	Stale    = `{"metadata":{"resourceVersion":"` + apiclient.StaleVersion + `"}}`
)

// DryRuns says what kept the dry runs of this run from being sent, or from being dry.
func (s *Sender) DryRuns() evidence.DryRuns {
	s.mu.Lock()
	defer s.mu.Unlock()
	dryRuns := s.dryRuns
	dryRuns.Lost = s.Client().DryRunLoss()
	return dryRuns
}

// sendDryRun sends a dry run behind its check.
func (s *Sender) sendDryRun(ctx context.Context, p Probe) apiclient.Response {
	client, release := s.Client().Exclusive()
	defer release()
	for range connectionsTried {
		if client.NeedsCheck(p.Request) {
			answer, decided := client.Check(ctx, p.Request)
			if !decided {
				return s.inPlaceOfWrite(ctx, p, answer)
			}
			s.recordCheck(p, answer)
		}
		if wouldChange(p) && client.Passes(p.Request) {
			s.checkAgain(ctx, p)
		}
		response := client.Do(ctx, p.Request)
		if strings.Contains(response.Message, probeset.RefusedByStorage) {
			s.recordCheck(p, response)
			client.StopDryRuns("a create in " + p.Request.Path + " arrived as a real one, and only its resourceVersion kept it out of etcd")
			return Unsent(apiclient.DryRunLost)
		}
		if !response.Moved {
			return response
		}
	}
	return s.unconfirmed("the connection is closed after each answer, so no check holds for the request that follows it")
}

func wouldChange(p Probe) bool {
	body := string(p.Request.Body)
	return !p.Request.Creates() && body != NoChange && body != Stale && p.Kind != evidence.ProbeConflict
}

func (s *Sender) checkAgain(ctx context.Context, p Probe) {
	once, _ := s.checkedMethods.LoadOrStore(p.Request.Method, new(sync.Once))
	once.(*sync.Once).Do(func() {
		var checks sync.WaitGroup
		for range extraChecks {
			checks.Go(func() {
				answer, _ := s.Client().Check(ctx, p.Request)
				s.recordCheck(p, answer)
			})
		}
		checks.Wait()
	})
}

func (s *Sender) recordCheck(write Probe, answer apiclient.Response) {
	if answer.Withheld {
		return
	}
	// The refusal is ours, and says nothing about the cluster.
	answer.Message, answer.Causes, answer.Warnings = "", nil, nil
	s.record(NewProbe(evidence.ProbeDryRunCheck, "check before "+write.Subject, write.Request), answer.Exchange)
}

// inPlaceOfWrite takes a check that was refused early, by a gateway or a filter, for the answer that its write would get.
func (s *Sender) inPlaceOfWrite(ctx context.Context, p Probe, answer apiclient.Response) apiclient.Response {
	if p.Request.Method != http.MethodDelete {
		return answer
	}
	// The check of a delete names another object, and a Role may allow one name only.
	name := path.Base(p.Request.Path)
	if answer.Answered() && answer.Code == http.StatusForbidden && s.mayDelete(ctx, p) {
		s.recordCheck(p, answer)
		return s.unconfirmed("you may delete only certain names, so the check, which deletes one that does not exist, is forbidden")
	}
	checked, _, _ := strings.Cut(path.Base(answer.Path), "?")
	answer.Message = strings.ReplaceAll(answer.Message, checked, name)
	return answer
}

func (s *Sender) mayDelete(ctx context.Context, p Probe) bool {
	var review authorizationv1.SelfSubjectAccessReview
	review.Spec.ResourceAttributes = p.Request.Attributes()
	reviews := apiclient.Path(authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews"), "", "")
	question := NewProbe(evidence.ProbePermission, p.Subject, apiclient.Post(reviews, review))
	question.Urgent = true
	review, _ = apiclient.Decode[authorizationv1.SelfSubjectAccessReview](s.Send(ctx, question))
	return review.Status.Allowed
}

func (s *Sender) unconfirmed(why string) apiclient.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dryRuns.Unconfirmed = why
	return Unsent(apiclient.DryRunUnchecked)
}
