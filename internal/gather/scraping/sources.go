package scraping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/metrics"
)

// Source is where a webhook's server exports its own metrics: a path through
// the apiserver's proxy, or a URL that is dialled without credentials.
type Source struct {
	webhook, label, proxyPath string
	// tlsPath is tried when a port that we found ourselves does not answer plain HTTP.
	tlsPath string
	url     *url.URL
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
		return Source{}, errors.New("write <webhook>=namespace/service:port or <webhook>=http://host:port/metrics")
	}
	address.Path = cmp.Or(address.Path, "/metrics")
	// The label leaves out a password or token that the URL may carry.
	return Source{webhook: webhook, label: address.Scheme + "://" + address.Host + redact.Path(address.Path), url: address}, nil
}

func throughProxy(webhook string, resource schema.GroupVersionResource, namespace, nameAndPort string) Source {
	return Source{
		webhook: webhook, label: fmt.Sprintf("%s %s/%s", strings.TrimSuffix(resource.Resource, "s"), namespace, nameAndPort),
		proxyPath: apiclient.Path(resource, namespace, nameAndPort) + "/proxy/metrics",
	}
}

// findSources has one source for each ready pod behind a Service. Its own address would reach another pod each time.
func findSources(ctx context.Context, s *session.Session, service evidence.ServicePort) (sources []Source, err error) {
	request := apiclient.List(discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), service.Namespace).Cached()
	list := session.Lookup[discoveryv1.EndpointSliceList](ctx, s, request.With("labelSelector", discoveryv1.LabelServiceName+"="+service.Name))
	_, pods := catalog.BackendWithPods(service.Namespace, service.Name, list.Items)
	if len(pods) == 0 {
		return nil, errors.New("no ready pod was found behind its Service")
	}
	first := session.Lookup[corev1.Pod](ctx, s, apiclient.Object(session.Pods, service.Namespace, pods[0]).Cached())
	port := metricsPort(ctx, s, service, first)
	if port == 0 {
		return nil, errors.New("no port named metrics was found beside its Service")
	}
	for _, pod := range pods {
		address := fmt.Sprintf("%s:%d", pod, port)
		source := throughProxy("", session.Pods, service.Namespace, address)
		source.tlsPath = throughProxy("", session.Pods, service.Namespace, "https:"+address).proxyPath
		sources = append(sources, source)
	}
	return sources, nil
}

// metricsPort looks for a port named for metrics on the pod, or else on a Service that selects it. It is 0 if there is none.
func metricsPort(ctx context.Context, s *session.Session, of evidence.ServicePort, pod corev1.Pod) int32 {
	named := map[string]int32{}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if strings.Contains(port.Name, "metrics") {
				return port.ContainerPort
			}
			named[port.Name] = port.ContainerPort
		}
	}
	for _, service := range session.Lookup[corev1.ServiceList](ctx, s, apiclient.List(session.Services, of.Namespace).Cached()).Items {
		samePods := len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		for _, port := range service.Spec.Ports {
			if (samePods || service.Name == of.Name) && strings.Contains(service.Name+port.Name, "metrics") {
				return cmp.Or(port.TargetPort.IntVal, named[port.TargetPort.StrVal])
			}
		}
	}
	return 0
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
