//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// incident is a scenario with the real engines. Its Stage is not used.
type incident struct {
	scenario.Scenario
	// stage returns the arguments for diagnose.
	stage func(cluster) []string
	// afterwards checks what only the live cluster shows. It gets the report's JSON.
	afterwards func(c cluster, report string)
	// policies are the cause's, each as name/rule.
	policies []string
	// lines bounds the table, and findings counts those that are worse than a warning. Zero leaves either open.
	lines, findings int
}

// report is the part of the JSON that scenario.Report lacks.
type report struct {
	Cause struct {
		Next        []string
		Policies    []struct{ Name, Rule string }
		Mitigations []struct{ Command, Undo string }
	}
}

func (i incident) check(document, table string) []string {
	parsed, err := scenario.ParseReport(document)
	var details report
	if err != nil || json.Unmarshal([]byte(document), &details) != nil {
		return []string{"the report is not JSON"}
	}
	problems := i.Check(parsed)
	var policies []string
	for _, policy := range details.Cause.Policies {
		policies = append(policies, policy.Name+"/"+policy.Rule)
	}
	if !sets.New(policies...).Equal(sets.New(i.policies...)) {
		problems = append(problems, fmt.Sprintf("the policies are %v, not %v", policies, i.policies))
	}
	if faults := len(slices.DeleteFunc(parsed.Findings, scenario.Reported.IsWarning)); i.findings > 0 && faults != i.findings {
		problems = append(problems, fmt.Sprintf("%d findings, not %d", faults, i.findings))
	}
	if lines := strings.Count(table, "\n"); i.lines > 0 && lines > i.lines {
		problems = append(problems, fmt.Sprintf("%d lines, not %d or fewer", lines, i.lines))
	}
	return problems
}

const (
	kyvernoHook    = "validate.kyverno.svc-fail"
	gatekeeperHook = "validation.gatekeeper.sh"
	createPod      = "kubectl run web --image=web:1 --dry-run=server"
	mostEvents     = 6
)

func cause(check, culprit string) scenario.Finding {
	return scenario.Finding{Check: check, Stage: stage.Validating, Culprit: culprit}
}

// The last two leave the engines dead.
var incidents = []incident{
	{
		Scenario: scenario.Scenario{Name: "stock-install", Says: []string{`"status": "ok",` + "\n" + `  "summary": "dry-run writes pass`}},
		lines:    30,
		stage: func(c cluster) []string {
			c.addCertManager()
			return nil
		},
	},
	{
		Scenario: scenario.Scenario{Name: "audit-policies", Says: []string{"Kyverno may store"}},
		stage: func(c cluster) []string {
			for _, name := range []string{"require-labels.yaml", "require-pod-probes.yaml"} {
				policy, err := os.ReadFile(shipped(name))
				c.Must(err)
				c.install(string(policy))
			}
			c.awaitViolation("before")
			return nil
		},
		afterwards: func(c cluster, _ string) {
			c.awaitViolation("after")
			events := strings.Count(c.shell("kubectl get events -A -o custom-columns=:.involvedObject.name,:.message"), "reqpath-probe")
			if fmt.Println("     Events about the samples:", events); events > mostEvents {
				c.T.Fatalf("more than %d Events", mostEvents)
			}
		},
	},
	{
		Scenario: scenario.Scenario{Name: "kyverno-denies", Cause: cause("object-refused", kyvernoHook), Says: []string{"name=needs-tier"}},
		policies: []string{"needs-cost/check-cost", "needs-owner/check-owner", "needs-team/check-team", "needs-tier/check-tier"},
		stage: func(c cluster) []string {
			c.install(clusterPolicy("cost") + clusterPolicy("owner") + clusterPolicy("team") + clusterPolicy("tier"))
			c.await(createPod+" 2>&1 | grep -c '^needs-'", "4")
			return []string{"-f", c.File("pod-*.yaml", webPod)}
		},
	},
	{
		Scenario: scenario.Scenario{Name: "gatekeeper-denies", Cause: cause("object-refused", gatekeeperHook), Says: []string{"name=needs-team"}},
		policies: []string{"needs-owner/", "needs-team/"},
		stage: func(c cluster) []string {
			c.constrain(constraint("owner", "Pod") + constraint("team", "Pod"))
			return []string{"-f", c.File("pod-*.yaml", webPod)}
		},
	},
	{
		Scenario: scenario.Scenario{Name: "slow-kyverno-rule", Cause: cause("webhook-slow", kyvernoHook), Says: []string{"handler itself is slow"}},
		policies: []string{"inventory/ask-inventory"},
		stage: func(c cluster) []string {
			const address = "192.0.2.200:8081"
			server := c.ServePlain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				lab.Sleep(r.Context(), 1500*time.Millisecond)
				_, _ = w.Write([]byte(`{"known": true}`))
			}))
			c.RelayAt(address, strings.TrimPrefix(server, "http://"))
			c.install(lookupPolicy(address))
			c.await("kubectl get validatingwebhookconfigurations -o yaml", kyvernoHook)
			return nil
		},
	},
	{
		// By the machine's speed it is slow, or outlasts its timeout and fails open.
		Scenario: scenario.Scenario{
			Name: "heavy-rego", Cause: cause("", gatekeeperHook), Says: []string{"handler itself is slow", "3 replicas"},
		},
		stage: func(c cluster) []string {
			c.constrain(heavyConstraint)
			return nil
		},
	},
	{
		Scenario: scenario.Scenario{Name: "replicaset-refused", Cause: cause("failed-create", kyvernoHook), Says: []string{"ReplicaSet web"}},
		policies: []string{"needs-team/check-team"},
		stage: func(c cluster) []string {
			c.install(clusterPolicy("team"))
			c.await(createPod, "needs-team")
			c.T.Cleanup(func() { _, _ = c.tryShell("kubectl delete events --field-selector reason=FailedCreate") })
			c.install(webReplicaSet)
			c.await("kubectl get events --field-selector reason=FailedCreate -o yaml", "needs-team")
			return nil
		},
	},
	{
		Scenario: scenario.Scenario{Name: "every-write-denied", Cause: cause("writes-denied", gatekeeperHook)},
		policies: []string{"needs-team/"},
		stage: func(c cluster) []string {
			c.constrain(constraint("team", "*"))
			return nil
		},
		afterwards: mitigationWorks("kubectl -n kube-node-lease create configmap a --dry-run=server", "needs-team"),
	},
	{
		Scenario: scenario.Scenario{Name: "cert-manager-wrong-ca", Cause: cause("webhook-certificate", "webhook.cert-manager.io")},
		stage: func(c cluster) []string {
			c.addCertManager()
			c.install(certificate)
			c.T.Cleanup(c.injectCertManagerCA)
			c.setCertManagerCA("validating", c.CA.PEM)
			return nil
		},
	},
	{
		Scenario: scenario.Scenario{
			Name: "first-install", Cause: cause("pods-refused", gatekeeperHook), Says: []string{"standing in for"},
			NeverSays: []string{"cannot be judged"},
		},
		policies: []string{"needs-team/"},
		stage: func(c cluster) []string {
			c.constrain(constraint("team", "Pod"))
			return []string{"--server-side", "--timeout=2m", "--warn-after=5s", "--slow-after=10s", "-f", shipped("argocd.yaml")}
		},
	},
	{
		Scenario: scenario.Scenario{
			Name: "install-without-permissions", Cause: scenario.Finding{Check: "object-refused", Stage: stage.Authz},
			Says: []string{"statefulsets.apps", "create role apply-"},
		},
		stage: func(cluster) []string { return []string{"--as=ci", "--timeout=2m", "-f", shipped("argocd.yaml")} },
	},
	{
		Scenario: scenario.Scenario{
			Name: "dead-kyverno", Cause: cause("webhook-no-backend", kyvernoHook), Says: []string{"out of memory", "Kyverno puts it back"},
		},
		findings: 1,
		stage: func(c cluster) []string {
			// The next incident needs it, and its Pod could not be created afterwards.
			c.addCertManager()
			c.install(clusterPolicy("team"))
			c.await(createPod, "needs-team")
			c.kubelet.crash(kyverno)
			c.await(createPod, "no endpoints available")
			return nil
		},
		afterwards: mitigationWorks(createPod, "no endpoints available"),
	},
	{
		Scenario: scenario.Scenario{
			Name: "three-leftovers", Cause: cause("webhook-no-backend", kyvernoHook),
			Also: []scenario.Finding{
				{Check: "webhook-no-backend", Culprit: "webhook.cert-manager.io"}, cause("webhook-no-backend", "check-ignore-label.gatekeeper.sh"),
			},
		},
		lines: 95, findings: 3,
		stage: func(c cluster) []string {
			c.addCertManager()
			for _, e := range []engine{kyverno, certManager, gatekeeper} {
				c.kubelet.crash(e)
				c.shell("kubectl -n " + e.namespace + " delete services --all")
			}
			return nil
		},
	},
}

// constrain installs Gatekeeper constraints, and waits until every replica enforces them.
func (c cluster) constrain(constraints string) {
	c.await("kubectl apply --validate=false -f "+c.File("templates-*.yaml", gatekeeperTemplates), "")
	c.install(constraints)
	const enforced = "kubectl get constraints -o jsonpath='{.items[*].status.byPod[*].enforced}'"
	all := strings.Repeat("true", gatekeeper.replicas*strings.Count(constraints, "apiVersion:"))
	c.await(enforced+" | tr -d ' '", all)
}

// awaitViolation has Kyverno store an Event. It does so in the background and in order, so the earlier ones are then there too.
func (c cluster) awaitViolation(pod string) {
	c.await("kubectl run "+pod+" --image=web:1 --dry-run=server; kubectl get events --field-selector reason=PolicyViolation", "Pod default/"+pod)
}

// showsPolicies runs the command that the cause gives for each of its policies.
func (c cluster) showsPolicies(document string) {
	var r report
	c.Must(json.Unmarshal([]byte(document), &r))
	for _, policy := range r.Cause.Policies {
		at := slices.IndexFunc(r.Cause.Next, func(line string) bool { return strings.Contains(line, "name="+policy.Name+" ") })
		if at < 0 || !strings.Contains(c.shell(r.Cause.Next[at]), "name: "+policy.Name) {
			c.T.Fatalf("none of these shows policy %s: %v", policy.Name, r.Cause.Next)
		}
	}
}

// mitigationWorks applies the cause's first mitigation, sees a refused write pass, undoes it, and sees the write refused again.
func mitigationWorks(write, refusal string) func(cluster, string) {
	return func(c cluster, document string) {
		var r report
		c.Must(json.Unmarshal([]byte(document), &r))
		if len(r.Cause.Mitigations) == 0 {
			c.T.Fatalf("no mitigation")
		}
		c.await(write, refusal)
		c.shell(r.Cause.Mitigations[0].Command)
		c.await(write, "")
		c.shell(r.Cause.Mitigations[0].Undo)
		c.await(write, refusal)
	}
}
