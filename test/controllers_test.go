package test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// outcome is what a report must say. The zero value is not checked.
type outcome struct {
	status string
	// first is the finding that leads the report, and symptom the id of one that it explains.
	first   scenario.Finding
	symptom string
	// says is a part of the first line.
	says string
}

func fails(check string, id stage.ID, culprit, says string) outcome {
	return outcome{status: "fail", first: scenario.Finding{Check: check, Stage: id, Culprit: culprit}, says: says}
}

func warns(check string, id stage.ID, culprit, says string) outcome {
	return outcome{status: "warn", first: scenario.Finding{Check: check, Stage: id, Culprit: culprit}, says: says}
}

func quiet(says string) outcome { return outcome{status: "ok", says: says} }

func (o outcome) withSymptom(check string) outcome {
	o.symptom = check
	return o
}

// applied is something that was applied in a namespace of its own, and what came of it.
type applied struct {
	name     string
	manifest string
	// before runs first, and then runs once the manifest is applied.
	before, then func(n namespace)
	// settled is a path below the namespace and a text in it, by which the controllers have done what they will.
	settled [2]string
	// ages is true if the state must last beyond a controller's patience.
	ages bool
	// target is diagnosed by name, and the namespace by a plain run.
	target       string
	named, plain outcome
}

// namespace is a lab whose client works in one namespace.
type namespace struct {
	*lab.Lab
	name string
}

func newNamespace(l *lab.Lab, name string) namespace {
	l.Apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + "}")
	n := namespace{l.With(l.T), name}
	n.Client.Namespace = name
	return n
}

func (n namespace) apply(manifest string) { n.Apply(strings.ReplaceAll(manifest, "NAMESPACE", n.name)) }

var groupsOfResources = map[string]string{
	"deployments": "apps/v1", "replicasets": "apps/v1", "statefulsets": "apps/v1", "daemonsets": "apps/v1", "jobs": "batch/v1",
	"cronjobs": "batch/v1", "horizontalpodautoscalers": "autoscaling/v2", "databases": "example.com/v1",
	"endpointslices": "discovery.k8s.io/v1",
}

// path takes a resource, as in "pods" or "deployments/web/status".
func (n namespace) path(object string) string {
	resource, _, _ := strings.Cut(object, "/")
	if group, found := groupsOfResources[resource]; found {
		return "/apis/" + group + "/namespaces/" + n.name + "/" + object
	}
	return "/api/v1/namespaces/" + n.name + "/" + object
}

func (n namespace) await(object, text string) { n.AwaitText(n.path(object), text) }

func (n namespace) patch(manager, object, patch string) {
	n.T.Helper()
	if code := n.Caller(n.Client).Send(context.Background(), http.MethodPatch, n.path(object)+"?fieldManager="+manager, patch); code != http.StatusOK {
		n.T.Fatalf("patching %s: status %d", object, code)
	}
}

func (c applied) stage(l *lab.Lab) namespace {
	n := newNamespace(l, c.name)
	if c.before != nil {
		c.before(n)
	}
	n.apply(c.manifest)
	if c.then != nil {
		c.then(n)
	}
	return n
}

func (c applied) check(t *testing.T, n namespace) {
	n.Lab = n.With(t)
	if c.settled[0] != "" {
		n.await(c.settled[0], c.settled[1])
	}
	kubeconfig := n.Kubeconfig(n.Client)
	c.named.check(t, n.Lab, kubeconfig, c.target)
	c.plain.check(t, n.Lab, kubeconfig)
}

func (o outcome) check(t *testing.T, l *lab.Lab, kubeconfig string, args ...string) {
	t.Helper()
	if o.status == "" {
		return
	}
	// Time is not under test, and the controllers share the machine.
	saved := l.File("run-*.json", "")
	report, r := reportOf(t, kubeconfig, slices.Concat(args, []string{"--save", saved, "--warn-after=5s", "--slow-after=5s"})...)
	wrong := report.Status != o.status || !strings.Contains(report.Summary, o.says) || (r.code == 1) != (report.Cause != nil) || r.code > 1
	if o.first != (scenario.Finding{}) {
		wrong = wrong || len(report.Findings) == 0 || report.Findings[0].Finding() != o.first
	}
	for i, f := range report.Findings {
		wrong = wrong || i > 0 && !f.IsWarning() && f.SymptomOf == "" && f.ID != o.first.Check
	}
	if o.symptom != "" {
		wrong = wrong || !slices.ContainsFunc(report.Findings, func(f scenario.Reported) bool { return f.ID == o.symptom && f.SymptomOf == o.first.Check })
	}
	if kept, err := os.ReadFile(saved); err != nil || strings.Contains(string(kept), envValue) {
		t.Errorf("the saved run is unreadable or holds an env value: %v", err)
	}
	if wrong {
		t.Errorf("diagnose %v: want %+v, got exit %d:\n%s", args, o, r.code, reqpath(t, "", "diagnose", "--from", saved).stdout)
	} else if *show {
		t.Logf("diagnose %v\n%s", args, reqpath(t, "", "diagnose", "--from", saved).stdout)
	}
}

// outlast returns once what was done at a time is older than a controller may take. Server times are cut to the second.
func outlast(done time.Time) { time.Sleep(time.Until(done.Add(workload.Patience + 2*time.Second))) }

// checkAll stages the cases that must age, checks the others meanwhile, and then those.
func checkAll(t *testing.T, l *lab.Lab, cases []applied) {
	aging := map[string]namespace{}
	for _, c := range cases {
		if c.ages {
			aging[c.name] = c.stage(l)
		}
	}
	for _, c := range cases {
		if c.ages && c.settled[0] != "" {
			aging[c.name].await(c.settled[0], c.settled[1])
		}
	}
	staged := time.Now()
	for _, c := range cases {
		if !c.ages {
			t.Run(c.name, func(t *testing.T) { c.check(t, c.stage(l.With(t))) })
		}
	}
	for _, c := range cases {
		if c.ages {
			t.Run(c.name, func(t *testing.T) {
				outlast(staged)
				c.check(t, aging[c.name])
			})
		}
	}
}

func podSpec(image, more string) string {
	return fmt.Sprintf("{%s containers: [{name: app, image: %s, resources: {limits: {memory: 256Mi}}, env: [{name: DB, value: %s}]}]}", more, image, envValue)
}

const envValue = "s3cr3t-of-the-app"

// webWorkload is a workload called web. More is added to its spec, and ends with a comma.
func webWorkload(kind, more, pod string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: %s
metadata: {namespace: NAMESPACE, name: web}
spec: {%s selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: %s}}
`, kind, more, pod)
}

func deploymentOf(image string) string {
	return webWorkload("Deployment", "replicas: 2,", podSpec(image, ""))
}

func objectOf(apiVersion, kind, spec string) string {
	return fmt.Sprintf("\n---\napiVersion: %s\nkind: %s\nmetadata: {namespace: NAMESPACE, name: web}\nspec: %s\n", apiVersion, kind, spec)
}

func jobSpec(image, more string) string {
	return fmt.Sprintf("{%s backoffLimit: 0, template: {spec: %s}}", more, podSpec(image, "restartPolicy: Never,"))
}

func TestWhatFollowsAnApply(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	l.Apply(databases)
	l.ControllerManager(append(slices.Clip(lab.WorkloadControllers), "endpointslice"), "--horizontal-pod-autoscaler-sync-period=2s")
	l.Scheduler()
	l.AddWorker("worker")
	checkAll(t, l, slices.Concat(workingCases, heldCases, failingCases, refusedCases, mutatedCases, customCases, lookingWellCases))

	t.Run("--deep reads custom resources that no Event is about", func(t *testing.T) {
		idle := fails("controller-idle", stage.Watch, "db-operator", "database/web is at generation 2")
		idle.check(t, l.With(t), l.Kubeconfig(l.Client), "-n", "custom-lags", "--deep")
	})
	t.Run("a dead metrics API is why an autoscaler fails", func(t *testing.T) {
		scenario.DeadAPIService(l.With(t))
		dead := fails("apiservice-unavailable", stage.Aggregation, "v1beta1.metrics.k8s.io", "").withSymptom("object-not-working")
		dead.check(t, l.With(t), l.Kubeconfig(l.Client), "-n", "no-metrics-api", "hpa/web")
	})
}
