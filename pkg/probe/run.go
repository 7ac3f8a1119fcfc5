// Package probe talks to a cluster and records what happened. It judges nothing.
package probe

import (
	"cmp"
	"context"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/gather/apply"
	"github.com/reqpath/kubectl-reqpath/internal/gather/named"
	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Options says what to examine. The zero value probes the namespace "default" with the usual thresholds.
type Options struct {
	evidence.Settings
	Namespace string
	// NamespaceChosen permits dry runs in a kube-* namespace, because the user asked for it by name.
	NamespaceChosen bool
	// WebhookMetrics says where webhooks keep their own metrics, when that cannot be found.
	WebhookMetrics []WebhookMetrics
	// Apply, if set, is followed by dry run in place of the sample objects.
	Apply *Apply
	// Request, if set, is followed in their place too. It is ignored beside Apply.
	Request *Request
	// Progress is told each step as it begins, and "" when the terminal is needed for a login.
	Progress func(step string)
	// Authenticated, if set, is called once the credential plugin has finished or was given up.
	Authenticated func()
}

// Apply is a kubectl apply to follow by dry run. Its fields mean what kubectl's flags do.
type Apply struct {
	Objects        []Object
	ServerSide     bool
	ForceConflicts bool
	// FieldManager defaults to kubectl's own.
	FieldManager string
	// FieldValidation is Strict, Warn or Ignore, and defaults to Strict.
	FieldValidation string
}

// Object is one object of a manifest. It is not modified.
type Object struct {
	*unstructured.Unstructured
	// Source says where it was written, such as "app.yaml:12".
	Source string
	// Remark, if any, is repeated beside the object's verdict.
	Remark string
}

// WebhookMetrics says where one webhook's server exports its own metrics.
type WebhookMetrics struct{ source scraping.Source }

// ParseWebhookMetrics reads WEBHOOK=namespace/service:port or WEBHOOK=URL.
func ParseWebhookMetrics(value string) (WebhookMetrics, error) {
	source, err := scraping.ParseSource(value)
	return WebhookMetrics{source}, err
}

// Run probes the cluster until it is done, the timeout passes or ctx ends, and
// returns what it saw. A fault of the cluster is evidence; an error means that config is unusable,
// or that options.Request names nothing that the cluster has.
func Run(ctx context.Context, config *rest.Config, options Options) (*evidence.Run, error) {
	if err := options.Request.validate(); err != nil {
		return nil, err
	}
	through, err := sender.New(config)
	if err != nil {
		return nil, err
	}
	defer through.Close()
	run := runOver(ctx, through, options)
	if run.Request != nil && run.Request.Mistake != "" {
		return nil, errors.New(run.Request.Mistake)
	}
	return run, nil
}

// runOver is one run over a sender, which may go on to serve others.
func runOver(ctx context.Context, through *sender.Sender, options Options) *evidence.Run {
	r := newRounds(through, options)
	r.gather(ctx, r.examine)
	return r.Finish(ctx)
}

func newRounds(through *sender.Sender, options Options) *rounds {
	options = options.withDefaults()
	s := session.New(through, options.Settings, options.Namespace, options.Progress)
	r := &rounds{Session: s, scraper: scraping.NewAPIServer(s), handlers: &scraping.Webhooks{Session: s}}
	r.authenticated = options.Authenticated
	for _, named := range options.WebhookMetrics {
		r.handlers.Named = append(r.handlers.Named, named.source)
	}
	if a := options.Apply; a != nil {
		r.apply = &apply.Input{
			ServerSide: a.ServerSide, ForceConflicts: a.ForceConflicts, FieldManager: a.FieldManager, FieldValidation: a.FieldValidation,
			NamespaceChosen: options.NamespaceChosen, Measured: r.scraper.Succeeded,
		}
		for _, object := range a.Objects {
			r.apply.Objects = append(r.apply.Objects, manifest.Object(object))
		}
		r.apply.Suspect = r.handlers.BeginAmong
		r.apply.List(s)
	}
	if q := options.Request; q != nil && options.Apply == nil {
		r.named = &named.Input{
			Verb: q.Verb, Type: q.Type, Name: q.Name, AllNamespaces: q.AllNamespaces, Replicas: q.Replicas, Measured: r.scraper.Succeeded,
		}
		r.named.Announce(s)
	}
	return r
}

func (o Options) withDefaults() Options {
	o.WarnAfter = cmp.Or(o.WarnAfter, evidence.DefaultWarnAfter)
	o.SlowAfter = cmp.Or(o.SlowAfter, evidence.DefaultSlowAfter)
	o.Timeout = cmp.Or(o.Timeout, evidence.DefaultTimeout)
	chosen := o.NamespaceChosen || o.Deep || o.Apply != nil || o.Request != nil
	if o.Namespace == "" || strings.HasPrefix(o.Namespace, "kube-") && !chosen {
		o.Namespace = metav1.NamespaceDefault
	}
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	return o
}
