// Package lab runs a real kube-apiserver and etcd on loopback, and breaks them
// in known ways, for the tests and the demo. The plugin never links it.
package lab

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// T is the part of testing.TB that the lab needs, so that the demo can be one too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Lab is one control plane. Everything that it starts ends with its T.
type Lab struct {
	T   T
	Dir string
	CA  *Authority
	// Admin is in system:masters, and reaches the first apiserver directly.
	Admin       *kubernetes.Clientset
	AdminConfig *rest.Config
	// Client is how the plugin reaches the cluster. It starts as the admin in "default".
	Client Client

	binaries string
	flags    []flagValue
	etcd     *envtest.Etcd
	etcdURL  string
	servers  []*envtest.APIServer
	// pool is nil once the lab differs from a plain control plane.
	pool     *Pool
	borrowed *plane
}

type flagValue struct{ name, value string }

// New prepares a lab, so that flags can be set before Start.
func New(t T) *Lab {
	t.Helper()
	return newLab(t, nil)
}

// newLab makes a CA unless it is given one.
func newLab(t T, ca *Authority) *Lab {
	t.Helper()
	l := &Lab{T: t}
	var err error
	l.binaries, err = Binaries()
	l.Must(err)
	// Not t.TempDir: unix socket paths inside it must stay short.
	l.Dir, err = os.MkdirTemp("", "reqpath-lab-")
	l.Must(err)
	t.Cleanup(func() { _ = os.RemoveAll(l.Dir) })
	if ca == nil {
		ca = l.NewAuthority("lab-ca")
	}
	l.CA = &Authority{PEM: ca.PEM, lab: l, cert: ca.cert, key: ca.key}
	l.prepareEtcd()
	l.prepareKeys()
	return l
}

// Start is New and Lab.Start, for a control plane with no special flags.
func Start(t T) *Lab {
	t.Helper()
	return New(t).Start()
}

// With returns the lab as seen by a subtest that shares it: failures and clean-up belong to t.
func (l *Lab) With(t T) *Lab {
	view := *l
	view.T = t
	return &view
}

// SkipIfShort leaves a test that needs a cluster out of "go test -short".
func SkipIfShort(t T) {
	if test, isTest := t.(testing.TB); isTest && testing.Short() {
		test.Skip("needs a cluster")
	}
}

// Must ends the test on an error.
func (l *Lab) Must(err error) {
	l.T.Helper()
	if err != nil {
		l.T.Fatalf("lab: %v", err)
	}
}

// Eventually waits until condition holds, and fails after a minute.
func (l *Lab) Eventually(what string, condition func(context.Context) bool) {
	l.T.Helper()
	err := wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, time.Minute, true,
		func(ctx context.Context) (bool, error) { return condition(ctx), nil })
	if err != nil {
		l.T.Fatalf("lab: waiting until %s: %v", what, err)
	}
}

// File writes a new file in the lab's folder and returns its path. The name's last "*" is made unique.
func (l *Lab) File(name, content string) string {
	l.T.Helper()
	file, err := os.CreateTemp(l.Dir, name)
	l.Must(err)
	_, err = file.WriteString(content)
	l.Must(err)
	l.Must(file.Close())
	return file.Name()
}

// Binary is the path of kubectl, etcd or another program of the lab's Kubernetes release.
func (l *Lab) Binary(name string) string { return filepath.Join(l.binaries, name) }

func (l *Lab) logFile(name string) *os.File {
	file, err := os.CreateTemp(l.Dir, name+"-*.log")
	l.Must(err)
	l.T.Cleanup(func() { _ = file.Close() })
	return file
}

func tail(path string) string {
	content, _ := os.ReadFile(path)
	return string(content[max(len(content)-2000, 0):])
}
