package leads

import (
	"context"
	"net/http"
	"net/netip"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The allocator sets its gauge from a cache, which may lack the last few addresses that it handed out.
const nearlyExhausted = 10

// FailedServices looks at the Service range if a create has failed, or the allocator has nearly run out.
// The gauge alone is no proof: it misses what other apiservers have released.
func FailedServices(ctx context.Context, s *session.Session, history series.Set) {
	exhausted := history.Of(evidence.FreeServiceIPs).Where(func(gauge evidence.Series) bool { return gauge.Value <= nearlyExhausted })
	if len(exhausted) > 0 || history.Of(evidence.Requests).About("services").Doing("POST").Ending("500").Count() > 0 {
		ServiceRange(ctx, s, 1)
	}
}

// ServiceRange notes how full the IPv4 range of cluster IPs is, if it may lack room for some more. A dry run allocates none.
func ServiceRange(ctx context.Context, s *session.Session, wanted int) {
	ctx, cancel := context.WithTimeout(ctx, s.EtcdPatience())
	defer cancel()
	services := apiclient.List(session.Services, metav1.NamespaceAll)
	first := s.Send(ctx, sender.Lookup(services.With("limit", "1").Accepting(apiclient.MetadataList)))
	page, err := apiclient.Decode[metav1.PartialObjectMetadataList](first)
	if err != nil {
		return
	}
	ranges := serviceRanges(ctx, s)
	var found evidence.ServiceRange
	for _, prefix := range ranges {
		// The first and the last address are never handed out.
		found.CIDRs, found.Size = append(found.CIDRs, prefix.String()), found.Size+1<<(32-prefix.Bits())-2
	}
	if len(ranges) == 0 || int64(len(page.Items)+wanted)+ptr.Deref(page.RemainingItemCount, 0) <= found.Size {
		return
	}
	// Some of that count are headless, and take no address.
	for _, service := range session.Lookup[corev1.ServiceList](ctx, s, services.Cached()).Items {
		for _, ip := range service.Spec.ClusterIPs {
			address, _ := netip.ParseAddr(ip)
			if slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(address) }) {
				found.Used++
			}
		}
	}
	s.Note(func(run *evidence.Run) { run.ServiceRange = &found })
}

// serviceRanges do not overlap.
func serviceRanges(ctx context.Context, s *session.Session) (ranges []netip.Prefix) {
	response := s.Send(ctx, sender.Lookup(apiclient.List(networkingv1.SchemeGroupVersion.WithResource("servicecidrs"), "").Cached()))
	list, _ := apiclient.Decode[networkingv1.ServiceCIDRList](response)
	var written []string
	for _, item := range list.Items {
		written = append(written, item.Spec.CIDRs...)
	}
	if len(written) == 0 && (response.OK() || response.Code == http.StatusNotFound) {
		written = rangeInRefusal(ctx, s)
	}
	var all []netip.Prefix
	for _, cidr := range written {
		if prefix, err := netip.ParsePrefix(cidr); err == nil && prefix.Addr().Is4() {
			all = append(all, prefix)
		}
	}
	slices.SortStableFunc(all, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() })
	for _, prefix := range all {
		if !slices.ContainsFunc(ranges, prefix.Overlaps) {
			ranges = append(ranges, prefix)
		}
	}
	return ranges
}

var validRange = regexp.MustCompile(`The range of valid IPs is ([\d./]+)`)

// rangeInRefusal is for releases before 1.33, which tell their range only to a Service that asks for an address outside it.
func rangeInRefusal(ctx context.Context, s *session.Session) []string {
	const documentationAddress = "192.0.2.1"
	service := corev1.Service{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "reqpath-probe-"},
		Spec:       corev1.ServiceSpec{ClusterIP: documentationAddress, Ports: []corev1.ServicePort{{Port: 80}}},
	}
	request := apiclient.Post(apiclient.Path(session.Services, s.Namespace, ""), service).DryRun()
	if found := validRange.FindStringSubmatch(s.Send(ctx, sender.Lookup(request)).Message); found != nil {
		return found[1:]
	}
	return nil
}
