package test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/timeline"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

const timelineDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 1
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: web, image: "web:1", env: [{name: MODE, value: first-private}]}]}
`

const (
	defaultDeployments = "/apis/apps/v1/namespaces/default/deployments/"
	defaultConfigMaps  = "/api/v1/namespaces/default/configmaps/"
)

func applyConfigMap(l *lab.Lab, name string) (path string) {
	l.Apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {color: blue}")
	return defaultConfigMaps + name
}

func setColor(l *lab.Lab, manager, path, color string) {
	scenario.PatchAs(l, manager, path, `{"data":{"color":"`+color+`"}}`)
}

// timelineSays runs timeline, and looks for texts whatever the line breaks.
func timelineSays(t *testing.T, kubeconfig, args string, texts ...string) result {
	t.Helper()
	r := reqpath(t, kubeconfig, strings.Fields("timeline "+args)...)
	flat := strings.Join(strings.Fields(r.stdout), " ")
	for _, text := range texts {
		if r.code != 0 || !strings.Contains(flat, text) {
			t.Errorf("timeline %s should say %q:\n%s", args, text, r)
		}
	}
	return r
}

func TestTimeline(t *testing.T) {
	t.Parallel()
	shared := lab.Start(t)
	// Later subtests restart the apiserver and freeze etcd, so the order matters.
	for _, c := range []struct {
		name string
		test func(*testing.T, *lab.Lab, string)
	}{
		{"random writes", testRandomWrites},
		{"a reverted change", testRevertedChange},
		{"what the controllers did next", testOwnedObjects},
		{"private values", testPrivateValues},
		{"a deleted object", testDeletedObject},
		{"bad input", testTimelineInput},
		{"few permissions", testTimelinePermissions},
		{"a fight among custom resources", testLoopOfCustomResource},
		{"follow survives a dropped watch", testFollowThroughDrops},
		{"a gateway that buffers", testTimelineThroughBuffer},
		{"a restart", testFollowThroughRestart},
		{"frozen etcd", testTimelineWithoutEtcd},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, shared.With(t), shared.Kubeconfig(shared.Client)) })
	}
}

func testRevertedChange(t *testing.T, l *lab.Lab, admin string) {
	l.Apply(fmt.Sprintf(timelineDeployment, "reverted"))
	timelineSays(t, admin, "deploy reverted", "deployment/reverted has not changed since lab created it")
	scenario.RevertEdits(defaultDeployments+"reverted", 3)(l)
	const answer = "spec.replicas was set to 5 by kubectl-edit, and back to 1 by argocd-controller"
	r := timelineSays(t, admin, "deploy/reverted", "spec.replicas: 5 -> 1 (the last of 3)", "a name that the client chose")
	if first, _, _ := strings.Cut(r.stdout, "\n"); !strings.Contains(first, answer) || !strings.HasSuffix(first, "3 times") {
		t.Error(r)
	}
	if wide := timelineSays(t, admin, "deploy/reverted -o wide"); strings.Count(wide.stdout, "spec.replicas: 5 -> 1") != 3 {
		t.Error(wide)
	}
	timelineSays(t, admin, "deploy/reverted -o markdown", "| Time | Manager | Change |")
	timelineSays(t, admin, "deploy/reverted -o yaml", "kind: Timeline", "id: field-fight", "from: 5")
	if tab := reqpath(t, admin, "__complete", "timeline", "deploy/rev"); !strings.HasPrefix(tab.stdout, "deploy/reverted\n:") {
		t.Error(tab)
	}
}

func testOwnedObjects(t *testing.T, l *lab.Lab, admin string) {
	l.Apply(fmt.Sprintf(timelineDeployment, "rolled") + "---" + fmt.Sprintf(timelineDeployment, "neighbour"))
	l.StartControllers("deployment", "replicaset")
	var pod string
	l.Eventually("it has a Pod", func(ctx context.Context) bool {
		pods, err := l.Admin.CoreV1().Pods("default").List(ctx, metav1.ListOptions{LabelSelector: "app=rolled"})
		if err == nil && len(pods.Items) > 0 {
			pod = pods.Items[0].Name
		}
		return pod != ""
	})
	l.RunPod(pod, metav1.ConditionTrue)
	l.Apply("apiVersion: v1\nkind: Event\nmetadata: {name: unhealthy}\ntype: Warning\nreason: Unhealthy\nmessage: MODE first-private is wrong\n" +
		"involvedObject: {kind: Pod, namespace: default, name: " + pod + "}")
	r := timelineSays(t, admin, "deploy/rolled", "replicaset/rolled-", "pod/"+pod+": created (+", ", Ready", "pod/"+pod+": Unhealthy: MODE")
	if strings.Contains(r.stdout, "neighbour") || strings.Contains(r.stdout, "first-private") || strings.Contains(r.stdout, "observedGeneration") {
		t.Error(r)
	}
	timelineSays(t, admin, "deploy/rolled -o wide", "status.observedGeneration: unset -> 1")
	var created []string
	for _, e := range decode[timeline.Timeline](t, timelineSays(t, admin, "deploy/rolled -o json")).Entries {
		if kind, _, _ := strings.Cut(e.Object, "/"); e.Event == "created" {
			created = append(created, fmt.Sprint(kind, " ", e.Manager, " ", e.AfterSeconds != nil))
		}
	}
	if !slices.Equal(created, []string{"deployment lab false", "replicaset kube-controller-manager true", "pod kube-controller-manager true"}) {
		t.Errorf("created: %q", created)
	}
}

func testPrivateValues(t *testing.T, l *lab.Lab, admin string) {
	for _, value := range []string{"first-private", "second-private", "x9"} {
		secret := "---\napiVersion: v1\nkind: Secret\nmetadata: {name: private}\nstringData: {phrase: " + value + "}"
		file := l.File("app-*.yaml", strings.Replace(fmt.Sprintf(timelineDeployment, "private"), "first-private", value, 1)+secret)
		if r := kubectl(t, l, admin, "apply", "-f", file); r.code != 0 {
			t.Fatal(r)
		}
	}
	for object, path := range map[string]string{"secret/private": "data.phrase", "deploy/private": "env[name=MODE].value"} {
		timelineSays(t, admin, object, path+": changed, [redacted]")
		for _, format := range []string{"table", "wide", "json"} {
			r := timelineSays(t, admin, object+" -o "+format, path)
			// The last three are how the values begin in base64.
			for _, private := range []string{"-private", "x9", "Zmlyc3Q", "c2Vjb25k", "eDk="} {
				if strings.Contains(r.stdout, private) {
					t.Errorf("%s shows:\n%s", private, r)
				}
			}
		}
	}
}

func testDeletedObject(t *testing.T, l *lab.Lab, admin string) {
	path := applyConfigMap(l, "gone")
	for range 3 {
		setColor(l, "kubectl-edit", path, "pink")
		setColor(l, "painter", path, "blue")
	}
	setColor(l, "painter", path, `red\u001b[2J`)
	l.Delete(path)
	if r := timelineSays(t, admin, "cm/gone", "configmap/gone was deleted", `painter data.color: "blue" -> "red`); strings.Contains(r.stdout, "\x1b") {
		t.Error(r)
	}
	applyConfigMap(l, "gone")
	timelineSays(t, admin, "cm/gone", "was deleted, and created again by lab")
}

func testTimelineInput(t *testing.T, _ *lab.Lab, admin string) {
	for args, says := range map[string]string{
		"": "TYPE/NAME", "deploy": "TYPE/NAME", "cm/a/b": "TYPE/NAME", "deplyments/web": "deplyments", "cm/never": "no trace",
		"events/x": "no versions of Events", "componentstatuses/etcd-0": "cannot be watched", "cm/a --since=soon": "--since", "cm/a --for=0s": "above zero",
	} {
		r := reqpath(t, admin, strings.Fields("timeline "+args)...)
		if r.code != 2 || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, says) {
			t.Errorf("timeline %s: %s", args, r)
		}
	}
}

func testTimelinePermissions(t *testing.T, l *lab.Lab, _ string) {
	setColor(l, "painter", applyConfigMap(l, "guarded"), "red")
	onlyThis := lab.Rule("watch", "", "configmaps")
	onlyThis.ResourceNames = []string{"guarded"}
	l.Grant("watcher", "default", lab.Rule("get", "", "limitranges"), onlyThis)
	timelineSays(t, l.Kubeconfig(l.User("watcher")), "cm/guarded", `data.color was changed from "blue" to "red" by painter`, "needs permission to list events")
	l.Grant("reader", "default", lab.Rule("get", "", "configmaps"))
	timelineSays(t, l.Kubeconfig(l.User("reader")), "cm/guarded", "since painter wrote", `owns data.color ("red")`, "needs permission to watch configmaps")
	timelineSays(t, l.Kubeconfig(l.User("nobody")), "cm/guarded", "cannot tell who changed configmap/guarded: that needs permission to watch configmaps")

	roles, err := os.ReadFile("../deploy/rbac.yaml")
	l.Must(err)
	l.Apply(string(roles))
	l.Bind("oncall", "default", "reqpath-timeline")
	oncall := l.Kubeconfig(l.User("oncall"))
	if r := timelineSays(t, oncall, "deploy/rolled", "pod/rolled-", "Unhealthy"); strings.Contains(r.stdout, "permission") {
		t.Error(r)
	}
	timelineSays(t, oncall, "secret/private", "needs permission to watch secrets")
}

// The fight is in another namespace, over a field that one side removes, and has gone on for longer than a diagnosis keeps.
func testLoopOfCustomResource(t *testing.T, l *lab.Lab, admin string) {
	l.Apply(gadgetDefinition + "---\napiVersion: example.com/v1\nkind: Gadget\nmetadata: {name: torn, namespace: kube-public}\nspec: {}")
	const path, add, remove = "/apis/example.com/v1/namespaces/kube-public/gadgets/torn", `{"spec":{"paused":true}}`, `{"spec":{"paused":null}}`
	for range 320 {
		scenario.PatchAs(l, "blue-operator", path, add)
		scenario.PatchAs(l, "green-operator", path, remove)
	}
	scenario.Fight(path, add, remove)(l)
	report, r := diagnoseJSON(t, admin)
	for _, f := range report.Findings {
		if f.ID == "hot-loop" && f.Culprit == "gadgets.example.com" && strings.Contains(f.Summary, "kube-public/torn") &&
			strings.Contains(f.Summary, "spec.paused") && strings.Contains(f.Summary, "blue-operator") && !strings.Contains(f.Summary, "green-operator") {
			return
		}
	}
	t.Error(r)
}

// following is a timeline --follow that is running.
type following struct {
	*testing.T
	lines *bufio.Scanner
	// stop is Ctrl-C, after which it must exit 0.
	stop func()
}

func startFollowing(t *testing.T, kubeconfig, object string) following {
	cmd := command(t, kubeconfig, plugin, "timeline", object, "--follow", "--for=2m", "-o", "json")
	stdout, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("it did not start", err)
	}
	f := following{T: t, lines: bufio.NewScanner(stdout)}
	f.stop = func() {
		_ = cmd.Process.Signal(os.Interrupt)
		for f.lines.Scan() {
			t.Errorf("more was printed: %s", f.lines.Text())
		}
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	}
	f.next()
	return f
}

func (f following) next() (document timeline.Timeline) {
	f.Helper()
	if !f.lines.Scan() || json.Unmarshal(f.lines.Bytes(), &document) != nil {
		f.Fatalf("no document: %q", f.lines.Text())
	}
	return document
}

// nextWrites reads until so many entries have come, and words each as "manager value".
func (f following) nextWrites(count int) (writes, limits []string) {
	f.Helper()
	for len(writes) < count {
		document := f.next()
		limits = append(limits, document.Limits...)
		for _, e := range document.Entries {
			writes = append(writes, e.Manager+" "+string(e.Changes[0].To))
		}
	}
	return writes, limits
}

func testFollowThroughDrops(t *testing.T, l *lab.Lab, admin string) {
	path := applyConfigMap(l, "followed")
	var drop atomic.Pointer[context.CancelFunc]
	proxy := l.Proxy(l.Client)
	l.Gateway(l.Client, func(w http.ResponseWriter, request *http.Request) bool {
		if !request.URL.Query().Has("allowWatchBookmarks") || !strings.HasSuffix(request.URL.Path, "configmaps") {
			return false
		}
		ctx, cancel := context.WithCancel(request.Context())
		drop.Store(&cancel)
		proxy.ServeHTTP(w, request.WithContext(ctx))
		return true
	})
	f := startFollowing(t, l.Kubeconfig(l.Client), "cm/followed")
	for round := range 3 {
		before, during := fmt.Sprint("before-", round), fmt.Sprint("during-", round)
		setColor(l, "one", path, before)
		first, _ := f.nextWrites(1)
		(*drop.Load())()
		setColor(l, "two", path, during)
		second, _ := f.nextWrites(1)
		if got := append(first, second...); !slices.Equal(got, []string{`one "` + before + `"`, `two "` + during + `"`}) {
			t.Errorf("round %d: %q", round, got)
		}
	}
	f.stop()
	timelineSays(t, admin, "cm/followed --for=200ms", `"before-2" -> "during-2"`)
}

func testTimelineThroughBuffer(t *testing.T, l *lab.Lab, _ string) {
	setColor(l, "painter", applyConfigMap(l, "buffered"), "red")
	proxy := l.Proxy(l.Client)
	l.Gateway(l.Client, func(w http.ResponseWriter, request *http.Request) bool {
		whole := httptest.NewRecorder()
		proxy.ServeHTTP(whole, request)
		maps.Copy(w.Header(), whole.Header())
		w.WriteHeader(whole.Code)
		_, _ = whole.Body.WriteTo(w)
		return true
	})
	timelineSays(t, l.Kubeconfig(l.Client), "cm/buffered", `from "blue" to "red" by painter`)
}

func testFollowThroughRestart(t *testing.T, l *lab.Lab, admin string) {
	path := applyConfigMap(l, "outlives")
	setColor(l, "painter", applyConfigMap(l, "forgotten"), "red")
	l.Apply(fmt.Sprintf(timelineDeployment, "scaled"))
	scenario.PatchAs(l, "kubectl", defaultDeployments+"scaled/scale", `{"spec":{"replicas":4}}`)
	l.Apply(fmt.Sprintf(timelineDeployment, "stopped"))
	scenario.PatchAs(l, "kubectl", defaultDeployments+"stopped/scale", `{"spec":{"replicas":0}}`)
	f := startFollowing(t, admin, "cm/outlives")
	l.RestartAPIServer(0)
	for !slices.ContainsFunc(f.next().Limits, func(limit string) bool { return strings.Contains(limit, "writes may be missing") }) {
	}
	setColor(l, "later", path, "green")
	if writes, _ := f.nextWrites(1); !slices.Equal(writes, []string{`later "green"`}) {
		t.Errorf("after the restart: %q", writes)
	}
	f.stop()

	timelineSays(t, admin, "cm/forgotten", "no change is on record since painter wrote configmap/forgotten", "comes from managedFields")
	timelineSays(t, admin, "deploy/scaled", "spec.replicas was last set to 4 by kubectl, at a time that is not recorded")
	timelineSays(t, admin, "deploy/stopped", "spec.replicas was last set to 0 by a writer that left no name", "last scaled to 0")
	// The first write after the restart has no version before it, and still counts.
	for range 2 {
		setColor(l, "kubectl-edit", defaultConfigMaps+"forgotten", "pink")
		setColor(l, "painter", defaultConfigMaps+"forgotten", "red")
	}
	timelineSays(t, admin, "cm/forgotten", `WARN data.color was set to "pink" by kubectl-edit, and back to "red" by painter`, "2 times")
}

func testTimelineWithoutEtcd(t *testing.T, l *lab.Lab, admin string) {
	scenario.PatchAs(l, "helm", defaultDeployments+"rolled", `{"spec":{"replicas":2}}`)
	scenario.PatchAs(l, "helm", defaultDeployments+"rolled", `{"spec":{"replicas":3}}`)
	timelineSays(t, admin, "deploy/rolled", "from 2 to 3")
	l.FreezeEtcd()
	defer l.ThawEtcd()
	timelineSays(t, admin, "deploy/rolled", "spec.replicas was changed from 2 to 3 by helm", "pod/rolled-", "Events are missing")
}
