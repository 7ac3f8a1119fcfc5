package compare

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	ms   = time.Millisecond
	hook = "hook.example.com"
)

var (
	noon    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	hookRef = evidence.WebhookRef{Phase: evidence.Validating, Configuration: "hook", Name: hook}
)

// edit turns a healthy run into another.
type edit = func(*evidence.Run)

// sketch is a healthy run of an admin without metrics, in a cluster with one webhook on pods.
func sketch(edits ...edit) *evidence.Run {
	run := &evidence.Run{
		Started: noon, Elapsed: 100 * ms, Version: "v1.34.3", User: &evidence.User{Name: "ana"},
		Target:   evidence.Target{Server: "https://localhost", Namespace: "shop"},
		Webhooks: []evidence.Webhook{{WebhookRef: hookRef, Timeout: 10 * time.Second, Host: "localhost:8443"}},
	}
	send(run, evidence.ProbeVersion, "/version", 200, ms).Dial = &evidence.Dial{TLS: 2 * ms, TLSVersion: "TLS 1.3", Chain: []evidence.Certificate{
		{NotBefore: noon.AddDate(0, -1, 0), NotAfter: noon.AddDate(1, 0, 0), SHA256: "first"},
	}}
	send(run, evidence.ProbeCachedRead, "cached read", 404, ms)
	send(run, evidence.ProbeUncachedRead, "uncached read", 404, 2*ms)
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations", "apiservices", "events"} {
		send(run, evidence.ProbeLookup, resource, 200, ms).Access = evidence.Access{Verb: "list", Resource: resource}
	}
	for _, sample := range []string{"configmap", "pod"} {
		send(run, evidence.ProbeInvalid, sample+" create", 422, 3*ms)
	}
	send(run, evidence.ProbeCreate, "configmap create", 201, 4*ms)
	for range 2 {
		send(run, evidence.ProbeCreate, "pod create", 201, 5*ms).Matches = []evidence.WebhookRef{hookRef}
	}
	for _, apply := range edits {
		apply(run)
	}
	return run
}

func send(run *evidence.Run, kind evidence.ProbeKind, subject string, code int, took time.Duration) *evidence.Probe {
	run.Probes = append(run.Probes, evidence.Probe{Kind: kind, Subject: subject, Exchange: evidence.Exchange{
		Start: noon, Code: code, Elapsed: took, FirstByte: took, FromAPIServer: true,
	}})
	return &run.Probes[len(run.Probes)-1]
}

func answer(kind evidence.ProbeKind, subject string, code int, took time.Duration, message string) edit {
	return func(run *evidence.Run) {
		for i := range run.Probes {
			if p := &run.Probes[i]; p.Kind == kind && p.Subject == subject {
				p.Code, p.Elapsed, p.FirstByte, p.Message = code, took, took, message
			}
		}
	}
}

func podsTake(d time.Duration) edit { return answer(evidence.ProbeCreate, "pod create", 201, d, "") }

var (
	slowHook = podsTake(1500 * ms)
	deadHook = answer(evidence.ProbeCreate, "pod create", 500, 5*ms,
		`Internal error occurred: failed calling webhook "`+hook+`": failed to call webhook: Post "https://localhost:8443/": dial tcp 127.0.0.1:8443: connect: connection refused`)
	podsForbidden = answer(evidence.ProbeCreate, "pod create", 403, ms,
		`pods is forbidden: User "ana" cannot create resource "pods" in API group "" in the namespace "shop"`)
)

func noHook(run *evidence.Run) {
	run.Webhooks = nil
	for i := range run.Probes {
		run.Probes[i].Matches = nil
	}
}

func unlisted(run *evidence.Run) {
	noHook(run)
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations", "apiservices", "events"} {
		answer(evidence.ProbeLookup, resource, 403, ms, "")(run)
	}
}

func unreachable(run *evidence.Run) {
	*run = evidence.Run{Started: run.Started, Target: run.Target, Probes: []evidence.Probe{{Kind: evidence.ProbeVersion, Subject: "/version", Exchange: evidence.Exchange{
		Broken: true, Message: "dial tcp 127.0.0.1:443: connect: connection refused", Dial: &evidence.Dial{StoppedAt: evidence.DialTCP},
	}}}}
}

func commitsTake(d time.Duration) edit {
	return func(run *evidence.Run) {
		run.Settings.Write = true
		send(run, evidence.ProbeRehearsal, "configmap create", 201, 4*ms)
		send(run, evidence.ProbeRehearsal, "configmap update", 200, 4*ms)
		send(run, evidence.ProbeWrite, "configmap create", 201, d)
		send(run, evidence.ProbeWrite, "configmap update", 200, d)
		for i := len(run.Probes) - 4; i < len(run.Probes); i++ {
			run.Probes[i].Access = evidence.Access{Verb: "create", Resource: "configmaps"}
		}
	}
}

// othersCommit has a window in which other clients' writes to etcd took these times.
func othersCommit(seconds ...float64) edit {
	series := evidence.Series{Labels: evidence.Labels{Family: evidence.EtcdTime, Operation: "update"}, Value: float64(len(seconds))}
	for _, bound := range []float64{.005, .1, 1, 2.5} {
		within := slices.DeleteFunc(slices.Clone(seconds), func(x float64) bool { return x > bound })
		series.Buckets = append(series.Buckets, evidence.Bucket{UpTo: bound, Count: float64(len(within))})
	}
	for _, x := range seconds {
		series.Sum += x
	}
	return func(run *evidence.Run) {
		run.Metrics = &evidence.Metrics{Probing: []evidence.Interval{{}}, Window: []evidence.Interval{{Elapsed: time.Second, Series: []evidence.Series{series}}}}
	}
}

func metered(run *evidence.Run) { run.Metrics = &evidence.Metrics{Probing: []evidence.Interval{{}}} }

// applying has a manifest of one ConfigMap, which the server answers with a code and message.
func applying(name string, code int, message string) edit {
	return func(run *evidence.Run) {
		run.Manifest = &evidence.Manifest{Objects: []evidence.Object{{
			Source: "app.yaml:1", APIVersion: "v1", Kind: "ConfigMap", Namespace: "shop", Name: name, Resource: "configmaps", Action: evidence.ActionCreate,
			Write: &evidence.Write{Exchange: evidence.Exchange{Start: noon, Code: code, Message: message, Elapsed: 4 * ms, FromAPIServer: true}},
		}}}
	}
}
