package origins

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Each costs a list, and two more reads if its namespace has a policy.
const mostServices = 8

// Isolations reads the NetworkPolicies before webhooks that have ready endpoints and may not be answering.
// A webhook that hangs may take the rest of the run, so this does not wait for the probes to end.
func Isolations(ctx context.Context, s *session.Session, probed <-chan struct{}) {
	var suspects []string
	stillWaiting := !session.Await(ctx, probed, s.Patience(s.SlowAfter))
	for _, p := range s.Sent() {
		if fault := probeset.FaultOf(p.Probe); fault.Kind == classify.WebhookTimeout || fault.Kind == classify.WebhookUnreachable {
			suspects = append(suspects, fault.Culprit)
		}
		for _, ref := range s.Matching(p) {
			if p.Elapsed >= s.SlowAfter {
				suspects = append(suspects, ref.Name)
			}
		}
	}
	if !stillWaiting && len(suspects) == 0 {
		return
	}
	var policies session.Shared[[]networkingv1.NetworkPolicy]
	apiServers := sync.OnceValue(func() []netip.Addr { return apiServerAddresses(ctx, s) })
	seen := s.Seen()
	session.Each(first(readyServices(seen, suspects), mostServices), func(service evidence.ServicePort) {
		present := policies.Get(service.Namespace, func() []networkingv1.NetworkPolicy {
			return list[networkingv1.NetworkPolicy](ctx, s, networkingv1.SchemeGroupVersion.WithResource("networkpolicies"), service.Namespace)
		})
		if len(present) == 0 {
			return
		}
		target, found := readTarget(ctx, s, service, backendOf(seen, service).Pod)
		if !found {
			return
		}
		if isolation, isolated := target.isolation(present, apiServers); isolated {
			s.Note(func(run *evidence.Run) { run.Origins.Isolations = append(run.Origins.Isolations, isolation) })
		}
	})
}

// readyServices has those of the suspects first.
func readyServices(seen evidence.Run, suspects []string) (services []evidence.ServicePort) {
	for _, suspected := range []bool{true, false} {
		for _, w := range seen.Webhooks {
			if w.Service != nil && slices.Contains(suspects, w.Name) == suspected && backendOf(seen, *w.Service).Ready > 0 &&
				!slices.Contains(services, *w.Service) {
				services = append(services, *w.Service)
			}
		}
	}
	return services
}

func backendOf(seen evidence.Run, service evidence.ServicePort) evidence.Backend {
	for _, backend := range seen.Backends {
		if backend.Namespace == service.Namespace && backend.Name == service.Name {
			return backend
		}
	}
	return evidence.Backend{}
}

// target is where the apiserver's calls to a Service end.
type target struct {
	service          evidence.ServicePort
	selector, labels labels.Set
	// Either of these may be unknown.
	portNumber int32
	portName   string
}

// readTarget makes do with the Service's selector where its Pod cannot be read.
func readTarget(ctx context.Context, s *session.Session, port evidence.ServicePort, podName string) (t target, found bool) {
	service, _ := apiclient.Decode[corev1.Service](read(ctx, s, apiclient.Object(session.Services, port.Namespace, port.Name)))
	t = target{service: port, selector: service.Spec.Selector, labels: service.Spec.Selector}
	for _, p := range service.Spec.Ports {
		if p.Port == port.Port {
			t.portNumber, t.portName = p.TargetPort.IntVal, p.TargetPort.StrVal
		}
	}
	if podName == "" {
		return t, len(t.labels) > 0
	}
	pod, err := apiclient.Decode[corev1.Pod](read(ctx, s, apiclient.Object(session.Pods, port.Namespace, podName)))
	if err == nil {
		t.labels = pod.Labels
	}
	for _, container := range pod.Spec.Containers {
		for _, p := range container.Ports {
			if p.ContainerPort == t.portNumber || p.Name != "" && p.Name == t.portName {
				t.portNumber, t.portName = p.ContainerPort, p.Name
			}
		}
	}
	// Policies do not apply to a Pod on its Node's network.
	return t, !pod.Spec.HostNetwork && (err == nil || len(t.labels) > 0)
}

// isolation follows the API's rule: a Pod that some policy selects for ingress accepts only what one of those policies allows.
func (t target) isolation(policies []networkingv1.NetworkPolicy, apiServers func() []netip.Addr) (found evidence.Isolation, isolated bool) {
	port := intstr.FromInt32(t.portNumber)
	if t.portNumber == 0 {
		port = intstr.FromString(t.portName)
	}
	found = evidence.Isolation{Service: t.service, PodPort: port.String(), PodLabels: t.selector}
	for _, policy := range policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err != nil || !selector.Matches(t.labels) || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			continue
		}
		found.Policies = append(found.Policies, policy.Name)
		for _, rule := range policy.Spec.Ingress {
			if len(rule.Ports) > 0 && !slices.ContainsFunc(rule.Ports, t.mayListenOn) {
				continue
			}
			admits := func(peer networkingv1.NetworkPolicyPeer) bool {
				return peer.IPBlock != nil && mayHold(*peer.IPBlock, apiServers())
			}
			if len(rule.From) == 0 || slices.ContainsFunc(rule.From, admits) {
				return found, false
			}
			found.AdmitsOthers = true
		}
	}
	slices.Sort(found.Policies)
	return found, len(found.Policies) > 0
}

func (t target) mayListenOn(p networkingv1.NetworkPolicyPort) bool {
	switch {
	case ptr.Deref(p.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP:
		return false
	case p.Port == nil:
		return true
	case p.Port.Type == intstr.String:
		return t.portName == "" || t.portName == p.Port.StrVal
	default:
		return t.portNumber == 0 || t.portNumber >= p.Port.IntVal && t.portNumber <= cmp.Or(ptr.Deref(p.EndPort, 0), p.Port.IntVal)
	}
}

// mayHold is true of any block where the addresses are not known.
func mayHold(block networkingv1.IPBlock, addresses []netip.Addr) bool {
	return len(addresses) == 0 || slices.ContainsFunc(addresses, func(address netip.Addr) bool {
		holds := func(cidr string) bool {
			prefix, err := netip.ParsePrefix(cidr)
			return err == nil && prefix.Contains(address)
		}
		return holds(block.CIDR) && !slices.ContainsFunc(block.Except, holds)
	})
}

func apiServerAddresses(ctx context.Context, s *session.Session) (addresses []netip.Addr) {
	request := apiclient.List(discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), metav1.NamespaceDefault)
	found, _ := items[discoveryv1.EndpointSlice](ctx, s, request.With("labelSelector", discoveryv1.LabelServiceName+"=kubernetes"))
	for _, slice := range found {
		for _, endpoint := range slice.Endpoints {
			if address, err := netip.ParseAddr(cmp.Or(endpoint.Addresses...)); err == nil {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}
