package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func (s *sketch) asks(verb evidence.Verb) *evidence.Request {
	s.Request = &evidence.Request{Verb: verb, Title: "pod/web", Resource: "pods", Namespace: "shop", Name: "web"}
	return s.Request
}

// terminating adds a Pod that was due to go some time ago, or with a negative time is still in its grace period.
func (s *sketch) terminating(ago time.Duration) *evidence.Deletion {
	s.asks(evidence.VerbDelete)
	s.Deletions = []evidence.Deletion{{Title: "pod/web", Resource: "pods", Namespace: "shop", Name: "web", Due: noon.Add(-ago)}}
	return &s.Deletions[0]
}

func (s *sketch) evicts(code int, message string, budget evidence.Budget) {
	budget.Namespace, budget.Name, budget.Rule = "shop", "web", "minAvailable 1"
	r := s.asks(evidence.VerbEvict)
	r.Evictions = []evidence.Eviction{{Namespace: "shop", Pod: "web", Subject: "eviction of pod/web", Budgets: []string{"web"}}}
	r.Budgets = []evidence.Budget{budget}
	p := s.probe(evidence.ProbeNamedWrite, "eviction of pod/web", code, ms)
	p.Message, p.Access = message, evidence.Access{Verb: "create", Resource: "pods", Subresource: "eviction"}
}

func (s *sketch) readsLog(code int, message string) {
	s.asks(evidence.VerbLogs).Node = &evidence.Node{Name: "node-1", Ready: true}
	s.probe(evidence.ProbeKubelet, "log read of pod/web", code, ms).Message = message
}

// lists adds two tries at a list, a minute apart.
func (s *sketch) lists(took time.Duration, bytes int64) *evidence.Request {
	for try := range 2 {
		p := s.probe(evidence.ProbeNamedRead, "list of pods", 200, took)
		p.Access, p.Bytes, p.Start = evidence.Access{Verb: "list", Resource: "pods"}, bytes, noon.Add(time.Duration(try+1)*time.Minute)
	}
	return s.asks(evidence.VerbList)
}

func TestJudgeNamedRequests(t *testing.T) {
	const (
		overBudget = "Cannot evict pod as it would violate the pod's disruption budget."
		denied     = `admission webhook "hook.example.com" denied the request: not now`
	)
	ready, lost := &evidence.Node{Name: "node-1", Ready: true}, &evidence.Node{Name: "node-1", NotReady: &evidence.Condition{}}
	for _, c := range []struct {
		name     string
		spoil    func(*sketch)
		status   Status
		says     string
		findings []string
	}{
		{"a Pod in its grace period", func(s *sketch) { s.terminating(-time.Minute).Node = ready }, OK, "grace period left", nil},
		{"a Pod that is just being killed", func(s *sketch) { s.terminating(time.Second).Node = ready }, Unknown, "ask again", nil},
		{"a Pod long overdue", func(s *sketch) { s.terminating(time.Hour).Node = ready }, Fail, "node-1", []string{"pod-stuck"}},
		{"an object that went during the run", func(s *sketch) { s.terminating(0).Gone = true }, OK, "is gone now", nil},
		{"a dead node before the finalizer that waits for it", func(s *sketch) {
			d := s.terminating(time.Hour)
			d.Node, d.Finalizers = lost, []evidence.Finalizer{{Name: "batch.kubernetes.io/job-tracking"}}
		}, Fail, "node-1", []string{"pod-stuck", "finalizer-stuck"}},
		{"a finalizer that we may not remove", func(s *sketch) {
			s.terminating(time.Hour).Finalizers = []evidence.Finalizer{{Name: "example.com/backup", Removal: "removal"}}
			s.probe(evidence.ProbeControllerWrite, "removal", 403, ms).Message =
				`pods "web" is forbidden: User "ana" cannot patch resource "pods" in API group "" in the namespace "shop"`
		}, Fail, "example.com/backup", []string{"finalizer-stuck"}},
		{"a delete from a dead node", func(s *sketch) {
			s.asks(evidence.VerbDelete).Node = lost
			s.probe(evidence.ProbeNamedWrite, "delete of pod/web", 200, ms)
		}, Warn, "the kubelet of node node-1 is not Ready", []string{"kubelet-unreachable"}},
		{"a namespace that a dead APIService would hold", func(s *sketch) {
			s.asks(evidence.VerbDelete).Resource = "namespaces"
			s.probe(evidence.ProbeNamedWrite, "delete of namespace/shop", 200, ms)
			s.APIServices = []evidence.APIService{{Name: "v1.example.com", Unavailable: true}}
		}, Fail, "v1.example.com", []string{"apiservice-unavailable"}},
		{"a dead APIService beside a delete that passes", func(s *sketch) {
			s.asks(evidence.VerbDelete)
			s.probe(evidence.ProbeNamedWrite, "delete of pod/web", 200, ms)
			s.APIServices = []evidence.APIService{{Name: "v1.example.com", Unavailable: true}}
		}, Warn, "passes as a dry run", []string{"apiservice-unavailable"}},
		{"a request that was not sent", func(s *sketch) { s.asks(evidence.VerbDelete).NotSent = "why" }, Unknown, "was not tried: why", nil},

		{"a budget that no controller has seen", func(s *sketch) { s.evicts(429, overBudget, evidence.Budget{Stale: true}) },
			Fail, "has not processed it", []string{"budget-blocks"}},
		{"a budget that cannot count", func(s *sketch) { s.evicts(429, overBudget, evidence.Budget{SyncError: "no scale"}) },
			Fail, "cannot count its Pods: no scale", []string{"budget-blocks"}},
		{"a webhook that refuses an eviction", func(s *sketch) { s.evicts(403, denied, evidence.Budget{}) },
			Fail, "hook.example.com denied", []string{"request-refused"}},
		{"a drain that ran out of time", func(s *sketch) {
			s.evicts(201, "", evidence.Budget{})
			s.probe(evidence.ProbeNamedRead, "list", 200, ms).Access = evidence.Access{Verb: "list", Resource: "pods"}
			s.Request.Verb, s.Request.Evictions = evidence.VerbDrain, append(s.Request.Evictions, evidence.Eviction{Pod: "cart"})
		}, Unknown, "1 of 2 Pods", nil},

		{"a container that has not started", func(s *sketch) { s.readsLog(400, `container "web" in pod "web" is waiting to start`) },
			Unknown, "answers, but container", nil},
		{"a kubelet that refuses the apiserver's user", func(s *sketch) {
			s.readsLog(403, "Forbidden (user=kube-apiserver, verb=get, resource=nodes, subresource=proxy) ( pods/log web)")
		}, Fail, "refuses the apiserver, so logs and exec fail [stage 3, authz]", []string{"kubelet-unreachable"}},

		{"a large list", func(s *sketch) { s.lists(2*time.Second, 40<<20) }, Slow, "MiB", []string{"read-slow"}},
		{"a list that waits for etcd", func(s *sketch) {
			s.lists(2*time.Second, 100)
			s.counted(observed(evidence.Labels{Family: evidence.EtcdTime, Operation: "list"}, 1.9, 1.9))
		}, Slow, "reading etcd", []string{"etcd-slow"}},
		{"a list that waits for the KMS plugin", func(s *sketch) {
			s.lists(2*time.Second, 100)
			s.counted(observed(evidence.Labels{Family: evidence.TransformTime, Operation: "from_storage"}, slices.Repeat([]float64{.02}, 190)...))
		}, Slow, "KMS plugin", []string{"encryption-slow"}},
		{"a list from a slow aggregated server", func(s *sketch) { s.lists(2*time.Second, 100).APIService = "v1.example.com" },
			Slow, "v1.example.com takes", []string{"aggregated-read"}},
		{"a list with a converter, and no metrics", func(s *sketch) { s.lists(2*time.Second, 100).Converted = true },
			Slow, "conversion webhook", []string{"conversion-webhook"}},

		{"a Service range with one address left", func(s *sketch) {
			s.ServiceRange = &evidence.ServiceRange{CIDRs: []string{"127.77.0.0/28"}, Size: 14, Used: 13}
			s.writesPass()
		}, OK, "", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := healthyRun()
			c.spoil(s)
			report := Judge(&s.Run)
			var ids []string
			for _, f := range report.Findings {
				ids = append(ids, f.ID)
			}
			if report.Status != c.status || !strings.Contains(report.Summary, c.says) || !slices.Equal(ids, c.findings) {
				t.Errorf("want %s with %q and %v, got %s with %q and %v", c.status, c.says, c.findings, report.Status, report.Summary, ids)
			}
		})
	}
}
