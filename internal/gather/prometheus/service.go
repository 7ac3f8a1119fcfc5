package prometheus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
)

var (
	services = corev1.SchemeGroupVersion.WithResource("services")
	// serviceAddress is namespace/service:port, and perhaps the path before the API.
	serviceAddress = regexp.MustCompile(`^([a-z0-9-]+)/([a-z0-9-]+:[a-z0-9-]+)((?:/[\w:-]+)*)/?$`)
)

// IsService reports whether an address has the form that AtService takes.
func IsService(address string) bool { return serviceAddress.MatchString(address) }

// AtService prepares the way through the apiserver's proxy, which passes no credentials on. An empty address means the usual Service.
// The flags lead kubectl to the cluster.
func AtService(ctx context.Context, cluster *apiclient.Client, address string, flags []string) (_ *Server, err error) {
	if address == "" {
		if address, err = findService(ctx, cluster); err != nil {
			return nil, err
		}
	}
	parts := serviceAddress.FindStringSubmatch(address)
	proxy := apiclient.Path(services, parts[1], parts[2]) + "/proxy" + parts[3]
	get := func(ctx context.Context, endpoint string, query url.Values) (int, []byte, error) {
		request := apiclient.Get(proxy + endpoint).Caller()
		request.Query = query
		response := cluster.Do(ctx, request)
		if !response.OK() {
			return response.Code, nil, fmt.Errorf("through the apiserver's proxy: %w", response.Err())
		}
		return http.StatusOK, response.Body, nil
	}
	return &Server{name: address, get: get, redactor: cluster.Redactor(), otherWay: pastTheProxy(parts[1], parts[2], parts[3], flags)}, nil
}

// pastTheProxy says how to reach a Service that the proxy cannot. A NetworkPolicy does not apply to a port-forward.
func pastTheProxy(namespace, serviceAndPort, prefix string, flags []string) string {
	if namespace == "openshift-monitoring" {
		route := command.Kubectl(namespace, "get route thanos-querier -o %s", "jsonpath={.spec.host}").For(flags)
		return "OpenShift's needs a token, which the proxy does not pass on: use --prometheus=https://$(" + route + ") --prometheus-token-file=<(oc whoami -t)"
	}
	service, port, _ := strings.Cut(serviceAndPort, ":")
	forward := command.Kubectl(namespace, "port-forward %s %s", "service/"+service, "9090:"+port).For(flags)
	return "if a NetworkPolicy or a permission shuts the proxy out, run `" + forward + "`, and pass --prometheus=http://localhost:9090" + prefix
}

// usualNames are those of the operator, kube-prometheus, the Helm charts, Thanos and VictoriaMetrics, the likeliest first.
// The operator's own Service has no session affinity, so it comes after those that stand before the same Pods.
var usualNames = []string{
	"prometheus-k8s", "*-prometheus", "prometheus-operated", "*prometheus-server", "prometheus",
	"*thanos-query", "vmsingle-*", "*victoria-metrics-single-server",
}

var usualPorts = []string{"web", "http-web", "http", ""}

// A list of Services is read in pages of this size, and no further than this many.
const servicePage, servicePages = "500", 20

// findService returns the address of the Service that most likely is the cluster's Prometheus.
func findService(ctx context.Context, cluster *apiclient.Client) (string, error) {
	var found []corev1.Service
	request := apiclient.List(services, "").Caller().With("limit", servicePage)
	for range servicePages {
		page, err := apiclient.Decode[corev1.ServiceList](cluster.Do(ctx, request))
		if err != nil {
			return "", fmt.Errorf("looking for a Prometheus among the Services: %w; name one with --prometheus", err)
		}
		found = append(found, slices.DeleteFunc(page.Items, func(s corev1.Service) bool { return nameRank(s) < 0 || queryPort(s) == 0 })...)
		if page.Continue == "" {
			break
		}
		request = request.With("continue", page.Continue)
	}
	if len(found) == 0 {
		return "", errors.New("no Service has the usual name of a Prometheus: pass --prometheus=URL or --prometheus=namespace/service:port")
	}
	// Meshes and cost tools bring a Prometheus of their own.
	namespaceRank := func(s corev1.Service) int {
		return -slices.Index([]string{"prometheus", "observability", "monitoring"}, s.Namespace)
	}
	best := slices.MinFunc(found, func(a, b corev1.Service) int {
		return cmp.Or(namespaceRank(a)-namespaceRank(b), nameRank(a)-nameRank(b))
	})
	return fmt.Sprintf("%s/%s:%d", best.Namespace, best.Name, queryPort(best)), nil
}

func nameRank(service corev1.Service) int {
	return slices.IndexFunc(usualNames, func(pattern string) bool {
		matches, _ := path.Match(pattern, service.Name)
		return matches
	})
}

func queryPort(service corev1.Service) int32 {
	for _, name := range usualPorts {
		for _, port := range service.Spec.Ports {
			if port.Name == name {
				return port.Port
			}
		}
	}
	return 0
}
