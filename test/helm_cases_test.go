package test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

var (
	helmSettings   = configMapOf("settings", "data: {a: b}")
	helmDeployment = workloadOf("Deployment", "replicas: 1,", webContainer)
	helmSecret     = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  phrase: {{ .Values.phrase }}"
	helmGizmo      = "{apiVersion: $NS.example.com/v1, kind: Gizmo, metadata: {name: a}}"
	plainChart     = chart{"settings": helmSettings, "web": helmDeployment, "db": helmSecret}
	settingsChart  = chart{"settings": helmSettings}
)

func helmCases() []helmCase {
	return slices.Concat(helmApplyCases(), helmHookCases(), helmReleaseCases())
}

func denyingOn(operation registration.OperationType, resource string) func(helmStand) {
	return func(s helmStand) {
		denying((*lab.Lab).Validating, lab.Webhook{
			Name: s.namespace + ".example.com", Resources: []string{resource}, Operations: []registration.OperationType{operation}, Deny: "not today",
		})(s.stand)
	}
}

func helmApplyCases() []helmCase {
	replicas := func(n string) chart {
		return chart{"web": strings.Replace(helmDeployment, "replicas: 1", "replicas: "+n, 1)}
	}
	scaled := func(s helmStand) { s.must("scale", "deployment/web", "--replicas=5") }
	foreign := func(s helmStand) { s.apply(helmSettings) }
	service := func(spec string) chart {
		return chart{"web": "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}], " + spec + "}}"}
	}
	return []helmCase{
		{name: "install", chart: plainChart, says: []string{"the install of web would pass: 4 objects would be created"}},
		{name: "upgrade", before: plainChart, chart: replicas("2"), says: []string{"the upgrade of web would pass", "1 updated, 2 deleted"}},
		{name: "admission", prepare: denyingOn(registration.Create, "configmaps"), chart: plainChart, failsOn: both, says: []string{"not today"}},
		{
			name: "immutable field", before: plainChart, chart: chart{"web": strings.ReplaceAll(helmDeployment, "app: web", "app: new")},
			failsOn: both, says: []string{`immutable`, `live "web", new "new"`},
		},
		{
			name: "a field that the chart drops", failsOn: both, says: []string{"spec.selector is immutable"}, chart: chart{"web": helmDeployment},
			before: chart{"web": strings.ReplaceAll(helmDeployment, "app: web", "app: web, tier: a")},
		},
		{
			name: "a webhook that fails open", chart: settingsChart,
			prepare: func(s helmStand) {
				denying((*lab.Lab).Validating, lab.Webhook{
					Name: s.namespace + ".example.com", Resources: []string{"configmaps"}, URL: "https://" + lab.ClosedPort, FailOpen: true,
				})(s.stand)
			},
			says: []string{"would pass", "webhook-failing-open"},
		},
		{name: "no last-applied annotation", chart: chart{"big": configMapOf("big", "data: {a: "+strings.Repeat("x", 300<<10)+"}")}},
		{name: "unknown field", chart: chart{"settings": configMapOf("settings", "dta: {}")}, failsOn: "4", says: []string{"dta"}},
		{name: "contested field", before: replicas("1"), prepare: scaled, chart: replicas("2"), failsOn: "4", saysIfFails: []string{"owns spec.replicas"}},
		{name: "4/forced conflict", before: replicas("1"), prepare: scaled, chart: replicas("2"), args: helmUpgrade + " --force-conflicts"},
		{
			name: "4/from client-side to server-side", chart: replicas("2"), args: helmUpgrade + " --server-side=true",
			prepare: func(s helmStand) { s.install(replicas("1"), "--server-side=false") },
		},
		{name: "replacement", before: service("type: ClusterIP"), chart: service("type: NodePort"), args: helmUpgrade + " --force", failsOn: "4"},
		{name: "another owner", prepare: foreign, chart: settingsChart, failsOn: both, says: []string{"belongs to no release", "--take-ownership"}},
		{name: "taken ownership", prepare: foreign, chart: settingsChart, args: helmUpgrade + " --take-ownership"},
		{name: "another namespace", chart: chart{"a": configMapOf("$NS, namespace: default", "")}, args: helmUpgrade + " -n $NS"},
		{name: "an object twice", chart: chart{"a": helmSettings, "b": helmSettings}, failsOn: "3", saysIfFails: []string{"create it again"}},
		{name: "missing namespace", chart: plainChart, args: helmUpgrade + " -n $NS-new", failsOn: both, says: []string{"--create-namespace"}},
		{name: "created namespace", chart: plainChart, args: helmUpgrade + " -n $NS-new --create-namespace", says: []string{"would pass", "stood in"}},
		{
			name: "invalid in a created namespace", chart: replicas("-1"), args: helmUpgrade + " -n $NS-new --create-namespace",
			failsOn: both, says: []string{"spec.replicas"},
		},
		{name: "crds", chart: chart{"crds/a.yaml": definitionOf("Gizmo"), "a": helmGizmo}, says: []string{"comes from the chart's crds/", "!apply-order"}},
		{
			name: "invalid crds", failsOn: both, says: []string{"spec.scope"},
			chart: chart{"crds/a.yaml": strings.Replace(definitionOf("Gizmo"), "Namespaced", "Nowhere", 1)},
		},
		{
			name: "crds on an upgrade", before: settingsChart, chart: chart{"crds/a.yaml": definitionOf("Gizmo"), "a": helmGizmo},
			failsOn: both, says: []string{"an upgrade never installs crds/"},
		},
		{name: "a CRD among the templates", chart: chart{"crd": definitionOf("Gizmo"), "a": helmGizmo}, failsOn: both, says: []string{"move the CRD to crds/"}},
		{
			name: "refused delete", before: plainChart, prepare: denyingOn(registration.Delete, "configmaps"), chart: replicas("1"),
			failsOn: "4", says: []string{"ConfigMap/settings", "not today"},
		},
		{
			name: "kept object", prepare: denyingOn(registration.Delete, "configmaps"), chart: replicas("1"), says: []string{"resource policy keeps it"},
			before: chart{"a": configMapOf("a, annotations: {helm.sh/resource-policy: keep}", "")},
		},
	}
}

func hookOf(object, events, policy string) string {
	annotations := "helm.sh/hook: '" + events + "'"
	if policy != "" {
		annotations += ", helm.sh/hook-delete-policy: " + policy
	}
	return strings.Replace(object, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

func helmHookCases() []helmCase {
	const always = "pre-install,pre-upgrade"
	job := func(version int, podSpec string) string {
		return workloadOf("Job", "", fmt.Sprintf(`nodeName: hooks, containers: [{name: v%d, image: %s}], %s`, version, lab.ImageCompletes, podSpec))
	}
	account, privileged := "{apiVersion: v1, kind: ServiceAccount, metadata: {name: migrator}}", job(1, "hostNetwork: true")
	baseline := func(s helmStand) { s.label("pod-security.kubernetes.io/enforce", "baseline") }
	left := chart{"a": hookOf(helmSettings, always, "hook-failed")}
	return []helmCase{
		{name: "a hook is replaced", before: chart{"job": hookOf(job(1, ""), always, "")}, chart: chart{"job": hookOf(job(2, ""), always, "")}},
		{name: "a hook was left", before: left, chart: left, failsOn: "3", saysIfFails: []string{"before-hook-creation"}},
		{
			name: "a hook's Pod is refused", prepare: baseline, chart: chart{"job": hookOf(privileged, "post-install", "")},
			args: helmUpgrade + " --timeout=2s", failsOn: both, says: []string{"PodSecurity", "post-install hook"},
		},
		{
			name: "a hook needs a later account", args: helmUpgrade + " --timeout=2s", failsOn: both, says: []string{"which Helm has not created by then"},
			chart: chart{"job": hookOf(job(1, "serviceAccountName: migrator"), always, ""), "account": account},
		},
		{
			name:  "a hook follows its account",
			chart: chart{"job": hookOf(job(1, "serviceAccountName: migrator"), "post-install", "hook-succeeded"), "account": account},
		},
		{
			name: "hooks of other events", prepare: baseline, says: []string{"would pass: 1 object"},
			chart: chart{"test": hookOf(podOf("hostNetwork: true, "+webContainer), "test", ""), "job": hookOf(privileged, "pre-upgrade", "")},
		},
		{name: "no hooks", prepare: baseline, chart: chart{"job": hookOf(privileged, always, "")}, args: helmUpgrade + " --no-hooks"},
	}
}

func helmReleaseCases() []helmCase {
	as := func(secretVerbs string) func(helmStand) {
		return func(s helmStand) {
			s.Grant(s.namespace, s.namespace, lab.Rule("get,create,patch", "", "configmaps"), lab.Rule(secretVerbs, "", "secrets"))
		}
	}
	const impersonated = helmUpgrade + " --kube-as-user $NS"
	var noise strings.Builder
	for noise.Len() < 1300<<10 {
		noise.WriteString(rand.Text())
	}
	return []helmCase{
		{name: "release too large", chart: chart{"docs/film.bin": noise.String()}, failsOn: both, says: []string{"filled by docs/film.bin", ".helmignore"}},
		{name: "large release that fits", chart: chart{"docs/film.bin": noise.String()[:700<<10]}},
		{
			name: "no room for the release", before: settingsChart, prepare: func(s helmStand) { s.quota("secrets", 1, 1) }, chart: settingsChart,
			failsOn: both, says: []string{"--history-max"},
		},
		{name: "may store the release", before: settingsChart, prepare: as("get,list,create,update"), chart: settingsChart, args: impersonated},
		{name: "may not store the release", prepare: as("get,list"), chart: settingsChart, args: impersonated, failsOn: both, says: []string{"create, update on secrets"}},
		{
			name: "may not update the release", before: settingsChart, prepare: as("get,list,create"), chart: settingsChart, args: impersonated,
			failsOn: both, says: []string{"must also update secrets"},
		},
		{name: "may not list releases", prepare: as("get"), chart: settingsChart, args: impersonated, failsOn: both, says: []string{"stage 3, authz"}},
		{
			name: "pending", before: settingsChart, chart: settingsChart, failsOn: both, says: []string{"still pending", "helm rollback web 1 -n $NS --kube-context="},
			// Without update, Helm stores a revision and cannot mark it as done.
			prepare: func(s helmStand) {
				as("get,list,create")(s)
				s.run(s.line(impersonated, settingsChart)...)
			},
		},
		{name: "name in use", before: settingsChart, chart: settingsChart, args: "install web CHART", failsOn: both, says: []string{"upgrade --install"}},
		{name: "no release", chart: settingsChart, args: "upgrade web CHART", failsOn: both, says: []string{"add --install"}},
		{
			name: "removed API", before: chart{"crds/a.yaml": definitionOf("Gizmo"), "a": helmGizmo}, chart: settingsChart,
			prepare: func(s helmStand) { s.must("delete", "crd", s.fill("gizmos.$NS.example.com")) }, failsOn: both, says: []string{"mapkubeapis"},
		},
	}
}
