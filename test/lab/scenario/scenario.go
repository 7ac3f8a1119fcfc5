// Package scenario names the incidents that the tests and the demo stage in the lab.
package scenario

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// Scenario breaks one thing, and states what diagnose must say.
type Scenario struct {
	Name string
	// Stage starts the control plane, if one is needed, and leaves l.Client pointing at the incident.
	Stage func(l *lab.Lab)
	// Args are added to "diagnose".
	Args []string
	// Object, if set, is what the demo gives to timeline.
	Object string
	// Manifest, if set, is given to diagnose with -f.
	Manifest func() string
	// Cause is empty for a scenario that must raise no alarm.
	Cause Finding
	// Candidates are stage ids or names that the cause must list, with no culprit, because the evidence cannot choose.
	Candidates []string
	// BlamesNoStage is for trouble on the way to a healthy server. A finding may only name the network, or list it as a candidate.
	BlamesNoStage bool
	// Also are further findings that must be there, warnings too. Any other fails the scenario, unless it is a symptom that symptoms.go allows.
	Also []Finding
	// Maybe are findings that are true of the incident, but that a run sees only by chance.
	Maybe []Finding
	// Says are texts that the report must contain, and NeverSays those that it must not.
	Says, NeverSays []string
	// Refused is a kubectl command that the incident makes fail, when there is one.
	Refused []string
	// Passes, Fails and Hangs are kubectl commands that succeed, that fail with nothing for explain to place, and that time out.
	Passes, Fails, Hangs []string
	// Core scenarios run live in "make test", and in CI also on the oldest supported Kubernetes.
	Core bool
	// OwnControlPlane is for a scenario that reads gauges, which a shared control plane lacks. One with flags gets its own anyway.
	OwnControlPlane bool
}

// Finding is what a finding must have. An empty field accepts any value.
type Finding struct {
	Check   string
	Stage   stage.ID
	Culprit string
}

// Flags are what follows "diagnose".
func (s Scenario) Flags(l *lab.Lab) []string {
	if s.Manifest == nil {
		return s.Args
	}
	return slices.Concat(s.Args, []string{"-f", l.File("app-*.yaml", s.Manifest())})
}

// All returns every scenario.
func All() []Scenario {
	named := slices.Concat(deletes, evictions, reads, workloads, fights, afterTheWrite, watches, origins, leads)
	admission := slices.Concat(webhooks, coverage, policies, flaky)
	byStage := slices.Concat(connection, identity, flowControl, load, admission, storage, audit)
	return slices.Concat(named, paths, hops, disguised, byStage, conditions, healthy)
}

const (
	slow       = 1400 * time.Millisecond
	configMaps = "/api/v1/namespaces/default/configmaps"
)

var (
	createPod       = []string{"run", "web", "--image=nginx"}
	createConfigMap = []string{"create", "configmap", "settings"}
	createSecret    = []string{"create", "secret", "generic", "db"}
	window          = []string{"--window=4s"}
	write           = []string{"--write"}
)

func impatient(command []string) []string {
	return append([]string{"--request-timeout=2s"}, command...)
}

// developer becomes a user who may work in one namespace, and see neither metrics nor webhooks.
func developer(l *lab.Lab) {
	l.Grant("ana", "default", lab.Rule("get,list,watch,create,update,patch,delete", ",apps", "configmaps,secrets,pods,deployments,events"))
	l.Client = l.User("ana")
}

// operator becomes a user who may do everything, but through RBAC and flow control.
func operator(l *lab.Lab) {
	l.Bind("ana", "", "cluster-admin")
	l.Client = l.User("ana")
}

// writers keeps other clients creating ConfigMaps.
func writers(l *lab.Lab, workers int) {
	other := l.Caller(l.Client)
	l.Traffic(workers, 100*time.Millisecond, func(ctx context.Context) {
		other.Send(ctx, http.MethodPost, configMaps, `{"metadata":{"generateName":"other-"}}`)
	})
}
