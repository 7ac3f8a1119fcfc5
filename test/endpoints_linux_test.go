package test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/internal/lab"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Endpoints may not be loopback addresses. This one exists only on the loopback device of the test's own network namespace.
const podIP = "192.0.2.10"

// inOwnNetwork runs the calling test again in a new network namespace, and reports whether this is that run.
func inOwnNetwork(t *testing.T) bool {
	lab.SkipIfShort(t)
	if os.Getenv("REQPATH_OWN_NETWORK") != "" {
		bringUpLoopback(t)
		return true
	}
	binaries, err := lab.Binaries()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "REQPATH_OWN_NETWORK=1", "REQPATH_PLUGIN="+plugin, "KUBEBUILDER_ASSETS="+binaries)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("in a network namespace, which needs unprivileged user namespaces: %v\n%s", err, out)
	}
	return false
}

func bringUpLoopback(t *testing.T) {
	must := lab.New(t).Must
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	must(err)
	defer unix.Close(socket)
	device, err := unix.NewIfreq("lo")
	must(err)
	device.SetUint16(unix.IFF_UP)
	must(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, device))
	alias, err := unix.NewIfreq("lo:1")
	must(err)
	must(alias.SetInet4Addr([]byte{192, 0, 2, 10}))
	must(unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias))
}

func TestWebhookBehindAService(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	l := lab.Start(t)
	path := "/validate"
	hook, exporter := l.RunOperator(lab.Operator{Host: podIP, Name: "operator.default.svc", Path: path, Delay: 1100 * time.Millisecond,
		OnScrape: func(*http.Request) {}})
	l.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: operator-0}
spec: {containers: [{name: manager, image: operator, ports: [{name: metrics, containerPort: %[3]d}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: operator}
spec: {ports: [{name: hook, port: 443, targetPort: %[2]d}, {name: metrics, port: 8080, targetPort: %[3]d}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: operator}
subsets:
- addresses: [{ip: %[1]s, targetRef: {kind: Pod, namespace: default, name: operator-0}}]
  ports: [{name: hook, port: %[2]d}, {name: metrics, port: %[3]d}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: operator, labels: {kubernetes.io/service-name: operator}}
addressType: IPv4
ports: [{name: hook, port: %[2]d}, {name: metrics, port: %[3]d}]
endpoints:
- {addresses: [%[1]s], conditions: {ready: true}, targetRef: {kind: Pod, namespace: default, name: operator-0}}
- {addresses: [%[1]s], conditions: {ready: false}, targetRef: {kind: Pod, namespace: default, name: operator-1}}`, podIP, hook, exporter))
	_, err := l.Admin.CoreV1().Pods("default").Patch(t.Context(), "operator-0", types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"podIP":%q,"podIPs":[{"ip":%[1]q}]}}`, podIP), metav1.PatchOptions{}, "status")
	l.Must(err)
	l.Validating(lab.Webhook{Name: "operator.example.com",
		Service: &registration.ServiceReference{Namespace: "default", Name: "operator", Path: &path}})

	for source, args := range map[string][]string{
		"pod default/operator-0":        nil,
		"service default/operator:8080": {"--webhook-metrics=operator.example.com=default/operator:8080"},
	} {
		report, r := diagnoseJSON(t, l.Kubeconfig(l.Client), args...)
		for _, phrase := range []string{"the handler itself is slow", source, "1 of 2 endpoints ready", "its own namespace default"} {
			if !strings.Contains(r.stdout, phrase) {
				t.Errorf("the report does not say %q:\n%s", phrase, r)
			}
		}
		if !slices.ContainsFunc(report.Findings, func(f diagnose.Finding) bool { return f.ID == "webhook-single-endpoint" }) {
			t.Errorf("no warning of the single endpoint:\n%s", r)
		}
	}
}
