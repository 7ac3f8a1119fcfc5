package lab

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Kubelet serves one line as the log of any container, after a delay, and returns its address.
func (l *Lab) Kubelet(delay time.Duration) string {
	return l.KubeletServing(func(w http.ResponseWriter, r *http.Request) {
		Sleep(r.Context(), delay)
		_, _ = io.WriteString(w, "a line of log\n")
	})
}

// KubeletServing is a kubelet with a chosen answer.
func (l *Lab) KubeletServing(handler http.HandlerFunc) string {
	return strings.TrimPrefix(l.Serve(handler), "https://")
}

// KubeletWithoutCertificate fails each handshake, as a kubelet does while its certificate request awaits approval.
func (l *Lab) KubeletWithoutCertificate() string {
	listener, server := l.Listen(), l.server(http.NotFoundHandler())
	server.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return nil, errors.New("no serving certificate available for the kubelet")
	}}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return listener.Addr().String()
}

// AddNode registers a Ready node whose kubelet is at a loopback address.
func (l *Lab) AddNode(name, kubelet string) {
	l.T.Helper()
	host, port, err := net.SplitHostPort(kubelet)
	l.Must(err)
	l.Apply("apiVersion: v1\nkind: Node\nmetadata: {name: " + name + "}")
	l.patchStatus("/api/v1/nodes/"+name, fmt.Sprintf(`{"addresses":[{"type":"InternalIP","address":%q}],
		"daemonEndpoints":{"kubeletEndpoint":{"Port":%s}},"conditions":[{"type":"Ready","status":"True"}]}`, host, port))
}

// LoseNode marks a node as its controller does when the kubelet has gone quiet.
func (l *Lab) LoseNode(name string) {
	l.T.Helper()
	l.patchStatus("/api/v1/nodes/"+name,
		`{"conditions":[{"type":"Ready","status":"Unknown","message":"Kubelet stopped posting node status."}]}`)
}

// RunPod reports a Pod in "default" as its kubelet would. Budgets do not protect a Pod that is still Pending.
func (l *Lab) RunPod(name string, ready metav1.ConditionStatus) {
	l.T.Helper()
	l.patchStatus("/api/v1/namespaces/default/pods/"+name, `{"phase":"Running","conditions":[{"type":"Ready","status":"`+string(ready)+`"}]}`)
}

func (l *Lab) patchStatus(path, status string) {
	l.T.Helper()
	patch := l.Admin.RESTClient().Patch(types.MergePatchType).AbsPath(path, "status").Body([]byte(`{"status":` + status + `}`))
	l.Must(patch.Do(context.Background()).Error())
}
