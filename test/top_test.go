package test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/top"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

func topJSON(t *testing.T, l *lab.Lab, as lab.Client, span string) (top.Load, result) {
	t.Helper()
	r := reqpath(t, l.Kubeconfig(as), "top", "--for", span, "-o", "json")
	r.says(t, 0, `"kind": "Load"`, "!null")
	return decode[top.Load](t, r), r
}

// firstClient samples briefly, and checks who comes first and with what.
func firstClient(t *testing.T, l *lab.Lab, user, request string) (top.Client, top.Load) {
	t.Helper()
	load, r := topJSON(t, l, l.Client, "2s")
	if len(load.Clients) == 0 || load.Clients[0].User != user || load.Clients[0].Requests[0].String() != request {
		t.Fatalf("%s should come first, with %s:\n%s", user, request, r)
	}
	return load.Clients[0], load
}

// repeatGet keeps a client reading one path.
func repeatGet(l *lab.Lab, as lab.Client, workers int, pause time.Duration, path string) {
	caller := l.Caller(as)
	l.Traffic(workers, pause, func(ctx context.Context) { caller.Send(ctx, http.MethodGet, path, "") })
}

const readers = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: readers}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: readers}
roleRef: {kind: ClusterRole, name: readers}
subjects: [{kind: Group, name: readers}, {kind: Group, name: "system:nodes"}]`

// stocked has the scenarios' Inventory, which nodes and the group "readers" may read.
func stocked(l *lab.Lab) *lab.Lab {
	l.Start().Apply(readers)
	scenario.StockInventory(l)
	return l
}

func TestTop(t *testing.T) {
	t.Parallel()
	shared := lab.New(t)
	auditLog := shared.AuditLog(lab.AuditEverything)
	stocked(shared)
	for name, test := range map[string]func(*testing.T, *lab.Lab){
		"big lists among quick gets and long watches": testBigLists,
		"a hot loop of quick writes":                  testHotLoop,
		"an exempt client":                            testExemptClient,
		"50 nodes that each list a little":            testNodes,
		"hostile names":                               testHostileNames,
		"deprecated APIs":                             testDeprecatedAPIs,
		"too few permissions":                         testTopPermissions,
		"shares agree with the audit log":             func(t *testing.T, l *lab.Lab) { testShares(t, l, auditLog) },
	} {
		t.Run(name, func(t *testing.T) { test(t, shared.With(t)) })
	}
}

func testBigLists(t *testing.T, l *lab.Lab) {
	repeatGet(l, l.User(scenario.Exporter), 2, 0, scenario.Inventory)
	repeatGet(l, l.User("poller", "readers"), 2, 20*time.Millisecond, scenario.Inventory+"/item-1?resourceVersion=0")
	repeatGet(l, l.User("watcher", "readers"), 30, 0, "/api/v1/namespaces/default/configmaps?watch=true")
	first, load := firstClient(t, l, scenario.Exporter, "list configmaps")
	if slices.ContainsFunc(load.Clients, func(c top.Client) bool { return c.User == "watcher" || c.User == "lab-admin" }) {
		t.Errorf("watches or our own requests are ranked: %+v", load.Clients)
	}
	if lists := load.Resources[0]; lists.String() != "list configmaps" || lists.BytesPerSecond == 0 || lists.ReadPerReturned < 0.5 {
		t.Errorf("the exact rates begin with %+v", lists)
	}
	if w := first.Workloads; len(w) != 1 || w[0].Kind != "Deployment" || w[0].Name != "exporter" || len(w[0].Pods) != 2 {
		t.Errorf("workloads: %+v", w)
	}

	shell := func(line string) {
		if r := finish(t, command(t, l.Kubeconfig(l.Client), "sh", "-c", "PATH="+l.Binary("")+":$PATH; "+line)); r.code != 0 {
			t.Fatalf("%s:\n%s", line, r)
		}
	}
	isContained := func(context.Context) bool {
		load, _ := topJSON(t, l, l.Client, "300ms")
		return slices.ContainsFunc(load.Clients, func(c top.Client) bool { return strings.HasPrefix(c.PriorityLevels[0], "contain-exporter-") })
	}
	shell(first.Next[0])
	scaleDown, contain := first.Mitigations[0], first.Mitigations[1]
	replicas := func() result {
		return kubectl(t, l, l.Kubeconfig(l.Client), "-n", "inventory", "get", "deployment/exporter", "-o", "jsonpath=replicas={.spec.replicas}")
	}
	shell(scaleDown.Command)
	replicas().says(t, 0, "replicas=0")
	shell(scaleDown.Undo)
	replicas().says(t, 0, "replicas=2")

	shell(contain.Command)
	l.Eventually("the client is contained", isContained)
	report, r := diagnoseJSON(t, l.Kubeconfig(l.Client), "--window=1s")
	if report.Cause != nil && report.Cause.Stage == stage.FlowControl || strings.Contains(r.stdout, "kubectl apply") {
		t.Errorf("the contained client is still blamed: %s", report.Summary)
	}
	shell(contain.Undo)
	kubectl(t, l, l.Kubeconfig(l.Client), "get", "flowschemas,prioritylevelconfigurations").says(t, 0, "!contain-")
}

func testHotLoop(t *testing.T, l *lab.Lab) {
	scenario.Rewrite(l, "syncer", 0)
	repeatGet(l, l.User("backup", "readers"), 1, time.Second, scenario.Inventory+"?limit=20")
	if first, _ := firstClient(t, l, "syncer", "patch configmaps"); first.Requests[0].Object != "default/flapping" {
		t.Errorf("the object is not named: %+v", first.Requests)
	}
}

// The client is the very user who runs top, as a runaway script on the same machine would be.
func testExemptClient(t *testing.T, l *lab.Lab) {
	scenario.ListSlowly(l, l.Client, 2, scenario.FromCache, 300*time.Millisecond)
	first, _ := firstClient(t, l, "lab-admin", "list configmaps")
	if len(first.Requests) > 1 || len(first.Mitigations) > 0 || !slices.Contains(first.Notes, clientload.ExemptNote) {
		t.Errorf("%+v", first)
	}
}

func testNodes(t *testing.T, l *lab.Lab) {
	for i := range 50 {
		node := l.Caller(l.User(fmt.Sprintf("system:node:worker-%d", i), clientload.Nodes))
		l.Traffic(1, 1800*time.Millisecond, func(ctx context.Context) {
			node.Ignore(ctx, scenario.Inventory+scenario.FromCache, 300*time.Millisecond)
		})
		time.Sleep(20 * time.Millisecond)
	}
	// This one takes more than any node.
	scenario.ListSlowly(l, l.User("backup", "readers"), 1, scenario.FromCache, time.Second)
	if first, _ := firstClient(t, l, clientload.Nodes, "list configmaps"); len(first.Members) < 10 {
		t.Errorf("%d nodes are in the group", len(first.Members))
	}
}

func testHostileNames(t *testing.T, l *lab.Lab) {
	users := []string{"Doe, Jane, get, /api", "\x1b[2Jred|<b>`x`", "plain"}
	for _, user := range users {
		lister := l.Caller(l.User(user, "readers"))
		l.Traffic(1, 0, func(ctx context.Context) { lister.Ignore(ctx, scenario.Inventory, 500*time.Millisecond) })
	}
	l.Grant("odd-paths", "", lab.Rule("update", "", "configmaps"))
	odd := l.Caller(l.User("odd-paths"))
	l.Traffic(1, 0, func(ctx context.Context) {
		odd.SendSlowly(ctx, http.MethodPut, scenario.Inventory+"/"+url.PathEscape("a, b,\tc\nd"), 500*time.Millisecond)
	})
	load, r := topJSON(t, l, l.Client, "1s")
	for _, user := range append(users, "odd-paths") {
		at := slices.IndexFunc(load.Clients, func(c top.Client) bool { return c.User == user })
		if at < 0 || load.Clients[at].Requests[0].Resource != "configmaps" {
			t.Errorf("%q is missing or garbled:\n%s", user, r)
		}
	}
	reqpath(t, l.Kubeconfig(l.Client), "top", "--for=1s", "-o", "wide").says(t, 0, users[0], "!\x1b")
	markdown := reqpath(t, l.Kubeconfig(l.Client), "top", "--for=1s", "-o", "markdown")
	markdown.says(t, 0, "!\x1b")
	// A mitigation must name its client exactly, and a code block is not rendered.
	markdown.stdout = regexp.MustCompile("(?ms)^```sh$.*?^```$").ReplaceAllString(markdown.stdout, "")
	markdown.says(t, 0, "!red|<b>")
}

const deprecatedGadgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {plural: gadgets, kind: Gadget}
  versions: [{name: v1beta1, served: true, storage: true, deprecated: true, schema: {openAPIV3Schema: {type: object}}}]`

func testDeprecatedAPIs(t *testing.T, l *lab.Lab) {
	l.Apply(deprecatedGadgets + "\n---\n{apiVersion: example.com/v1beta1, kind: Gadget, metadata: {name: one}}")
	l.Grant("old-tool", "", lab.Rule("update", "example.com", "gadgets"))
	tool := l.Caller(l.User("old-tool"))
	l.Traffic(1, 0, func(ctx context.Context) {
		tool.SendSlowly(ctx, http.MethodPut, "/apis/example.com/v1beta1/gadgets/one", 300*time.Millisecond)
	})
	reqpath(t, l.Kubeconfig(l.Client), "top", "--for=1s").says(t, 0, "example.com/v1beta1 gadgets: no removal planned; called by old-tool")
}

func testTopPermissions(t *testing.T, l *lab.Lab) {
	scenario.ListSlowly(l, l.User(scenario.Exporter), 2, scenario.FromCache, 200*time.Millisecond)
	l.Grant("metrics-only", "", lab.Rule("get", "", "/metrics"))
	l.Grant("dump-only", "", lab.Rule("get", "", clientload.DumpPath))
	for user, says := range map[string][]string{
		"metrics-only": {"list configmaps takes the most time", "needs get " + clientload.DumpPath},
		"dump-only":    {scenario.Exporter + " takes", "needs get /metrics", "needs list pods"},
		"nobody":       {"cannot tell who loads the apiserver", "get " + clientload.DumpPath, "get /metrics"},
	} {
		reqpath(t, l.Kubeconfig(l.User(user)), "top", "--for=1s").says(t, 0, says...)
	}
}

// testShares has lists, writes and gets, which the apiserver spends its time on in different ways.
func testShares(t *testing.T, l *lab.Lab, auditLog string) {
	users := []string{"lister", "writer", "getter"}
	scenario.Rewrite(l, "writer", 0)
	scenario.ListSlowly(l, l.User("lister", "readers"), 3, scenario.FromCache, 300*time.Millisecond)
	repeatGet(l, l.User("getter", "readers"), 1, 0, scenario.Inventory+"/item-1")
	load, r := topJSON(t, l, l.Client, "10s")

	log, err := os.ReadFile(auditLog)
	l.Must(err)
	audited, total := map[string]float64{}, 0.0
	var samples []time.Time
	for line := range strings.Lines(string(log)) {
		var event auditv1.Event
		if json.Unmarshal([]byte(line), &event) != nil || event.Stage != auditv1.StageResponseComplete {
			continue
		}
		received := event.RequestReceivedTimestamp.Time
		switch {
		case received.Before(load.Started) || received.After(load.Started.Add(10*time.Second)):
		case slices.Contains(users, event.User.Username):
			audited[event.User.Username] += event.StageTimestamp.Sub(received).Seconds()
			total += event.StageTimestamp.Sub(received).Seconds()
		case strings.HasPrefix(event.RequestURI, clientload.DumpPath):
			samples = append(samples, received)
		}
	}
	if len(samples) > 100 || len(samples) == 0 {
		t.Errorf("%d samples in 10 seconds", len(samples))
	}
	for _, user := range users {
		var sampled float64
		if at := slices.IndexFunc(load.Clients, func(c top.Client) bool { return c.User == user }); at >= 0 {
			sampled = load.Clients[at].Share
		}
		t.Logf("%s: sampled %.2f, audited %.2f", user, sampled, audited[user]/total)
		if math.Abs(sampled-audited[user]/total) > 0.1 {
			t.Errorf("the share of %s is off:\n%s", user, r.stdout[:100])
		}
	}
}

func TestTopBehindABalancer(t *testing.T) {
	t.Parallel()
	l := stocked(lab.New(t))
	second := l.AddAPIServer()
	scenario.ListSlowly(l, l.At(l.Address()).User("on-first", "readers"), 1, scenario.FromCache, 500*time.Millisecond)
	scenario.ListSlowly(l, l.At(second).User("on-second", "readers"), 3, scenario.FromCache, 500*time.Millisecond)
	l.Client.Server = "https://" + l.Relay(nil, l.Address(), second)
	first, load := firstClient(t, l, "on-second", "list configmaps")
	if load.APIServers != 2 || load.MeasuredAPIServers != 2 || first.Share < 0.5 || first.Share > 0.9 {
		t.Errorf("%+v", load)
	}
}

func TestTopWithoutACluster(t *testing.T) {
	reqpath(t, "", "top").says(t, 2)
	reqpath(t, "", "top", "--for=0s").says(t, 2)
	l := lab.New(t)
	closed := l.Listen()
	l.Must(closed.Close())
	kubeconfig := l.Kubeconfig(lab.Client{Server: "https://" + closed.Addr().String(), Token: "unused"})
	reqpath(t, kubeconfig, "top").says(t, 0, "cannot tell who loads the apiserver", "refuses connections", "kubectl reqpath diagnose")
}
