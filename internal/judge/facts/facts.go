// Package facts derives from the evidence what many checks need: each probe's tries, what the apiservers counted,
// and which webhook or stage an error names. Nothing changes it afterwards. Package probeset defines the words.
package facts

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/platform"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Facts is the evidence, and what every check would otherwise derive from it again.
type Facts struct {
	evidence.Run
	Scope                Scope
	Say                  Phrases
	WarnAfter, SlowAfter time.Duration
	// Server is the address in the kubeconfig.
	Server url.URL
	// First is the run's first request over a connection that opened, if any did, and Reached whether an apiserver accepted any.
	First   evidence.Probe
	Reached bool
	// Lost is the request that found the server gone before the run's end, if one did.
	Lost *evidence.Probe
	// Now is the server's clock where it told it.
	Now       time.Time
	RoundTrip time.Duration
	// Controls is what the cheap requests show of the way to the server. Hung are the requests that a gateway lost.
	Controls probeset.Controls
	Hung     []evidence.Probe
	// Bounced are the requests that got one 5xx from a gateway or one of its backends, whatever they asked.
	Bounced  []evidence.Probe
	Platform platform.Platform
	// Dials are the connections that were opened.
	Dials []evidence.Dial

	// Sent is each of our requests with the webhooks that it matches, and Probed the same grouped by purpose.
	Sent   []evidence.Probe
	Probed []*Attempts
	rules  tries.Rules
	writes map[*evidence.Write]probeset.Purpose

	// During is what the apiservers counted in the run, window included, and Measured whether that is known.
	// SinceStart is the first scrape: totals since the apiserver started, and gauges.
	During, SinceStart series.Set
	Measured           bool
	// Intervals are the parts of During, each of one apiserver.
	Intervals []evidence.Interval
	// These two spare a search of During for each of hundreds of webhooks and plugins.
	admissionTimers map[evidence.Labels]series.Set
	timedNames      map[evidence.Labels][]string

	// PastLength is how long the part of a history is.
	PastLength time.Duration
	// Outage is set in the scope PastOutage.
	Outage *Outage
	// Screening lowers the counts that show a fault, for a step that may be too short to reach them by itself.
	Screening bool
}

// New derives the facts of a run, which it does not change.
func New(run *evidence.Run) *Facts {
	f := &Facts{
		Run: *run, Scope: ThisRun, Say: livePhrases, Now: run.Started,
		Server: url.URL{Host: run.Target.Server}, Reached: run.Version != "",
	}
	f.useSettings(run.Settings)
	if address, err := url.Parse(run.Target.Server); err == nil {
		f.Server = *address
	}
	for _, p := range f.Probes {
		f.Reached = f.Reached || p.FlowSchemaUID != "" || p.Kind == evidence.ProbeControl && p.OK() && p.Dial == nil
		if p.Dial != nil && p.Dial.StoppedAt == "" {
			f.Dials = append(f.Dials, *p.Dial)
		}
		if isReview := strings.HasSuffix(p.Access.Resource, "reviews"); isReview && f.MayHaveStaticWebhooks() {
			p.Matches = nil
		}
		if !probeset.Has(p.Kind, probeset.OfManifest) {
			f.Sent = append(f.Sent, p)
		}
	}
	if len(f.Sent) > 0 {
		leadWithOpenConnection(f.Sent)
		f.First = f.Sent[0]
		f.Now = cmp.Or(f.First.Date, f.Now)
	}
	f.addMetrics()
	f.addObjectWrites()
	f.rules = tries.NewRules(f.Sent, f.WarnAfter, f.SlowAfter)
	f.RoundTrip, f.Controls = f.rules.RoundTrip, f.rules.Controls
	f.Platform = platform.Detect(run, f.Server.Host, f.QuickestDial().Chain)
	f.Hung = f.findHangs()
	f.Bounced = f.findBounces()
	f.Lost = f.findLoss()
	f.groupAttempts()
	return f
}

func (f *Facts) useSettings(settings evidence.Settings) {
	f.Settings = settings
	f.WarnAfter = cmp.Or(settings.WarnAfter, evidence.DefaultWarnAfter)
	f.SlowAfter = cmp.Or(settings.SlowAfter, evidence.DefaultSlowAfter)
}

// FirstAnswered is the first request that an apiserver answered, or nil.
func (f *Facts) FirstAnswered() *evidence.Probe {
	if at := slices.IndexFunc(f.Sent, func(p evidence.Probe) bool { return p.Kind == evidence.ProbeVersion && p.Answered() }); at >= 0 {
		return &f.Sent[at]
	}
	return nil
}

// Net is a probe's time without the network's.
func (f *Facts) Net(p evidence.Probe) time.Duration { return max(p.Elapsed-f.RoundTrip, 0) }

// Grade judges a stage's time.
func (f *Facts) Grade(took time.Duration) finding.Status {
	switch {
	case took >= f.SlowAfter:
		return finding.Slow
	case took >= f.WarnAfter:
		return finding.Warn
	default:
		return finding.OK
	}
}

// Lookup finds our read of a resource's list or of a URL, or nil. If it was throttled, it finds the retry.
func (f *Facts) Lookup(verb, target string) (found *evidence.Probe) {
	for i := range f.Sent {
		p := &f.Sent[i]
		wanted := p.Access.Verb == verb && (p.Access.Resource == target || p.Access.URL == target)
		if wanted && !probeset.Has(p.Kind, probeset.TestsPath) && (found == nil || found.Code == http.StatusTooManyRequests) {
			found = p
		}
	}
	return found
}

// Listed reports whether a resource could be listed, so that an empty result means none.
func (f *Facts) Listed(resource string) bool {
	p := f.Lookup("list", resource)
	return p != nil && p.OK()
}

// Denied reports a review's clear no.
func (f *Facts) Denied(access evidence.Access) bool {
	return slices.ContainsFunc(f.Permissions, func(p evidence.Permission) bool { return p.Access == access && !p.Allowed && p.Error == "" })
}

// FailingCheck is the first failing check of /readyz whose name passes a test.
func (f *Facts) FailingCheck(matches func(name string) bool) (evidence.ReadyCheck, bool) {
	for _, check := range f.Readiness {
		if check.Failed && matches(check.Name) {
			return check, true
		}
	}
	return evidence.ReadyCheck{}, false
}

// IsEtcdCheck and IsKMSCheck pick out checks of /readyz.
func IsEtcdCheck(name string) bool { return strings.HasPrefix(name, "etcd") }
func IsKMSCheck(name string) bool  { return strings.HasPrefix(name, "kms-provider") }

// HasKMS reports whether /readyz lists a KMS plugin.
func (f *Facts) HasKMS() bool {
	return slices.ContainsFunc(f.Readiness, func(check evidence.ReadyCheck) bool { return IsKMSCheck(check.Name) })
}

// FlowSchema is the one that classified a probe. It has only its UID if the list could not be read.
func (f *Facts) FlowSchema(p evidence.Probe) evidence.FlowSchema {
	for _, schema := range f.FlowSchemas {
		if schema.UID == p.FlowSchemaUID {
			return schema
		}
	}
	return evidence.FlowSchema{UID: p.FlowSchemaUID}
}

// AtLeast reports whether the server is known to be Kubernetes 1.minor or later.
func (f *Facts) AtLeast(minor uint) bool {
	parsed, err := version.ParseGeneric(f.Version)
	return err == nil && parsed.Minor() >= minor
}

// From this release reviews skip webhooks, and webhooks from the apiserver's own files cannot be listed.
const staticWebhooksFrom = 37

// MayHaveStaticWebhooks reports whether the listed webhooks may not be all.
func (f *Facts) MayHaveStaticWebhooks() bool { return f.AtLeast(staticWebhooksFrom) }

// MayWaitForAudit is false where /flagz shows, for every apiserver that was reached, that no audit backend blocks a request.
func (f *Facts) MayWaitForAudit() bool {
	return len(f.Servers) == 0 || slices.ContainsFunc(f.Servers, func(server evidence.APIServer) bool {
		blocks := func(backend, mode string) bool {
			value, known := server.Flags[backend]
			return !known || value != "" && server.Flags[mode] != "batch"
		}
		return blocks("audit-log-path", "audit-log-mode") || blocks("audit-webhook-config-file", "audit-webhook-mode")
	})
}
