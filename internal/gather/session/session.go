// Package session is what the kinds of gathering share in one run: the sender, the settings and the evidence so far.
package session

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// A run sends at most 175 requests, beside the checks of its dry runs. Probes stop short of that, to leave room for the scrapes.
const budget, deepBudget = 154, 600

// The resources that several kinds of gathering use.
var (
	ConfigMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
	Secrets    = corev1.SchemeGroupVersion.WithResource("secrets")
	Pods       = corev1.SchemeGroupVersion.WithResource("pods")
	Services   = corev1.SchemeGroupVersion.WithResource("services")
	Namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
)

type Session struct {
	*sender.Sender
	evidence.Settings
	Namespace string
	Progress  func(step string)
	// FirstAnswer is how long the request that proved the connection took. It is set before any round.
	FirstAnswer time.Duration
	// RoundTrip is known once the first request has ended.
	RoundTrip time.Duration
	// APIOnly is true behind a gateway that passes /api and /apis, and keeps other paths to itself.
	APIOnly bool
	// WebhooksHidden is true when this user may not list the webhook configurations, or they are too many.
	WebhooksHidden atomic.Bool

	tasks sync.WaitGroup
	mu    sync.Mutex
	run   evidence.Run
}

func New(through *sender.Sender, settings evidence.Settings, namespace string, progress func(string)) *Session {
	if settings.Deep {
		through.Reset(deepBudget)
	} else {
		through.Reset(budget)
	}
	run := evidence.Run{Started: time.Now().UTC(), Settings: settings, Target: through.Client().Target(namespace)}
	return &Session{Sender: through, Settings: settings, Namespace: namespace, Progress: progress, run: run}
}

// Open is a session with the usual settings, for a command that makes no run. It dials nothing.
func Open(config *rest.Config) (*Session, error) {
	through, err := sender.New(config)
	if err != nil {
		return nil, err
	}
	return New(through, evidence.Settings{}, "", func(string) {}), nil
}

// Note changes the evidence. A list that Seen has handed out may be appended to or replaced, and not edited.
func (s *Session) Note(change func(*evidence.Run)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.run)
}

// Seen is the evidence so far, without its probes.
func (s *Session) Seen() (seen evidence.Run) {
	s.Note(func(run *evidence.Run) { seen = *run })
	seen.Credential.Plugin = cmp.Or(s.Client().PluginFailure(), seen.Credential.Plugin)
	return seen
}

// Finish returns the evidence, redacted, with every request in the order of sending.
func (s *Session) Finish(ctx context.Context) *evidence.Run {
	run := s.Seen()
	if ctx.Err() != nil {
		run.Cut = evidence.CutByInterrupt
	}
	return s.withProbes(run, s.Sent())
}

// SoFar is the evidence of a run that goes on, with the requests in flight as pending.
func (s *Session) SoFar() *evidence.Run {
	// The parts that Interim leaves out are still being edited, so they are left out before redaction reads them.
	run := s.withProbes(probeset.Interim(s.Seen()), append(s.Sent(), s.Waiting()...))
	return new(probeset.Interim(*run))
}

func (s *Session) withProbes(run evidence.Run, sent []sender.Probe) *evidence.Run {
	run.DryRuns = s.DryRuns()
	for _, p := range sent {
		p.Matches = s.Matching(p)
		run.Probes = append(run.Probes, p.Probe)
	}
	slices.SortStableFunc(run.Probes, func(a, b evidence.Probe) int { return a.Start.Compare(b.Start) })
	run.Requests, run.Elapsed = len(run.Probes), time.Since(run.Started)
	return redact.All(s.Client().Redactor(), &run)
}

// Lookup reads something that explains the probes. It is the zero value if that fails.
func Lookup[T any](ctx context.Context, s *Session, request apiclient.Request) T {
	value, _ := apiclient.Decode[T](s.Send(ctx, sender.Lookup(request)))
	return value
}

// Denied reports a clear no from an access review. Without an answer the probe itself has to find out.
func (s *Session) Denied(access evidence.Access) bool {
	return slices.ContainsFunc(s.Seen().Permissions, func(p evidence.Permission) bool {
		return p.Access == access && !p.Allowed && p.Error == ""
	})
}

// NamespaceLabels is nil for a namespace that was not read.
func (s *Session) NamespaceLabels(name string) labels.Set {
	for _, namespace := range s.Seen().Namespaces {
		if namespace.Name == name {
			return namespace.Labels
		}
	}
	return nil
}

// Complete adds what admission knows beside the request itself.
func (s *Session) Complete(request match.Request) match.Request {
	request.NamespaceLabels, request.User = s.NamespaceLabels(request.Namespace), ptr.Deref(s.Seen().User, evidence.User{})
	return request
}

// Meets predicts whether a probe meets a webhook.
func (s *Session) Meets(p sender.Probe, w evidence.Webhook) match.Result {
	return match.Webhook(w, s.Complete(*p.Admission))
}

// Matching lists the webhooks that a probe meets, or may.
func (s *Session) Matching(p sender.Probe) (refs []evidence.WebhookRef) {
	if p.Admission == nil {
		return nil
	}
	request := s.Complete(*p.Admission)
	for _, w := range s.Seen().Webhooks {
		if match.NamesGroup(w, request.Resource.Group) && match.Webhook(w, request).Verdict != match.No {
			refs = append(refs, w.WebhookRef)
		}
	}
	return refs
}

// AtTimeout reports a try that took just longer than the timeout of a webhook that it meets.
func (s *Session) AtTimeout(p sender.Probe) bool {
	met := s.Matching(p)
	return slices.ContainsFunc(s.Seen().Webhooks, func(w evidence.Webhook) bool {
		return slices.Contains(met, w.WebhookRef) && p.Elapsed >= w.Timeout && p.Elapsed-w.Timeout < s.RoundTrip+s.SlowAfter/2
	})
}
