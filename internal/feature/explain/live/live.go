// Package live asks the cluster about the webhooks that an explanation names.
package live

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/feature/explain"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// mostServices bounds the requests that one run sends.
const mostServices = 10

// webhook is one of either phase.
type webhook struct {
	phase         stage.ID
	configuration string
	registration.ValidatingWebhook
}

// cluster is what has been read of the live cluster.
type cluster struct {
	client   *apiclient.Client
	flags    []string
	webhooks []webhook
	// complete is set when the configurations of both phases could be read.
	complete bool
	states   map[string]string
}

// AddWebhooks asks the cluster for the phase and state of each webhook that the report blames.
// What cannot be read becomes a note, and leaves the candidates as they are.
func AddWebhooks(ctx context.Context, client *apiclient.Client, r *explain.Report, flags []string) {
	if !slices.ContainsFunc(r.Explanations, func(e explain.Explanation) bool { return e.NamesWebhook }) {
		r.Notes = append(r.Notes, "--live asked nothing, since no admission webhook is named")
		return
	}
	c := cluster{client: client, flags: flags, complete: true, states: map[string]string{}}
	for _, phase := range []stage.ID{stage.Mutating, stage.Validating} {
		if err := c.readConfigurations(ctx, phase); err != nil {
			c.complete = false
			r.Notes = append(r.Notes, fmt.Sprintf("--live cannot read the %ss: %s", configurationKind(phase), reason(err)))
		}
	}
	for i := range r.Explanations {
		if e := &r.Explanations[i]; e.NamesWebhook {
			if note := c.describe(ctx, e); note != "" && !slices.Contains(r.Notes, note) {
				r.Notes = append(r.Notes, note)
			}
		}
	}
}

func reason(err error) string {
	if fault, known := classify.Message(err.Error()); known {
		return fault.Summary
	}
	return classify.PrintableName(err.Error())
}

func configurationKind(phase stage.ID) string {
	if phase == stage.Mutating {
		return "mutatingwebhookconfiguration"
	}
	return "validatingwebhookconfiguration"
}

func (c *cluster) readConfigurations(ctx context.Context, phase stage.ID) error {
	path := apiclient.Path(registration.SchemeGroupVersion.WithResource(configurationKind(phase)+"s"), "", "")
	// Both phases have the same JSON, but for a field that is not needed here.
	list, err := apiclient.Decode[registration.ValidatingWebhookConfigurationList](c.client.Do(ctx, apiclient.Get(path).Cached().Caller()))
	for _, configuration := range list.Items {
		for _, w := range configuration.Webhooks {
			c.webhooks = append(c.webhooks, webhook{phase, configuration.Name, w})
		}
	}
	return err
}

// describe fills in one explanation, and returns a note if its phase stays open.
func (c *cluster) describe(ctx context.Context, e *explain.Explanation) string {
	var phases []stage.ID
	var next []command.Command
	for _, w := range c.webhooks {
		if w.Name != e.Culprit || e.Stage != "" && e.Stage != w.phase {
			continue
		}
		phases = append(phases, w.phase)
		next = append(next, command.New("kubectl get %s %s -o yaml", configurationKind(w.phase), w.configuration))
		if service := w.ClientConfig.Service; service != nil && e.ID != classify.WebhookDenied {
			next = append(next, command.Kubectl(service.Namespace, "get pods -o wide"))
		}
		e.Webhooks = append(e.Webhooks, explain.Webhook{
			Stage: w.phase, Configuration: w.configuration, State: c.state(ctx, w.ClientConfig),
			FailurePolicy: string(ptr.Deref(w.FailurePolicy, "")), TimeoutSeconds: ptr.Deref(w.TimeoutSeconds, 0),
		})
	}
	if !c.complete {
		return ""
	}
	if len(phases) == 0 {
		return fmt.Sprintf("this cluster lists no webhook %s: it was removed, is hidden by the provider, or is in another cluster", e.Culprit)
	}
	if len(e.Policies) == 0 {
		e.Next = command.Lines(c.flags, next...)
	}
	if len(slices.Compact(phases)) > 1 {
		return fmt.Sprintf("webhook %s is configured in both phases, so its name cannot settle the stage", e.Culprit)
	}
	e.Stage, e.Candidates = phases[0], []stage.ID{}
	return ""
}

func (c *cluster) state(ctx context.Context, target registration.WebhookClientConfig) string {
	if target.Service == nil {
		// Only the host: a path may hold a token.
		address, err := url.Parse(ptr.Deref(target.URL, ""))
		if err != nil {
			return "served at a URL"
		}
		return "served at " + address.Host + ", whose state the cluster does not record"
	}
	name := target.Service.Namespace + "/" + target.Service.Name
	if c.states[name] == "" {
		if len(c.states) == mostServices {
			return "Service " + name + " was not checked"
		}
		c.states[name] = "Service " + name + " " + c.serviceState(ctx, target.Service)
	}
	return c.states[name]
}

func (c *cluster) serviceState(ctx context.Context, ref *registration.ServiceReference) string {
	path := apiclient.Path(corev1.SchemeGroupVersion.WithResource("services"), ref.Namespace, ref.Name)
	response := c.client.Do(ctx, apiclient.Get(path).Cached().Caller())
	service, err := apiclient.Decode[corev1.Service](response)
	switch {
	case response.Code == http.StatusNotFound:
		return "does not exist"
	case err == nil && service.Spec.Type == corev1.ServiceTypeExternalName:
		return "is an alias of " + service.Spec.ExternalName
	}
	request := apiclient.Get(apiclient.Path(discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), ref.Namespace, ""))
	list, err := apiclient.Decode[discoveryv1.EndpointSliceList](
		c.client.Do(ctx, request.With("labelSelector", discoveryv1.LabelServiceName+"="+ref.Name).Cached().Caller()))
	if err != nil {
		return "is in an unknown state: " + reason(err)
	}
	backend := catalog.Backend(ref.Namespace, ref.Name, list.Items)
	if backend.Endpoints == 0 {
		return "has no endpoints"
	}
	return fmt.Sprintf("has %d of %s ready", backend.Ready, text.Count(backend.Endpoints, "endpoint"))
}
