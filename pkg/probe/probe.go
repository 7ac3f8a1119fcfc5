// Package probe talks to a cluster and records what happened. It judges nothing: that is diagnose.Judge.
package probe

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/gather/apply"
	"github.com/reqpath/kubectl-reqpath/internal/gather/named"
	"github.com/reqpath/kubectl-reqpath/internal/gather/rounds"
	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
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
	// Interim, if set, is given the evidence so far twice a second, with the requests in flight as pending.
	Interim func(soFar *evidence.Run)
}

type (
	// Apply is a kubectl apply to follow by dry run: its Objects, and kubectl's flags
	// ServerSide, ForceConflicts, FieldManager and FieldValidation.
	Apply = apply.Options
	// Object is an Unstructured of a manifest, and its Source, such as "app.yaml:12". It is not modified.
	Object = manifest.Object
	// Request is one request to follow by reads and dry runs: a Verb, a Type such as "deploy", and a Name.
	Request = named.Request
	// WebhookMetrics says where one webhook's server exports its own metrics.
	WebhookMetrics = scraping.Source
)

// ParseWebhookMetrics reads WEBHOOK=namespace/service:port or WEBHOOK=URL.
func ParseWebhookMetrics(value string) (WebhookMetrics, error) {
	return scraping.ParseSource(value)
}

// Run probes the cluster until it is done, the timeout passes or ctx ends, and
// returns what it saw. A fault of the cluster is evidence; an error means that config is unusable,
// or that options.Request names nothing that the cluster has.
func Run(ctx context.Context, config *rest.Config, options Options) (*evidence.Run, error) {
	return rounds.Run(ctx, config, rounds.Options(options))
}
