package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/metrics"
)

// WebhookMetrics says where one webhook's server exports its own metrics.
type WebhookMetrics struct {
	webhook string
	source  handlerSource
}

// handlerSource is a path through the apiserver's proxy, or a URL that is dialled without credentials.
type handlerSource struct {
	label, proxyPath string
	url              *url.URL
}

var serviceTarget = regexp.MustCompile(`^([a-z0-9-]+)/((?:https?:)?[a-z0-9-]+:[a-z0-9-]+)$`)

// ParseWebhookMetrics reads WEBHOOK=namespace/service:port or WEBHOOK=URL.
func ParseWebhookMetrics(value string) (WebhookMetrics, error) {
	webhook, target, _ := strings.Cut(value, "=")
	if parts := serviceTarget.FindStringSubmatch(target); webhook != "" && parts != nil {
		return WebhookMetrics{webhook, throughProxy("services", parts[1], parts[2])}, nil
	}
	address, err := url.Parse(target)
	if err != nil || webhook == "" || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return WebhookMetrics{}, errors.New("write WEBHOOK=namespace/service:port or WEBHOOK=http://host:port/metrics")
	}
	if address.Path == "" {
		address.Path = "/metrics"
	}
	// The label leaves out a password or token that the URL may carry.
	return WebhookMetrics{webhook, handlerSource{label: address.Scheme + "://" + address.Host + address.Path, url: address}}, nil
}

func throughProxy(resource, namespace, nameAndPort string) handlerSource {
	return handlerSource{
		label:     fmt.Sprintf("%s %s/%s", strings.TrimSuffix(resource, "s"), namespace, nameAndPort),
		proxyPath: apiclient.Path(corev1.SchemeGroupVersion.WithResource(resource), namespace, nameAndPort) + "/proxy/metrics",
	}
}

// handlerScrape is a webhook's own totals from before the probes that call it.
type handlerScrape struct {
	webhook evidence.Webhook
	source  handlerSource
	before  metrics.HandlerTotals
	err     error
}

const maxHandlersFound = 3

// namedHandlerScrapes begins the scrapes that the user asked for.
func (g *gatherer) namedHandlerScrapes() (tasks []task) {
	webhooks := g.webhooks()
	for _, named := range g.WebhookMetrics {
		tasks = append(tasks, func(ctx context.Context) {
			at := slices.IndexFunc(webhooks, func(w evidence.Webhook) bool { return w.Name == named.webhook })
			if at < 0 {
				unknown := evidence.Webhook{WebhookRef: evidence.WebhookRef{Name: named.webhook}}
				g.beginHandlerScrape(ctx, unknown, named.source, errors.New("no webhook of this name could be read"))
				return
			}
			g.beginHandlerScrape(ctx, webhooks[at], named.source, nil)
		})
	}
	return tasks
}

// suspectHandlerScrapes finds and begins scrapes for the webhooks that only the probes to be repeated meet.
func (g *gatherer) suspectHandlerScrapes(again []probe) (tasks []task) {
	meetings := map[evidence.WebhookRef]int{}
	for _, p := range again {
		for _, ref := range g.matching(p) {
			meetings[ref]++
		}
	}
	suspects := slices.DeleteFunc(slices.Clone(g.webhooks()), func(w evidence.Webhook) bool {
		return meetings[w.WebhookRef] == 0 || w.Service == nil ||
			slices.ContainsFunc(g.WebhookMetrics, func(named WebhookMetrics) bool { return named.webhook == w.Name })
	})
	// A webhook with many rules also meets the probes that were fast.
	slices.SortStableFunc(suspects, func(a, b evidence.Webhook) int { return len(a.Rules) - len(b.Rules) })
	for _, w := range suspects[:min(len(suspects), maxHandlersFound)] {
		tasks = append(tasks, func(ctx context.Context) {
			source, err := g.findHandlerSource(ctx, w)
			g.beginHandlerScrape(ctx, w, source, err)
		})
	}
	return tasks
}

// findHandlerSource looks for a port named for metrics: on a ready pod, so that
// both scrapes reach one process, or else on a Service that selects the same pods.
func (g *gatherer) findHandlerSource(ctx context.Context, w evidence.Webhook) (handlerSource, error) {
	namespace, podName := w.Service.Namespace, ""
	g.locked(func() {
		for _, backend := range g.run.Backends {
			if backend.Namespace == namespace && backend.Name == w.Service.Name {
				podName = backend.Pod
			}
		}
	})
	if podName == "" {
		return handlerSource{}, errors.New("no ready pod was found behind its Service")
	}
	pod, _ := fetch[corev1.Pod](ctx, g, lookup("get", pods, apiclient.Get(apiclient.Path(pods, namespace, podName)).Cached()))
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if strings.Contains(port.Name, "metrics") {
				return throughProxy("pods", namespace, fmt.Sprintf("%s:%d", podName, port.ContainerPort)), nil
			}
		}
	}
	list, _ := fetch[corev1.ServiceList](ctx, g, lookup("list", services, apiclient.Get(apiclient.Path(services, namespace, "")).Cached()))
	for _, service := range list.Items {
		samePods := len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		for _, port := range service.Spec.Ports {
			if (samePods || service.Name == w.Service.Name) && strings.Contains(service.Name+port.Name, "metrics") {
				scheme := "http"
				if strings.Contains(port.Name, "https") {
					scheme = "https"
				}
				return throughProxy("services", namespace, fmt.Sprintf("%s:%s:%d", scheme, service.Name, port.Port)), nil
			}
		}
	}
	return handlerSource{}, errors.New("no port named metrics was found beside its Service")
}

func (g *gatherer) beginHandlerScrape(ctx context.Context, w evidence.Webhook, source handlerSource, err error) {
	begun := &handlerScrape{webhook: w, source: source, err: err}
	if err == nil {
		begun.before, begun.err = g.scrapeHandler(ctx, begun)
	}
	g.locked(func() { g.handlers = append(g.handlers, begun) })
}

func (g *gatherer) scrapeHandler(ctx context.Context, h *handlerScrape) (totals metrics.HandlerTotals, err error) {
	ctx, cancel := context.WithTimeout(ctx, g.patience(2*time.Second))
	defer cancel()
	read := func(response *http.Response) (err error) {
		totals, err = metrics.ReadHandler(response.Body, response.Header, h.webhook)
		return err
	}
	if h.source.url != nil {
		err = getWithoutCredentials(ctx, h.source.url, read)
		return totals, err
	}
	p := readURL(evidence.ProbeHandlerScrape, h.source.proxyPath)
	p.request = p.request.Accepting(metrics.Accept).Caller()
	err = g.stream(ctx, p, read).Err()
	return totals, err
}

func getWithoutCredentials(ctx context.Context, address *url.URL, read func(*http.Response) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", metrics.Accept)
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

func (g *gatherer) finishHandlerScrapes(ctx context.Context) {
	g.run.Handlers = make([]evidence.Handler, len(g.handlers))
	var tasks []task
	for i, h := range g.handlers {
		tasks = append(tasks, func(ctx context.Context) {
			handler, after, err := evidence.Handler{Webhook: h.webhook.Name, Source: h.source.label}, h.before, h.err
			if err == nil {
				after, err = g.scrapeHandler(ctx, h)
			}
			switch {
			case err != nil:
				handler.Problem = err.Error()
			case after.Calls == 0:
				handler.Problem = "it has no admission histogram that we know, or has never been called"
			case after.ProcessStart != h.before.ProcessStart || after.Calls < h.before.Calls:
				handler.Problem = "the two scrapes came from different processes"
			default:
				handler.Calls, handler.Total = after.Calls-h.before.Calls, after.Total-h.before.Total
			}
			g.run.Handlers[i] = handler
		})
	}
	g.round(ctx, 0, tasks...)
}
