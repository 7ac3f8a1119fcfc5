package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
)

// Generous, because several labs may start at once on two cores.
const startTimeout = 2 * time.Minute

// A starting apiserver takes a whole core, and too many at once would slow the labs that are being measured.
var starting = make(chan struct{}, 2)

// Flag sets a kube-apiserver flag for servers that start after it.
func (l *Lab) Flag(name, value string) {
	l.pool = nil
	l.flags = append(l.flags, flagValue{name, value})
}

// EtcdFlag sets an etcd flag, before Start.
func (l *Lab) EtcdFlag(name, value string) {
	l.pool = nil
	l.etcd.Configure().Set(name, value)
}

func (l *Lab) prepareEtcd() {
	etcd := &envtest.Etcd{
		Path: l.launcher("etcd"), DataDir: filepath.Join(l.Dir, "etcd"),
		StartTimeout: startTimeout, Err: l.logFile("etcd"),
	}
	l.Must(os.Mkdir(etcd.DataDir, 0o700))
	l.T.Cleanup(func() { l.signal(etcd.Path, "KILL"); _ = etcd.Stop() })
	l.etcd = etcd
}

// launcher wraps a binary in a script that notes its process id, which envtest keeps to itself.
// It also answers envtest's "--help", which would cost a whole start of the binary, and trades memory for a quicker start.
func (l *Lab) launcher(binary string) string {
	const script = `#!/bin/sh
[ "$1" = --help ] && exit 0
echo $$ >"$0.pid"
GOGC=400 exec %s "$@"
`
	path := l.File(binary+"-*.sh", fmt.Sprintf(script, command.New("%s", l.Binary(binary))))
	l.Must(os.Chmod(path, 0o700))
	return path
}

func (l *Lab) signal(launcher, signal string) {
	pid, err := os.ReadFile(launcher + ".pid")
	if err != nil {
		return
	}
	_ = exec.Command("sh", "-c", `kill -s "$0" "$1"`, signal, strings.TrimSpace(string(pid))).Run()
	if signal == "KILL" {
		// The id is free for another process from now on.
		_ = os.Remove(launcher + ".pid")
	}
}

// FreezeEtcd stops the etcd process without closing its connections.
func (l *Lab) FreezeEtcd() {
	l.Spoil()
	l.signal(l.etcd.Path, "STOP")
}

// FreezeAPIServer does the same to the first apiserver.
func (l *Lab) FreezeAPIServer() {
	l.Spoil()
	l.signal(l.servers[0].Path, "STOP")
}

var signingKeyFiles = []string{"sa-signer.key", "sa-signer.crt"}

// prepareKeys writes the files that envtest would otherwise make from a CA that it keeps to itself.
func (l *Lab) prepareKeys() {
	l.ServeCertificate(l.CA.Issue(Validity{}, "kube-apiserver"))
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	l.Must(err)
	for _, name := range signingKeyFiles {
		l.Must(os.WriteFile(filepath.Join(l.Dir, name), key, 0o600))
	}
	l.Flag("client-ca-file", l.File("ca-*.crt", string(l.CA.PEM)))
	l.Flag("service-account-issuer", "https://kubernetes.default.svc")
	// envtest's own Service range is 10.0.0.0/24, which the apiserver would dial.
	l.Flag("service-cluster-ip-range", "127.77.0.0/24")
	l.Flag("advertise-address", "127.0.0.1")
	l.Flag("endpoint-reconciler-type", "none")
	l.Flag("enable-aggregator-routing", "true")
}

// ServeCertificate sets the apiserver's certificate, before Start.
func (l *Lab) ServeCertificate(pair KeyPair) {
	l.pool = nil
	l.Must(os.WriteFile(filepath.Join(l.Dir, "apiserver.crt"), pair.Cert, 0o600))
	l.Must(os.WriteFile(filepath.Join(l.Dir, "apiserver.key"), pair.Key, 0o600))
}

// Start runs etcd and one apiserver.
func (l *Lab) Start() *Lab {
	l.T.Helper()
	SkipIfShort(l.T)
	if l.pool != nil && l.etcdURL == "" {
		l.pool.lend(l)
		return l
	}
	l.Must(l.etcd.Start())
	l.connect(l.AddAPIServer())
	return l
}

func (l *Lab) connect(address string) {
	admin := l.CA.Issue(Validity{}, "lab-admin", "system:masters")
	l.Client = Client{Server: "https://" + address, CA: l.CA.PEM, Namespace: metav1.NamespaceDefault, Pair: admin}
	// Insecure, because some scenarios spoil the serving certificate.
	l.AdminConfig = &rest.Config{
		Host: l.Client.Server, QPS: -1, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{Insecure: true, CertData: admin.Cert, KeyData: admin.Key},
	}
	var err error
	l.Admin, err = kubernetes.NewForConfig(l.AdminConfig)
	l.Must(err)
	l.Eventually("the apiserver is ready", func(ctx context.Context) bool {
		_, err := l.Admin.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err == nil && l.Admin.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
	})
}

// AddAPIServer starts one more apiserver on the same etcd, and returns its host and port.
func (l *Lab) AddAPIServer() string {
	l.T.Helper()
	log := l.logFile("kube-apiserver")
	server := &envtest.APIServer{
		Path: l.launcher("kube-apiserver"), CertDir: l.Dir, EtcdURL: l.etcd.URL,
		StartTimeout: startTimeout, Err: log,
	}
	server.Authn = ownCertificates{}
	if l.etcdURL != "" {
		var err error
		server.EtcdURL, err = url.Parse(l.etcdURL)
		l.Must(err)
	}
	for _, flag := range l.flags {
		server.Configure().Set(flag.name, flag.value)
	}
	// Killed, since a graceful stop waits for whatever the scenario broke.
	l.T.Cleanup(func() { l.signal(server.Path, "KILL"); _ = server.Stop() })
	starting <- struct{}{}
	err := server.Start()
	if <-starting; err != nil {
		l.T.Fatalf("lab: %v\n%s", err, tail(log.Name()))
	}
	l.servers = append(l.servers, server)
	return server.HostPort()
}

// Address is the host and port of the first apiserver.
func (l *Lab) Address() string { return l.servers[0].HostPort() }

// Addresses are those of all apiservers, in the order in which they started.
func (l *Lab) Addresses() (addresses []string) {
	for _, server := range l.servers {
		addresses = append(addresses, server.HostPort())
	}
	return addresses
}

// At returns the lab with a Client that reaches one apiserver directly.
func (l *Lab) At(address string) *Lab {
	view := l.With(l.T)
	view.Client.Server = "https://" + address
	return view
}

// ResetMetrics empties the counters, histograms and gauges of the apiserver that the lab's Client reaches.
func (l *Lab) ResetMetrics() {
	l.T.Helper()
	if code := l.Caller(l.Client).Send(context.Background(), http.MethodDelete, "/metrics", ""); code != http.StatusOK {
		l.T.Fatalf("lab: resetting the metrics: status %d", code)
	}
}

// Minor is the minor version of the lab's Kubernetes: 34 for 1.34.3.
func (l *Lab) Minor() int {
	out, err := exec.Command(l.Binary("kube-apiserver"), "--version").Output()
	l.Must(err)
	_, rest, _ := strings.Cut(string(out), "v1.")
	digits, _, _ := strings.Cut(rest, ".")
	minor, err := strconv.Atoi(digits)
	l.Must(err)
	return minor
}

// EnablePolicies turns ValidatingAdmissionPolicy on where it is still beta, and returns its API version. Call it before Start.
func (l *Lab) EnablePolicies() (version string) {
	if l.Minor() >= 30 {
		return "v1"
	}
	l.Flag("feature-gates", "ValidatingAdmissionPolicy=true")
	l.Flag("runtime-config", "admissionregistration.k8s.io/v1beta1=true")
	return "v1beta1"
}

// ownCertificates keeps envtest from replacing the lab's client CA.
type ownCertificates struct{}

func (ownCertificates) Configure(string, *envtest.Arguments) error { return nil }
func (ownCertificates) Start() error                               { return nil }
func (ownCertificates) Stop() error                                { return nil }
func (ownCertificates) AddUser(envtest.User, *rest.Config) (*rest.Config, error) {
	return nil, errors.ErrUnsupported
}
