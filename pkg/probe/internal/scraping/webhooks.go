package scraping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/metrics"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/sender"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/session"
)

// Source is where a webhook's server exports its own metrics: a path through
// the apiserver's proxy, or a URL that is dialled without credentials.
type Source struct {
	webhook, label, proxyPath string
	url                       *url.URL
}

var serviceTarget = regexp.MustCompile(`^([a-z0-9-]+)/((?:https?:)?[a-z0-9-]+:[a-z0-9-]+)$`)

// ParseSource reads WEBHOOK=namespace/service:port or WEBHOOK=URL.
func ParseSource(value string) (Source, error) {
	webhook, target, _ := strings.Cut(value, "=")
	if parts := serviceTarget.FindStringSubmatch(target); webhook != "" && parts != nil {
		return throughProxy(webhook, session.Services, parts[1], parts[2]), nil
	}
	address, err := url.Parse(target)
	if err != nil || webhook == "" || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return Source{}, errors.New("write WEBHOOK=namespace/service:port or WEBHOOK=http://host:port/metrics")
	}
	address.Path = cmp.Or(address.Path, "/metrics")
	// The label leaves out a password or token that the URL may carry.
	return Source{webhook: webhook, label: address.Scheme + "://" + address.Host + address.Path, url: address}, nil
}

func throughProxy(webhook string, resource schema.GroupVersionResource, namespace, nameAndPort string) Source {
	return Source{
		webhook: webhook, label: fmt.Sprintf("%s %s/%s", strings.TrimSuffix(resource.Resource, "s"), namespace, nameAndPort),
		proxyPath: apiclient.Path(resource, namespace, nameAndPort) + "/proxy/metrics",
	}
}

// Webhooks scrapes webhooks' own servers, before and after the probes that call them.
type Webhooks struct {
	*session.Session
	// Named are the sources that the user gave.
	Named []Source

	mu    sync.Mutex
	begun []*handlerScrape
}

// handlerScrape is a webhook's own totals from before the probes.
type handlerScrape struct {
	webhook evidence.Webhook
	source  Source
	before  metrics.HandlerTotals
	err     error
}

// Each suspect costs up to four requests.
const maxSuspects = 3

// BeginNamed begins the scrapes that the user asked for.
func (h *Webhooks) BeginNamed(ctx context.Context, s *session.Session) {
	webhooks := s.Seen().Webhooks
	session.Each(h.Named, func(source Source) {
		begun := &handlerScrape{source: source}
		if at := slices.IndexFunc(webhooks, func(w evidence.Webhook) bool { return w.Name == source.webhook }); at >= 0 {
			begun.webhook = webhooks[at]
		} else {
			begun.webhook.Name, begun.err = source.webhook, errors.New("no webhook of this name could be read")
		}
		h.begin(ctx, begun)
	})
}

// BeginSuspects finds and begins scrapes for the webhooks that the probes to be repeated meet.
func (h *Webhooks) BeginSuspects(again []sender.Probe) session.Task {
	met := sets.New[evidence.WebhookRef]()
	for _, p := range again {
		met.Insert(h.Matching(p)...)
	}
	suspects := slices.DeleteFunc(slices.Clone(h.Seen().Webhooks), func(w evidence.Webhook) bool {
		named := slices.ContainsFunc(h.Named, func(source Source) bool { return source.webhook == w.Name })
		return named || w.Service == nil || !met.Has(w.WebhookRef)
	})
	// A webhook with many rules also meets the probes that were fast.
	slices.SortStableFunc(suspects, func(a, b evidence.Webhook) int { return len(a.Rules) - len(b.Rules) })
	return func(ctx context.Context, s *session.Session) {
		session.Each(suspects[:min(len(suspects), maxSuspects)], func(w evidence.Webhook) {
			source, err := findSource(ctx, s, w)
			h.begin(ctx, &handlerScrape{webhook: w, source: source, err: err})
		})
	}
}

// findSource looks for a port named for metrics: on a ready pod, so that
// both scrapes reach one process, or else on a Service that selects the same pods.
func findSource(ctx context.Context, s *session.Session, w evidence.Webhook) (Source, error) {
	namespace, podName := w.Service.Namespace, ""
	for _, backend := range s.Seen().Backends {
		if backend.Namespace == namespace && backend.Name == w.Service.Name {
			podName = backend.Pod
		}
	}
	if podName == "" {
		return Source{}, errors.New("no ready pod was found behind its Service")
	}
	pod := session.Lookup[corev1.Pod](ctx, s, apiclient.Object(session.Pods, namespace, podName).Cached())
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if strings.Contains(port.Name, "metrics") {
				return throughProxy(w.Name, session.Pods, namespace, fmt.Sprintf("%s:%d", podName, port.ContainerPort)), nil
			}
		}
	}
	list := session.Lookup[corev1.ServiceList](ctx, s, apiclient.List(session.Services, namespace).Cached())
	for _, service := range list.Items {
		samePods := len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		for _, port := range service.Spec.Ports {
			if (samePods || service.Name == w.Service.Name) && strings.Contains(service.Name+port.Name, "metrics") {
				scheme := "http"
				if strings.Contains(port.Name, "https") {
					scheme = "https"
				}
				return throughProxy(w.Name, session.Services, namespace, fmt.Sprintf("%s:%s:%d", scheme, service.Name, port.Port)), nil
			}
		}
	}
	return Source{}, errors.New("no port named metrics was found beside its Service")
}

func (h *Webhooks) begin(ctx context.Context, begun *handlerScrape) {
	begun.before, begun.err = h.scrape(ctx, begun)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.begun = append(h.begun, begun)
}

func (h *Webhooks) scrape(ctx context.Context, of *handlerScrape) (totals metrics.HandlerTotals, err error) {
	ctx, cancel := context.WithTimeout(ctx, h.Patience(session.ShortWait))
	defer cancel()
	p := metricsProbe(evidence.ProbeHandlerScrape, of.source.proxyPath)
	p.Read = func(response *http.Response) (err error) {
		totals, err = metrics.ReadHandler(response.Body, response.Header, of.webhook)
		return err
	}
	switch {
	case of.err != nil:
		err = of.err
	case of.source.url != nil:
		err = getWithoutCredentials(ctx, of.source.url, p.Read)
	default:
		err = h.Send(ctx, p).Err()
	}
	return totals, err
}

func getWithoutCredentials(ctx context.Context, address *url.URL, read func(*http.Response) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", metrics.Accept)
	request.Close = true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		// Unwrapped, because the wrapper quotes the whole URL.
		return errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("HTTP %d", response.StatusCode)
	}
	return read(response)
}

// Finish scrapes each again, and notes what it counted in between.
func (h *Webhooks) Finish(ctx context.Context) {
	session.Each(h.begun, func(begun *handlerScrape) {
		handler := evidence.Handler{Webhook: begun.webhook.Name, Source: begun.source.label}
		switch after, err := h.scrape(ctx, begun); {
		case err != nil:
			handler.Problem = err.Error()
		case after.Calls == 0:
			handler.Problem = "it has no admission histogram that we know, or has never been called"
		case after.ProcessStart != begun.before.ProcessStart || after.Calls < begun.before.Calls:
			handler.Problem = "the two scrapes came from different processes"
		default:
			handler.Calls, handler.Total = after.Calls-begun.before.Calls, after.Total-begun.before.Total
		}
		h.Note(func(run *evidence.Run) { run.Handlers = append(run.Handlers, handler) })
	})
}
