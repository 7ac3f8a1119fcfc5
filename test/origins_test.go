package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func quotaOf(hard string) string { return objectOf("v1", "ResourceQuota", "{hard: {"+hard+"}}") }

var largeDefaults = objectOf("v1", "LimitRange", "{limits: [{type: Container, default: {cpu: 2}, defaultRequest: {cpu: 1}}]}")

func roleFor(account, rules string) string {
	return fmt.Sprintf(`
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: NAMESPACE, name: %[1]s-role}
rules: [%[2]s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: NAMESPACE, name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s-role}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: NAMESPACE}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: NAMESPACE, name: %[1]s}
`, account, rules)
}

// operatorOf has a kind of its own, since a role for a kind is what ties an operator to it.
func operatorOf(group string, replicas int, image, verbs string) string {
	rules := fmt.Sprintf("{apiGroups: [%s], resources: [databases, databases/status], verbs: [%s]}", group, verbs)
	deployment := webWorkload("Deployment", fmt.Sprintf("replicas: %d,", replicas), podSpec(image, "serviceAccountName: ops,"))
	return strings.ReplaceAll(databases, "example.com", group) + roleFor("ops", rules) + strings.Replace(deployment, "name: web", "name: ops", 1)
}

// stuckDatabase is deleted, with a finalizer that its operator does not remove.
func stuckDatabase(name string, replicas int, image, verbs, settled string, want outcome) applied {
	group := name + ".test"
	return applied{
		name: name, manifest: operatorOf(group, replicas, image, verbs), target: "databases." + group + "/web", named: want,
		settled: [2]string{"deployments/ops", settled},
		then: func(n namespace) {
			n.apply("apiVersion: " + group + "/v1\nkind: Database\nmetadata: {namespace: NAMESPACE, name: web, finalizers: [acme.io/backup]}")
			n.Delete("/apis/" + group + "/v1/namespaces/" + name + "/databases/web")
		},
	}
}

// crashesWith makes Pod web report a 403 for a user as its last words.
func crashesWith(user string) func(namespace) {
	return func(n namespace) {
		n.apply(objectOf("v1", "Pod", podSpec(lab.ImageUnreported, "serviceAccountName: app,")))
		n.await("pods/web", "nodeName")
		message := fmt.Sprintf(`token %s: configmaps is forbidden: User %q cannot list resource "configmaps" in API group "" in the namespace %q`,
			envValue, strings.ReplaceAll(user, "NAMESPACE", n.name), n.name)
		n.patch("kubelet", "pods/web/status", fmt.Sprintf(`{"status":{"phase":"Running","containerStatuses":[{"name":"app","restartCount":4,
			"state":{"waiting":{"reason":"CrashLoopBackOff"}},"lastState":{"terminated":{"exitCode":1,"message":%q}}}]}}`, message))
	}
}

const (
	readVerbs, allVerbs = "get, list, watch", "get, list, watch, patch"
	oneReady            = `"readyReplicas":1`
	appAccount          = "system:serviceaccount:NAMESPACE:app"
)

var originCases = []applied{
	{
		name: "defaults-fill-a-quota", manifest: quotaOf("requests.cpu: 1") + largeDefaults, target: "deploy/web",
		then: func(n namespace) {
			n.await("resourcequotas/web", "used")
			n.apply(deploymentOf("nginx"))
			n.await("pods", "Running")
		},
		settled: [2]string{"deployments/web", "exceeded quota"},
		named:   outcome{status: "fail", says: "LimitRange web fills it with a default requests.cpu of 1"},
		plain:   fails("failed-create", stage.Validating, "web", "LimitRange web fills it"),
	},
	{
		name: "quota-of-secrets-is-full", manifest: quotaOf("count/secrets: 1, services.loadbalancers: 0") + largeDefaults,
		before: func(n namespace) {
			n.apply("apiVersion: v1\nkind: Secret\nmetadata: {namespace: NAMESPACE, name: web}")
		},
		settled: [2]string{"resourcequotas/web", "used"}, plain: warns("quota-exhausted", stage.Validating, "web", ""),
	},
	{
		name: "quota-with-room", manifest: quotaOf("requests.cpu: 9, services.loadbalancers: 0") + largeDefaults,
		settled: [2]string{"resourcequotas/web", "used"}, plain: quiet(""),
	},

	stuckDatabase("may-only-read", 1, "ops", readVerbs, oneReady, fails("permission-missing", stage.Authz, "ops-role",
		"may not update databases.may-only-read.test").withSymptom("finalizer-stuck")),
	stuckDatabase("stopped", 0, "ops", allVerbs, "observedGeneration",
		fails("finalizer-stuck", stage.Watch, "acme.io/backup", "deployment/ops in stopped, is scaled to zero")),
	stuckDatabase("crashes", 1, lab.ImageCrashing, allVerbs, "unavailableReplicas",
		fails("finalizer-stuck", stage.Watch, "acme.io/backup", "deployment/ops in crashes, has no ready Pod")),
	stuckDatabase("runs", 1, "ops", allVerbs, oneReady, fails("finalizer-stuck", stage.Watch, "acme.io/backup", "nothing has removed")),
	{
		// The operator is in another namespace, and nothing but names ties it to a built-in kind.
		name: "role-bound-elsewhere", target: "configmap/web",
		before: func(n namespace) {
			rules := `{apiGroups: [""], resources: [configmaps], verbs: [list, update]}`
			deployment := webWorkload("Deployment", "", podSpec("sweeper", "serviceAccountName: sweeper,"))
			newNamespace(n.Lab, "tools").apply(roleFor("sweeper", rules) + strings.Replace(deployment, "name: web", "name: sweeper", 1))
		},
		manifest: "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: NAMESPACE, name: web, finalizers: [sweeper.io/sweep]}",
		then:     func(n namespace) { n.Delete(n.path("configmaps/web")) },
		named:    fails("permission-missing", stage.Authz, "sweeper-role", "allowed in namespace tools, not in role-bound-elsewhere"),
	},
	{
		// A reader of the kind is not its controller.
		name: "operator-uninstalled", target: "databases.gone.test/web",
		manifest: strings.ReplaceAll(operatorOf("gone.test", 1, "dashboard", readVerbs), ", databases/status", "") +
			"---\napiVersion: gone.test/v1\nkind: Database\nmetadata: {namespace: NAMESPACE, name: web, finalizers: [acme.io/backup]}",
		then:  func(n namespace) { n.Delete("/apis/gone.test/v1/namespaces/operator-uninstalled/databases/web") },
		named: fails("finalizer-stuck", stage.Watch, "acme.io/backup", ""),
	},
	{
		name: "may-not-report", ages: true, target: "databases.mute.test/web",
		manifest: operatorOf("mute.test", 1, "ops", readVerbs) + objectOf("mute.test/v1", "Database", "{size: 1}"),
		named:    fails("permission-missing", stage.Authz, "ops-role", "may not update databases.mute.test/status").withSymptom("controller-idle"),
	},
	{
		name: "lost-its-lease", ages: true, target: "databases.leaderless.test/web", settled: [2]string{"deployments/ops", oneReady},
		manifest: operatorOf("leaderless.test", 1, "ops", allVerbs) + objectOf("leaderless.test/v1", "Database", "{size: 1}") +
			objectOf("coordination.k8s.io/v1", "Lease", `{holderIdentity: ops-5d9-x_1, renewTime: "2020-01-01T00:00:00.000000Z"}`),
		named: fails("permission-missing", stage.Authz, "ops-role", "may not update leases").withSymptom("controller-idle"),
	},

	{
		name: "pod-gets-403", manifest: roleFor("app", `{apiGroups: [""], resources: [configmaps], verbs: [get]}`),
		then: crashesWith(appAccount), target: "pod/web",
		named: fails("permission-missing", stage.Authz, "app-role", "the rule allows get, but not list").withSymptom("pod-failing"),
		plain: warns("permission-missing", stage.Authz, "app-role", "may not list configmaps"),
	},
	{
		name: "pod-has-been-granted", manifest: roleFor("app", `{apiGroups: [""], resources: [configmaps], verbs: [list]}`),
		then: crashesWith(appAccount), target: "pod/web", named: fails("pod-failing", stage.Watch, "pod/web", ""),
	},
	{
		name: "pod-speaks-of-another-user", manifest: roleFor("app", ""), then: crashesWith("mallory"),
		target: "pod/web", named: fails("pod-failing", stage.Watch, "pod/web", ""),
	},
}

const queues = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.example.com, labels: {helm.sh/chart: queues-1.2.0}}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Queue, plural: queues}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {replicas: {type: integer}}}}}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {shards: {type: integer}}}}}}}
---
apiVersion: example.com/v1
kind: Queue
metadata: {name: first}`

func TestOneStepFurther(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	l.Apply(queues)
	l.ControllerManager([]string{"deployment", "replicaset", "resourcequota", "serviceaccount"})
	l.Scheduler()
	l.AddWorker("worker")
	checkAll(t, l, originCases)
	admin := l.Kubeconfig(l.Client)

	t.Run("the grant comes before the removal, and works", func(t *testing.T) {
		args := []string{"-n", "may-only-read", "databases.may-only-read.test/web"}
		report, r := diagnoseJSON(t, admin, args...)
		if report.Cause == nil || len(report.Cause.Mitigations) != 1 || paste(t, l, admin, report.Cause.Mitigations[0].Command).code != 0 {
			t.Fatalf("no grant that can be pasted:\n%s", r)
		}
		fails("finalizer-stuck", stage.Watch, "acme.io/backup", "").check(t, l.With(t), admin, args...)
	})

	t.Run("a refused request has its nearest role", func(t *testing.T) {
		const account = "system:serviceaccount:pod-gets-403:app"
		args := []string{"-n", "pod-gets-403", "list", "configmaps"}
		fails("request-refused", stage.Authz, account, "nearest is Role pod-gets-403/app-role").check(t, l.With(t), admin, append(args, "--as", account)...)
		// The account itself may not read roles.
		own := l.Kubeconfig(l.User(account))
		fails("request-refused", stage.Authz, account, "nearest: the rule allows get, but not list").check(t, l.With(t), own, args...)
	})

	t.Run("defaults that leave no room for a manifest's Pod", func(t *testing.T) {
		file := l.File("web-*.yaml", strings.ReplaceAll(strings.ReplaceAll(deploymentOf("nginx"), "name: web", "name: new"), "NAMESPACE", "defaults-fill-a-quota"))
		outcome{status: "fail", says: "LimitRange web fills it"}.check(t, l.With(t), admin, "-f", file)
	})

	t.Run("a default that fills nothing is not named", func(t *testing.T) {
		greedy := objectOf("v1", "Pod", "{containers: [{name: app, image: app, resources: {limits: {cpu: 10}}}]}")
		r := reqpath(t, admin, "diagnose", "-o", "json", "-f", l.File("pod-*.yaml", strings.ReplaceAll(greedy, "NAMESPACE", "quota-with-room")))
		if mustContain(t, r, "has no room"); strings.Contains(r.stdout, "LimitRange web") {
			t.Error(r)
		}
	})

	for field, says := range map[string]string{
		"retention": "the installed CRD queues.example.com was last changed", "replcas": "did you mean replicas?", "shards": "only version v2",
	} {
		t.Run("unknown field "+field, func(t *testing.T) {
			file := l.File("queue-*.yaml", "apiVersion: example.com/v1\nkind: Queue\nmetadata: {name: jobs}\nspec: {"+field+": 3}")
			fails("object-refused", stage.Schema, "spec."+field, says).check(t, l.With(t), admin, "-f", file)
			mustContain(t, reqpath(t, admin, "diagnose", "-f", file, "--server-side", "-o", "json"), "by lab (queues-1.2.0)")
		})
	}
}
