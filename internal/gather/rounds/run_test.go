package rounds

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/apply"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestSystemNamespacesAreProbedOnlyOnRequest(t *testing.T) {
	for _, c := range []struct {
		options Options
		want    string
	}{
		{Options{Namespace: "kube-system"}, "default"},
		{Options{Namespace: "kube-system", NamespaceChosen: true}, "kube-system"},
		{Options{Namespace: "kube-system", Settings: evidence.Settings{Deep: true}}, "kube-system"},
	} {
		if got := c.options.withDefaults().Namespace; got != c.want {
			t.Errorf("%+v probes %s", c.options, got)
		}
	}
}

// dials is a rest.Config.Dial that knows which of its connections are open.
type dials struct {
	made, open atomic.Int32
	// refuseFirst makes the first dial fail, as a balancer's dead backend would.
	refuseFirst bool
}

func (d *dials) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if d.made.Add(1) == 1 && d.refuseFirst {
		address = lab.ClosedPort
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	d.open.Add(1)
	return countedConn{conn, sync.OnceFunc(func() { d.open.Add(-1) })}, nil
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func object(t *testing.T, json string) manifest.Object {
	t.Helper()
	var parsed unstructured.Unstructured
	if err := parsed.UnmarshalJSON([]byte(json)); err != nil {
		t.Fatal(err)
	}
	return manifest.Object{Unstructured: &parsed}
}

func TestRun(t *testing.T) {
	shared := lab.Start(t)
	const password = "correct-horse-battery"
	shared.Validating(lab.Webhook{Name: "leases.example.com", Resources: []string{"leases.coordination.k8s.io"}})
	shared.Validating(lab.Webhook{
		Name: "echo.example.com", Resources: []string{"secrets"}, Deny: "weak: " + password,
		ObjectSelector: &metav1.LabelSelector{MatchLabels: labels.Set{"checked": "true"}},
	})

	for name, c := range map[string]struct {
		options Options
		want    []string
	}{
		"samples and canaries": {
			Options{Settings: evidence.Settings{Write: true}},
			[]string{"lookup: get /apis", "lookup: watch secrets", "coverage: create leases.coordination.k8s.io", "cleanup: delete configmaps"},
		},
		"a manifest": {
			Options{Apply: &apply.Options{Objects: []manifest.Object{object(t, `{"apiVersion": "v1", "kind": "Secret",
				"metadata": {"name": "db", "labels": {"checked": "true"}}, "stringData": {"password": "`+password+`"}}`)}}},
			[]string{"lookup: get /apis", "object-read: get secrets", "object-write: create secrets"},
		},
	} {
		t.Run("records every request of "+name, func(t *testing.T) {
			l := shared.With(t)
			var received sync.Map
			l.Gateway(l.Client, func(_ http.ResponseWriter, r *http.Request) bool {
				received.Store(r.Header.Get("Audit-ID"), r.URL.Path)
				return false
			})
			run, err := Run(t.Context(), l.RESTConfig(l.Client), c.options)
			l.Must(err)
			kinds := sets.New[string]()
			for _, p := range run.Probes {
				kinds.Insert(string(p.Kind) + ": " + p.Access.String())
				if _, arrived := received.LoadAndDelete(p.AuditID); !arrived || p.Access.Verb == "" {
					t.Errorf("arrived=%v: %+v", arrived, p)
				}
			}
			for _, path := range received.Range {
				t.Errorf("%s is not on record", path)
			}
			if run.Requests != len(run.Probes) || !kinds.HasAll(c.want...) {
				t.Errorf("%d requests, %d records: %v", run.Requests, len(run.Probes), sets.List(kinds))
			}
			if c.options.Apply != nil && bytes.Contains(apiclient.Encode(run), []byte(password)) {
				t.Error("the evidence holds a Secret's value")
			}
		})
	}

	for _, refuseFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("dials as told and leaves nothing open, first dial refused=", refuseFirst), func(t *testing.T) {
			l, counted := shared.With(t), &dials{refuseFirst: refuseFirst}
			config := l.RESTConfig(l.Client)
			config.Dial = counted.dial
			run, err := Run(t.Context(), config, Options{})
			l.Must(err)
			if run.Version == "" || counted.made.Load() < 2 || counted.open.Load() != 0 {
				t.Errorf("version %q, %d dials, %d left open", run.Version, counted.made.Load(), counted.open.Load())
			}
		})
	}

	t.Run("keeps its sender across runs", func(t *testing.T) {
		l := shared.With(t)
		through, err := sender.New(l.RESTConfig(l.Client))
		l.Must(err)
		defer through.Close()
		for n := range 4 {
			run := runOver(t.Context(), through, Options{})
			first := run.Probes[0]
			if dialled := first.Dial != nil; dialled != (n == 0) || first.Start.Before(run.Started) || len(run.Unexercised) > 0 {
				t.Errorf("run %d began with %+v, and left out %+v", n, first, run.Unexercised)
			}
		}
	})

	t.Run("ends when interrupted, with the request that hangs on record", func(t *testing.T) {
		l, counted := shared.With(t), &dials{}
		ctx, interrupt := context.WithCancel(t.Context())
		l.Gateway(l.Client, func(_ http.ResponseWriter, r *http.Request) bool {
			hangs := strings.HasSuffix(r.URL.Path, "/pods")
			if hangs {
				interrupt()
				<-r.Context().Done()
			}
			return hangs
		})
		config := l.RESTConfig(l.Client)
		config.Dial = counted.dial
		run, err := Run(ctx, config, Options{})
		l.Must(err)
		pending := slices.ContainsFunc(run.Probes, func(p evidence.Probe) bool { return p.Pending && p.Access.Resource == "pods" })
		if run.Cut != evidence.CutByInterrupt || !pending || counted.open.Load() != 0 {
			t.Errorf("cut by %q, pending=%v, %d left open", run.Cut, pending, counted.open.Load())
		}
	})
}
