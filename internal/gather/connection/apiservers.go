package connection

import (
	"context"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"

	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Compare repeats the uncached read on fresh connections, which may reach other apiservers, and notes how those differ.
func Compare(metricsReadable func() bool) session.Task {
	return func(ctx context.Context, s *session.Session) {
		if slices.ContainsFunc(s.Sent(), func(p sender.Probe) bool { return p.Kind == evidence.ProbeConnection }) {
			return
		}
		if s.Throttled() {
			// One dead apiserver may be why the rest are full. Flow control exempts this request.
			overOthers(s, connections, livez, func(p sender.Probe) {
				p.Patience, p.Urgent = s.Patience(session.ShortWait), true
				s.Send(ctx, p)
			})
			return
		}
		c := &comparison{Session: s, privileged: metricsReadable()}
		own := s.Begin(ctx, c.countLeases, func(ctx context.Context, _ *session.Session) { c.describe(ctx, nil) })
		overOthers(s, connections, samples.UncachedRead(s).Request, func(read sender.Probe) { c.visit(ctx, read) })
		<-own
	}
}

// comparison is one look at the apiservers behind an address.
type comparison struct {
	*session.Session
	// privileged is true for a user who may read /metrics. The same role grants /flagz.
	privileged bool
	// described has the start time of each apiserver that has been asked about itself.
	described sync.Map
}

func (c *comparison) visit(ctx context.Context, read sender.Probe) {
	read.Patience = c.EtcdPatience()
	response := c.Send(ctx, read)
	connected := probeset.Connected(evidence.Probe{Exchange: response.Exchange})
	var tasks []session.Task
	if response.Answered() && response.Code != http.StatusUnauthorized {
		tasks = append(tasks, func(ctx context.Context, _ *session.Session) { c.describe(ctx, read.Via) })
	}
	// A gateway picks an apiserver for each request, so its connections are not worth a closer look.
	if connected && response.Elapsed-c.quickestRead() >= c.SlowAfter && !c.Controls().Gateway {
		// A request that needs no etcd tells a slow apiserver from one with a slow way to etcd.
		control := sender.Lookup(sender.Control().Request).About(read.Subject)
		control.Via, control.Patience = read.Via, c.Patience(session.ShortWait)
		tasks = append(tasks, session.Sending(control))
		if !probeset.LongWait(response.Elapsed, c.SlowAfter) {
			tasks = append(tasks, session.Sending(read))
		}
	}
	<-c.Begin(ctx, tasks...)
}

// quickestRead is the least time of an uncached read on the main connection.
func (c *comparison) quickestRead() time.Duration {
	quickest := c.Timeout
	for _, p := range c.Sent() {
		if p.Kind == evidence.ProbeUncachedRead {
			quickest = min(quickest, p.Elapsed)
		}
	}
	return quickest
}

// describe asks the apiserver behind a connection about itself, unless it is known to have been asked. Via is nil for the main connection.
func (c *comparison) describe(ctx context.Context, via *apiclient.Client) {
	// Where every request is slow, asking each connection would hold up a verdict that is already clear.
	slow := c.FirstAnswer >= c.SlowAfter
	if c.privileged && (via != nil || !slow) {
		process := scraping.Identify(ctx, c.Session, via)
		// A gateway may give each request of a connection to another apiserver.
		if _, known := c.described.LoadOrStore(process, true); known && process != 0 && !c.Controls().Gateway {
			return
		}
	}
	if slow && via != nil {
		return
	}
	get := func(p sender.Probe) apiclient.Response {
		p.Via, p.Patience = via, c.Patience(session.ShortWait)
		return c.Send(ctx, p)
	}
	var found evidence.APIServer
	var asking sync.WaitGroup
	asking.Go(func() { session.Each(c.aggregatedAPIs(), func(p sender.Probe) { get(p) }) })
	if !c.APIOnly {
		asking.Go(func() { found.Version = versionIn(get(sender.Lookup(apiclient.Get("/version")))) })
	}
	if release, err := version.ParseGeneric(c.Seen().Version); c.privileged && err == nil && release.Minor() >= flagzFrom {
		asking.Go(func() { found.Flags = flagsIn(get(sender.Lookup(apiclient.Get("/flagz").Accepting("text/plain")))) })
	}
	if asking.Wait(); found.Version == "" {
		return
	}
	c.Note(func(run *evidence.Run) {
		if !slices.ContainsFunc(run.Servers, func(other evidence.APIServer) bool { return reflect.DeepEqual(other, found) }) {
			run.Servers = append(run.Servers, found)
		}
	})
}

func versionIn(response apiclient.Response) string {
	info, _ := apiclient.Decode[apiversion.Info](response)
	if emulated := info.EmulationMajor + "." + info.EmulationMinor; info.EmulationMinor != "" && !strings.HasPrefix(info.GitVersion, "v"+emulated+".") {
		return info.GitVersion + " as " + emulated
	}
	return info.GitVersion
}

// Each apiserver shows the same certificate to every aggregated server, so a few of those will do.
const aggregatedAPIsTried = 2

// aggregatedAPIs are reads that the apiserver passes on. An APIService is available once any one apiserver gets through.
func (c *comparison) aggregatedAPIs() (probes []sender.Probe) {
	for _, service := range c.Seen().APIServices {
		release, group, _ := strings.Cut(service.Name, ".")
		if !service.Unavailable && len(probes) < aggregatedAPIsTried {
			probes = append(probes, sender.NewProbe(evidence.ProbeAggregated, service.Name, apiclient.Get("/apis/"+group+"/"+release)))
		}
	}
	return probes
}

// /flagz is behind a feature gate from this release, and on from 1.36.
const flagzFrom = 32

// The separator is chosen at random, to warn that the format may change.
var flagLine = regexp.MustCompile(`(?m)^([a-z-]+)(?:: |[:= ])(.*)$`)

// keptFlags change what happens to a request. Those that name a file are kept only as set or not.
var keptFlags = []string{
	"audit-log-mode", "audit-log-path", "audit-policy-file", "audit-webhook-config-file", "audit-webhook-mode",
	"authentication-config", "authentication-token-webhook-config-file", "authorization-config", "authorization-mode",
	"disable-admission-plugins", "enable-admission-plugins", "encryption-provider-config", "feature-gates", "runtime-config",
}

func flagsIn(flagz apiclient.Response) map[string]string {
	if !flagz.OK() {
		return nil
	}
	flags := map[string]string{}
	for _, line := range flagLine.FindAllStringSubmatch(string(flagz.Body), -1) {
		name, value := line[1], strings.TrimSpace(line[2])
		isFile := name != "runtime-config" && (strings.HasSuffix(name, "-file") || strings.HasSuffix(name, "-path") || strings.HasSuffix(name, "-config"))
		if isFile && value != "" {
			value = "set"
		}
		if slices.Contains(keptFlags, name) {
			flags[name] = value
		}
	}
	return flags
}

// An apiserver renews its Lease every 10 seconds, and one that is gone leaves it behind for an hour.
const leaseStaleAfter = time.Minute

func (c *comparison) countLeases(ctx context.Context, s *session.Session) {
	if !c.privileged {
		return
	}
	request := apiclient.List(coordinationv1.SchemeGroupVersion.WithResource("leases"), metav1.NamespaceSystem).Cached()
	p := sender.Lookup(request.With("labelSelector", "apiserver.kubernetes.io/identity=kube-apiserver")).About("leases of apiservers")
	p.Patience = s.Patience(session.ShortWait)
	response := s.Send(ctx, p)
	leases, _ := apiclient.Decode[coordinationv1.LeaseList](response)
	live := 0
	for _, lease := range leases.Items {
		if renewed := lease.Spec.RenewTime; renewed != nil && response.Date.Sub(renewed.Time) < leaseStaleAfter {
			live++
		}
	}
	s.Note(func(run *evidence.Run) { run.ServerLeases = live })
}
