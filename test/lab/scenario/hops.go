package scenario

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// slowAndFlaky takes its time over every call, and fails the first of each two.
func slowAndFlaky(l *lab.Lab) {
	var calls counters
	validator(lab.Webhook{URL: l.Serve(lab.Reviewer(func(ctx context.Context, review *admissionv1.AdmissionReview) error {
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		lab.Sleep(ctx, slow)
		if calls.next(review.Request.Name)%2 == 1 {
			return errors.New("this replica is broken")
		}
		return nil
	}))})(l)
}

// unknownError stands in for the apiserver, since no fault of a real one gives an error that we do not know.
func unknownError(hits func(*http.Request) bool) func(*lab.Lab) {
	return func(l *lab.Lab) {
		l.Gateway(l.Start().Client, func(w http.ResponseWriter, r *http.Request) bool {
			if !hits(r) {
				return false
			}
			w.Header().Set("Audit-Id", r.Header.Get("Audit-Id"))
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = io.WriteString(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":500,"message":"the flux capacitor is empty"}`)
			return true
		})
	}
}

// failsInTurn is a gateway that balances requests, and gives every nth to a backend that cannot serve it.
func failsInTurn(n int64, code int, contentType, body string) func(*lab.Lab) {
	return func(l *lab.Lab) {
		var turn atomic.Int64
		l.Gateway(l.Client, func(w http.ResponseWriter, _ *http.Request) bool {
			if turn.Add(1)%n != 0 {
				return false
			}
			w.Header().Set("Content-Type", contentType)
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
			return true
		})
	}
}

const unavailableStatus = `{"kind":"Status","apiVersion":"v1","status":"Failure","code":503,` +
	`"message":"the server is currently unable to handle the request"}`

// oddOneFirst balances over the lab's apiserver and one that differ sets up, which gets the first connection.
func oddOneFirst(differ func(*lab.Lab)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		differ(l)
		l.Client.Server = "https://" + l.Relay(nil, l.AddAPIServer(), l.Address())
	}
}

func keyPairFlags(l *lab.Lab, certificate, key string, pair lab.KeyPair) {
	l.Flag(certificate, l.File("*.crt", string(pair.Cert)))
	l.Flag(key, l.File("*.key", string(pair.Key)))
}

func untrustedCertificate(l *lab.Lab) {
	keyPairFlags(l, "tls-cert-file", "tls-private-key-file", l.NewAuthority("new-ca").Issue(lab.Validity{}, "kube-apiserver"))
}

func otherClientCA(l *lab.Lab) {
	l.Flag("client-ca-file", l.File("ca-*.crt", string(l.NewAuthority("new-ca").PEM)))
}

func otherBuild(l *lab.Lab) {
	running, err := l.Admin.Discovery().ServerVersion()
	l.Must(err)
	release, _, _ := strings.Cut(running.GitVersion, "-")
	l.Flag("version", release+"-next")
}

func serveFlagz(l *lab.Lab) { l.Flag("feature-gates", "ComponentFlagz=true") }

// unreachedAPIServer is the Lease of an apiserver on another host. Those of the lab share a host, and so one Lease.
func unreachedAPIServer(l *lab.Lab) {
	l.Apply(`
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: apiserver-other, namespace: kube-system, labels: {apiserver.kubernetes.io/identity: kube-apiserver}}
spec: {leaseDurationSeconds: 3600, renewTime: "` + time.Now().Add(time.Hour).UTC().Format(metav1.RFC3339Micro) + `"}`)
}

const gizmos = "v1.gizmos.example.com"

// frontProxyRefused has an aggregated server refuse the certificate of the first of two apiservers.
// It lets their checks of its availability pass, which would otherwise flip the APIService's condition back and forth.
func frontProxyRefused(l *lab.Lab) {
	l.Flag("enable-aggregator-routing", "false")
	keyPairFlags(l, "proxy-client-cert-file", "proxy-client-key-file", l.CA.Issue(lab.Validity{}, "stranger"))
	l.Start()
	keyPairFlags(l, "proxy-client-cert-file", "proxy-client-key-file", l.CA.Issue(lab.Validity{}, "front-proxy-client"))
	second := l.AddAPIServer()

	pair := l.CA.Issue(lab.Validity{}, "gizmos")
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	l.Must(err)
	listener := tls.NewListener(l.Listen(), &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAnyClientCert})
	go func() { _ = http.Serve(listener, http.HandlerFunc(serveGizmos)) }()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	l.Must(err)
	l.Apply(`
apiVersion: v1
kind: Service
metadata: {name: gizmos}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: ` + gizmos + `}
spec:
  {group: gizmos.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
   insecureSkipTLSVerify: true, service: {namespace: default, name: gizmos, port: ` + port + `}}`)
	for address, want := range map[string]int{l.Address(): http.StatusUnauthorized, second: http.StatusOK} {
		caller := l.Caller(l.At(address).Client)
		l.Eventually("the apiserver passes requests on", func(ctx context.Context) bool {
			return caller.Send(ctx, http.MethodGet, "/apis/gizmos.example.com/v1", "") == want
		})
	}
	l.Eventually("discovery has the gizmos", func(ctx context.Context) bool {
		const aggregatedDiscovery = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
		groups, _ := l.Admin.RESTClient().Get().AbsPath("/apis").SetHeader("Accept", aggregatedDiscovery).DoRaw(ctx)
		return strings.Contains(string(groups), "Gizmo")
	})
	balance(l, second)
}

func serveGizmos(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch ownCheck := strings.HasPrefix(r.Header.Get("X-Remote-User"), "system:"); {
	case r.TLS.PeerCertificates[0].Subject.CommonName != "front-proxy-client" && !ownCheck:
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Unauthorized","message":"Unauthorized","code":401}`)
	case r.URL.Path == "/apis/gizmos.example.com/v1":
		_, _ = io.WriteString(w, `{"kind":"APIResourceList","groupVersion":"gizmos.example.com/v1",
			"resources":[{"name":"gizmos","singularName":"gizmo","kind":"Gizmo","verbs":["get","list"]}]}`)
	default:
		http.NotFound(w, r)
	}
}

const deadIssuer = "https://" + lab.ClosedPort

func unreachableIssuer(l *lab.Lab) {
	l.Flag("oidc-issuer-url", deadIssuer)
	l.Flag("oidc-client-id", "lab")
	encode := base64.RawURLEncoding.EncodeToString
	l.Start()
	claims := fmt.Appendf(nil, `{"iss":%q,"sub":"ana","aud":"lab","exp":%d}`, deadIssuer, time.Now().Add(time.Hour).Unix())
	withToken(l, encode([]byte(`{"alg":"RS256"}`))+"."+encode(claims)+"."+encode([]byte("signature")))
}

// twoContainersOnADeadNode has a default container that the Pod lacks.
func twoContainersOnADeadNode(l *lab.Lab) {
	l.Start().AddNode(node, lab.ClosedPort)
	l.Apply(`
apiVersion: v1
kind: Pod
metadata: {name: web, annotations: {kubectl.kubernetes.io/default-container: gone}}
spec: {nodeName: ` + node + `, terminationGracePeriodSeconds: 0, containers: [{name: web, image: nginx}, {name: proxy, image: envoy}]}`)
}

func logReader(l *lab.Lab) {
	l.Grant("ana", "default", lab.Rule("get", "", "pods/log"))
	l.Client = l.User("ana")
}

func hangsOnRealWrites(l *lab.Lab) {
	validator(lab.Webhook{Resources: []string{"configmaps"}, Timeout: 30, Observe: func(ctx context.Context, request *admissionv1.AdmissionRequest) {
		if !*request.DryRun {
			lab.Sleep(ctx, time.Hour)
		}
	}})(l)
}

func hungCommits(l *lab.Lab) {
	link := l.RelayEtcd()
	developer(l.Start())
	link.Commits.Set(time.Hour)
}

func slowGateway(l *lab.Lab) {
	l.Gateway(l.Client, func(_ http.ResponseWriter, r *http.Request) bool {
		lab.Sleep(r.Context(), slow)
		return false
	})
}

// etcdLateForOne has a balancer give one connection in three to an apiserver whose way to etcd is slow.
func etcdLateForOne(delay time.Duration) func(*lab.Lab) {
	return func(l *lab.Lab) {
		link := l.RelayEtcd()
		late := l.AddAPIServer()
		l.Client.Server = "https://" + l.Relay(nil, l.Address(), late, l.Address())
		link.Requests.Set(delay)
	}
}

// strangerAddress serves a certificate that the user's kubeconfig does not trust.
func strangerAddress(l *lab.Lab) string {
	return strings.TrimPrefix(l.ServeAs(l.NewAuthority("new-ca").Issue(lab.Validity{}, "kube-apiserver"), http.NotFoundHandler()), "https://")
}

func twoKindsOfBadBackend(l *lab.Lab) {
	l.Client.Server = "https://" + l.Relay(nil, strangerAddress(l), lab.ClosedPort, l.Address())
}

// deadBackendAtTheEnd gives a dead backend the connection that follows a run's first six.
func deadBackendAtTheEnd(l *lab.Lab) {
	l.Client.Server = "https://" + l.Relay(nil, append(slices.Repeat([]string{l.Address()}, 6), lab.ClosedPort)...)
}

var (
	impatientWrite = words("--write --timeout=6s")
	canaryLeft     = []Finding{{Check: "canary-left"}}
)

// hops are faults that one hop, or one of several alike, has and the others do not.
var hops = []Scenario{
	{
		Name: "slow-and-flaky-webhook", Args: words("--ignore=webhook-slow"), Cause: Finding{"webhook-error", stage.Validating, policy},
		Maybe: []Finding{{Check: "webhook-slow"}}, Stage: slowAndFlaky,
	},
	{
		Name: "unknown-error-on-everything", Candidates: []string{string(stage.Network), string(stage.Authz)},
		Stage: unknownError(func(r *http.Request) bool { return strings.Count(r.URL.Path, "/") > 2 }),
	},
	{
		Name: "unknown-error-on-pods", Cause: Finding{"request-failed", stage.Mutating, ""},
		Stage: unknownError(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/pods") }),
	},
	{
		Name: "gateway-with-a-dead-backend", Cause: Finding{"connections-differ", stage.Network, ""},
		Stage: then(start, failsInTurn(3, http.StatusBadGateway, "text/html", "<html><title>502 Bad Gateway</title></html>")),
	},
	{
		Name: "gateway-with-an-unavailable-backend", Cause: Finding{"connections-differ", stage.Network, ""}, NeverSays: []string{"get apiservice"},
		Stage: then(start, failsInTurn(3, http.StatusServiceUnavailable, "application/json", unavailableStatus)),
	},
	{
		Name: "gateway-sheds-a-few", Cause: Finding{"connections-differ", stage.Network, ""},
		Stage: then(start, developer, failsInTurn(7, http.StatusServiceUnavailable, "text/plain", "no healthy upstream")),
	},
	{
		Name: "slow-webhook-behind-a-failing-gateway", Cause: Finding{"connections-differ", stage.Network, ""},
		Also:  []Finding{{"webhook-slow", stage.Mutating, injector}},
		Stage: then(amongFast(lab.Webhook{Delay: slow}), failsInTurn(5, http.StatusBadGateway, "text/plain", "upstream connect error")),
	},

	{
		Name: "one-apiserver-untrusted", Cause: Finding{"connections-differ", stage.TLS, ""}, Stage: then(start, oddOneFirst(untrustedCertificate)),
		Says: []string{"your kubeconfig fits the others", "new-ca"}, NeverSays: []string{"fetch the kubeconfig"},
	},
	{
		Name: "one-apiserver-lacks-the-client-ca", Cause: Finding{"connections-differ", stage.Authn, ""}, Stage: then(start, oddOneFirst(otherClientCA)),
		Says: []string{"a credential that the others accept"},
	},
	{
		Name: "slow-etcd-on-some-connections", Cause: Finding{"connections-differ", stage.Etcd, ""}, Stage: then(start, etcdLateForOne(slow)),
		Says: []string{"waits for etcd, and the others do not"},
	},
	{
		Name: "one-backend-dead-and-one-untrusted", Cause: Finding{Check: "connections-differ"}, Stage: then(start, twoKindsOfBadBackend),
		Also: []Finding{{"connections-differ", stage.Network, ""}, {"connections-differ", stage.TLS, ""}},
	},
	{
		Name: "slow-etcd-beside-a-dead-backend", Cause: Finding{"etcd-slow", stage.Etcd, "etcd"},
		Also: []Finding{{"connections-differ", stage.Network, ""}}, NeverSays: []string{`"symptomOf"`},
		Stage: func(l *lab.Lab) {
			slowEtcd(l, admin)
			l.Client.Server = "https://" + l.Relay(nil, l.Address(), lab.ClosedPort, l.Address())
		},
	},
	{
		Name: "throttled-beside-a-dead-backend", Cause: Finding{"throttled", stage.FlowControl, ""},
		Also: []Finding{{"connections-differ", stage.Network, ""}}, Says: []string{"to spare the apiserver"},
		Stage: func(l *lab.Lab) {
			oneSeat(l, Rejecting)
			developer(l)
			FillSeat(l, 2, time.Minute)
			l.Client.Server = "https://" + l.Relay(nil, l.Address(), lab.ClosedPort, l.Address())
		},
	},
	{
		Name: "hung-webhook-beside-a-dead-backend", Args: words("--timeout=6s"), Cause: Finding{Stage: stage.Validating, Culprit: policy},
		NeverSays: []string{"stopped answering"}, Stage: then(validator(lab.Webhook{Delay: time.Hour, Timeout: 30}), deadBackendAtTheEnd),
	},
	{
		Name: "apiservers-of-two-versions", Also: []Finding{{Check: "apiservers-differ"}}, Says: []string{"-next"},
		Stage: then(start, oddOneFirst(otherBuild), developer),
	},
	{
		Name: "apiservers-with-other-flags", Also: []Finding{{Check: "apiservers-differ"}}, Says: []string{"--enable-admission-plugins", "AlwaysPullImages"},
		Stage: then(serveFlagz, start, oddOneFirst(func(l *lab.Lab) { l.Flag("enable-admission-plugins", "AlwaysPullImages") })),
	},
	{
		Name: "an-apiserver-out-of-reach", OwnControlPlane: true, Says: []string{"Leases show 2 apiservers, and this run reached 1"},
		Stage: then(start, unreachedAPIServer),
	},

	{
		Name: "front-proxy-certificate-refused", Cause: Finding{"apiservice-unavailable", stage.Aggregation, gizmos},
		Says: []string{"front-proxy certificate on 1 of 2"}, Stage: frontProxyRefused,
	},
	{
		Name: "list-behind-a-refused-front-proxy", Args: words("list gizmos"), Cause: Finding{"aggregated-read", stage.Aggregation, gizmos},
		Says: []string{"front-proxy certificate"}, NeverSays: []string{"your client certificate"}, Stage: frontProxyRefused,
	},
	{
		Name: "oidc-issuer-unreachable", Cause: Finding{"credential-rejected", stage.Authn, ""}, Candidates: []string{"issuer " + deadIssuer},
		Says: []string{"cannot reach its issuer"}, NeverSays: []string{"revoked"}, Stage: unreachableIssuer,
	},

	{
		Name: "logs-of-a-missing-default-container", Args: logsOfWeb, Cause: Finding{"kubelet-unreachable", stage.Network, node},
		Stage: twoContainersOnADeadNode,
	},
	{
		Name: "logs-of-a-pod-that-may-not-be-read", Args: logsOfWeb, Cause: Finding{"kubelet-unreachable", stage.Network, ""},
		Stage: then(twoContainersOnADeadNode, logReader),
	},

	{
		Name: "slow-audit-behind-a-gateway", Cause: Finding{"audit-slow", stage.Audit, ""},
		Stage: tokenUser(auditBackend("blocking", lab.AuditEverything, developer, halfSlow), nginx(lab.Nginx{})),
	},
	{
		Name: "slow-gateway-beside-batched-audit", Cause: Finding{"network-slow", stage.Network, ""},
		Stage: then(serveFlagz, auditBackend("batch", lab.AuditEverything, slowGateway, delay)),
	},
	{
		Name: "canary-hangs-in-a-webhook", Args: impatientWrite, Candidates: []string{string(stage.Mutating), string(stage.Validating)},
		NeverSays: []string{"etcd, "}, Maybe: canaryLeft, Stage: then(hangsOnRealWrites, developer),
	},
	{Name: "canary-hangs-in-a-commit", Args: impatientWrite, Cause: Finding{Stage: stage.Etcd}, Maybe: canaryLeft, Stage: hungCommits},
	{
		Name: "queue-never-moves", Cause: Finding{"throttled", stage.FlowControl, ""}, NeverSays: []string{"cut short"},
		Stage: func(l *lab.Lab) {
			// A request waits in a queue for a quarter of this.
			l.Flag("request-timeout", "24s")
			oneSeat(l, Queueing)
			developer(l)
			FillSeat(l, 2, time.Minute)
		},
	},
}
