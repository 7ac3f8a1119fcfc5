package test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// applyCase is a manifest, what diagnose -f must say of its last object, and so what a real apply must do.
type applyCase struct {
	name string
	// before is applied first; prepare runs after that.
	before  string
	prepare func(stand)
	input   string
	flags   []string
	// as is an ordinary user who may write ConfigMaps and read nothing else; the admin if empty.
	as string
	// pods is how many Pods the namespace has once the controllers succeed.
	pods int
	// want is "ok", "warn" or "unknown", or the stage and the culprit of a failure.
	want, says string
}

var serverSide = []string{"--server-side"}

const (
	mutating   = "mutating-admission "
	validating = "validating-admission "
)

func testVerdicts(t *testing.T, l *lab.Lab) {
	for i, c := range slices.Concat(refusalCases(), schemaCases(), workloadCases(), dependentCases()) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.check(newStand(t, l, fmt.Sprintf("case-%d", i)))
		})
	}
}

func (c applyCase) check(s stand) {
	if c.before != "" {
		s.apply(c.before)
	}
	if c.prepare != nil {
		c.prepare(s)
	}
	if c.as != "" {
		user := s.User(c.as)
		user.Namespace = s.namespace
		s.kubeconfig = s.Kubeconfig(user)
		s.Grant(c.as, s.namespace, lab.Rule("get,create,patch", "", "configmaps"))
	}
	file := s.file(c.input)
	report, r := s.report(file, c.flags...)
	last := report.Objects[len(report.Objects)-1]
	if first := report.Objects[0]; first.Status == "fail" {
		// It came before what it needs.
		last = first
	}
	got, fails := last.Status, last.Status == "fail"
	if fails {
		got = strings.TrimSpace(last.Stage + " " + last.Culprit)
	}
	if got != s.fill(c.want) {
		s.t.Fatalf("got %q, want %q\n%.8000s", got, c.want, r)
	}
	mustContain(s.t, r, s.fill(c.says))
	if fails != (r.code == 1) || fails != (report.Cause != nil) ||
		(fails && (report.Cause.Stage != last.Stage || report.Cause.Culprit != last.Culprit)) {
		s.t.Errorf("the exit code and the cause do not follow the object\n%.8000s", r)
	}

	applied := s.kubectl(append([]string{"apply", "-f", file}, c.flags...)...)
	if strings.Contains(applied.stderr, "error parsing") {
		s.t.Fatalf("kubectl failed for another reason\n%.2000s", applied)
	}
	if strings.Contains(c.says, "second apply") {
		if applied.code == 0 {
			s.t.Errorf("the first apply passed\n%s", applied)
		}
		s.Eventually("a second apply passes", func(context.Context) bool {
			applied = s.kubectl("apply", "-f", file)
			return applied.code == 0
		})
		return
	}
	if last.Kind == "CronJob" && c.pods > 0 {
		s.must("create", "job", "now", "--from=cronjob/web")
	}
	if works := applied.code == 0 && (c.pods == 0 || s.podsCome(c.pods)); works == fails {
		s.t.Errorf("predicted %q, but whether the real apply works is %t\n%.2000s", got, works, applied)
	}
}

func denying(install func(*lab.Lab, ...lab.Webhook), w lab.Webhook) func(stand) {
	return func(s stand) {
		own := w
		own.Configuration, own.NamespaceSelector = s.namespace, s.only()
		install(s.Lab, own)
	}
}

func withPolicy(resource, expression string) func(stand) {
	return func(s stand) {
		version := "v1"
		if s.Minor() < 30 {
			version = "v1beta1"
		}
		s.Apply(s.fill(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/%[1]s
kind: ValidatingAdmissionPolicy
metadata: {name: rule-$NS}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [%[2]s]}]}
  validations: [{expression: %[3]q, message: "not on my watch"}]
---
apiVersion: admissionregistration.k8s.io/%[1]s
kind: ValidatingAdmissionPolicyBinding
metadata: {name: binding-$NS}
spec: {policyName: rule-$NS, validationActions: [Deny],
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}`,
			version, resource, expression)))
		s.Eventually("the policy is in force", func(ctx context.Context) bool {
			err := s.Admin.CoreV1().RESTClient().Post().Namespace(s.namespace).Resource(resource).Param("dryRun", "All").
				SetHeader("Content-Type", "application/yaml").Body([]byte("{metadata: {name: a}, spec: {" + webContainer + "}}")).Do(ctx).Error()
			return strings.Contains(fmt.Sprint(err), "not on my watch")
		})
	}
}

func restricted(s stand) { s.label("pod-security.kubernetes.io/enforce", "restricted") }

func refusalCases() []applyCase {
	settings, configMaps := configMapOf("settings", "data: {a: b}"), []string{"configmaps"}
	asCI := []string{"--as=ci"}
	grant := func(verbs string) func(stand) {
		return func(s stand) { s.Grant("ci", s.namespace, lab.Rule(verbs, "", "configmaps")) }
	}
	// The names mislead on purpose: the phase must come from the configurations.
	saysValidating := lab.Webhook{Name: "validate.example.com", Resources: configMaps, Deny: "validation failed"}
	return []applyCase{
		{name: "accepted", input: settings, want: "ok", says: "would be created"},
		{name: "RBAC forbids the read", prepare: grant("create"), input: settings, flags: asCI, want: "authz ci", says: "may not get configmaps"},
		{
			name: "RBAC forbids the write", prepare: grant("get"), input: settings, flags: asCI, want: "authz ci",
			says: "may not create configmaps",
		},
		{
			name: "server-side needs no read", prepare: grant("patch,create"), input: settings, flags: []string{"--as=ci", "--server-side"},
			want: "ok",
		},
		{name: "unchanged needs no write", before: settings, prepare: grant("get"), input: settings, flags: asCI, want: "ok", says: "unchanged"},
		{
			name: "missing namespace", input: configMapOf("a, namespace: nowhere", ""), want: mutating + "NamespaceLifecycle",
			says: "nowhere does not exist",
		},
		{name: "terminating namespace", input: settings, want: mutating + "NamespaceLifecycle", says: "being deleted", prepare: func(s stand) {
			s.Must(s.Admin.CoreV1().Namespaces().Delete(s.t.Context(), s.namespace, metav1.DeleteOptions{}))
		}},
		{
			name: "missing ServiceAccount", input: podOf("serviceAccountName: robot, " + webContainer), want: mutating + "ServiceAccount",
			says: "robot",
		},
		{name: "LimitRange",
			before: "{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, max: {cpu: 1}}]}}",
			input:  podOf(`containers: [{name: web, image: web, resources: {limits: {cpu: 2}}}]`), want: validating + "LimitRanger",
			says: "maximum cpu"},
		{
			name: "mutating webhook denies", prepare: denying((*lab.Lab).Mutating, saysValidating), input: settings,
			want: mutating + "validate.example.com", says: "validation failed",
		},
		{name: "validating webhook denies", prepare: denying((*lab.Lab).Validating,
			lab.Webhook{Name: "mutate.example.com", Resources: configMaps, Deny: "no"}),
			input: settings, want: validating + "mutate.example.com"},
		{name: "phase without the configurations", input: settings, as: "dev", want: mutating + "validate.example.com",
			prepare: denying((*lab.Lab).Mutating, saysValidating)},
		{name: "other phase without the configurations", input: settings, as: "dev", want: validating + "mutate.example.com",
			prepare: denying((*lab.Lab).Validating, lab.Webhook{Name: "mutate.example.com", Resources: configMaps, Deny: "no"})},
		{name: "dead webhook", prepare: denying((*lab.Lab).Validating,
			lab.Webhook{Name: "dead.example.com", Resources: configMaps, URL: "https://" + lab.ClosedPort}),
			input: settings, want: validating + "dead.example.com", says: "cannot reach"},
		{name: "dead webhook of another kind", prepare: denying((*lab.Lab).Validating,
			lab.Webhook{Name: "other.example.com", URL: "https://" + lab.ClosedPort}),
			input: settings, want: "ok"},
		{name: "patch that does not fit", input: settings, want: mutating + "patch.example.com",
			prepare: denying((*lab.Lab).Mutating, lab.Webhook{Name: "patch.example.com", Resources: configMaps,
				Patch: `[{"op": "add", "path": "/metadata/labels/a", "value": "b"}]`})},
		{name: "CEL policy", prepare: withPolicy("configmaps", "false"), input: settings, want: validating + "rule-$NS", says: "binding-$NS"},
		{name: "PodSecurity", prepare: restricted, input: podOf(webContainer), want: validating + "PodSecurity", says: "runAsNonRoot"},
		{name: "quota", prepare: func(s stand) { s.quota("configmaps", 1, 1) }, input: settings, want: validating + "budget"},
		{
			name: "quota that the input fills", prepare: func(s stand) { s.quota("configmaps", 1, 0) },
			input: inputOf(configMapOf("first", ""), settings), want: validating + "budget",
		},
	}
}

func schemaCases() []applyCase {
	deployment := workloadOf("Deployment", "", webContainer)
	unknown, mistyped := workloadOf("Deployment", "replica: 2,", webContainer), workloadOf("Deployment", "replicas: two,", webContainer)
	stale := configMapOf(`a, resourceVersion: "1"`, "data: {a: c}")
	large := func(kib int) string { return widgetOf("Widget", "v1", "notes: "+strings.Repeat("x", kib<<10)) }
	return []applyCase{
		{name: "unknown field", input: unknown, want: "schema spec.replica"},
		{name: "unknown field in a patch", before: deployment, input: unknown, want: "schema spec.replica"},
		{name: "unknown field server-side", input: unknown, flags: serverSide, want: "schema spec.replica"},
		{name: "unknown field tolerated", input: unknown, flags: []string{"--validate=warn"}, want: "ok", says: "unknown field"},
		{name: "mistyped field", input: mistyped, want: "schema spec.replicas"},
		{name: "mistyped field in a patch", before: deployment, input: mistyped, want: "schema spec.replicas"},
		{name: "mistyped field server-side", input: mistyped, flags: serverSide, want: "schema spec.replicas"},
		{name: "bad quantity server-side", input: podOf("containers: [{name: a, image: a, resources: {limits: {memory: 1GB}}}]"),
			flags: serverSide,
			want:  "schema spec.containers[0].resources.limits.memory", says: "must be a quantity"},
		{name: "own annotations too long", input: configMapOf("a, annotations: {note: "+strings.Repeat("x", 300<<10)+"}", ""), flags: serverSide,
			want: "schema metadata.annotations", says: "300 KiB"},
		{name: "mistyped label", input: configMapOf("a, labels: {version: 1.0}", ""), want: "schema metadata.labels.version", says: "quotes"},
		{name: "generateName", input: "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: a-}}", want: "schema metadata.generateName"},
		{
			name: "another namespace than -n", input: configMapOf("a, namespace: default", ""), flags: []string{"-n=other"},
			want: "schema metadata.namespace",
		},
		{
			name: "immutable field", before: deployment, input: strings.ReplaceAll(deployment, "app: web", "app: new"),
			want: "schema spec.selector", says: `spec.selector is immutable, and spec.selector.matchLabels.app differs: live \"web\", new \"new\"`,
		},
		{
			name: "immutable template", before: workloadOf("Job", "", webContainer), want: "schema spec.template",
			input: strings.Replace(workloadOf("Job", "", webContainer), "web:1", "web:2", 1), says: `live \"web:1\", new \"web:2\"`,
		},
		{
			name: "immutable among mutable fields", before: workloadOf("StatefulSet", "serviceName: old,", webContainer), want: "schema spec",
			input: workloadOf("StatefulSet", "serviceName: new, replicas: 2,", webContainer), says: `serviceName differs: live \"old\", new \"new\"`,
		},
		{name: "CRD rule", input: widgetOf("Widget", "v1", "size: 11"), want: "schema spec", says: "size must be under 10"},
		{
			name: "custom resource updated", before: widgetOf("Widget", "v1", "size: 1"), input: widgetOf("Widget", "v1", "size: 2"),
			want: "ok", says: "would be updated",
		},
		{name: "dead conversion webhook", input: widgetOf("Gadget", "v2", "size: 1"), want: "schema gadgets.example.com",
			says: "conversion webhook", prepare: func(s stand) {
				s.Apply(widgetDefinition("gadgets", "Gadget",
					`conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://`+lab.ClosedPort+`"}}},`))
				s.Eventually("gadgets are served", func(context.Context) bool { return strings.Contains(s.kubectl("api-resources").stdout, "gadgets") })
			}},
		{
			name: "removed API", input: strings.Replace(deployment, "apps/v1", "extensions/v1beta1", 1), want: "schema extensions/v1beta1",
			says: "apps/v1",
		},
		{name: "stale resourceVersion", before: configMapOf("a", "data: {a: b}"), input: stale, want: "concurrency metadata.resourceVersion"},
		{
			name: "stale resourceVersion server-side", before: configMapOf("a", "data: {a: b}"), input: stale, flags: serverSide,
			want: "concurrency metadata.resourceVersion",
		},
		{name: "resourceVersion of a new object", input: stale, want: "ok"},
		{name: "resourceVersion of a new object server-side", input: stale, flags: serverSide, want: "ok"},
		{name: "last-applied too long", input: large(300), want: "schema metadata.annotations", says: "--server-side"},
		{name: "large object server-side", input: large(1400), flags: serverSide, want: "ok"},
		{name: "too large for etcd", input: large(1600), flags: serverSide, want: "etcd object size", says: "1.5 MiB"},
	}
}

func workloadCases() (cases []applyCase) {
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"} {
		input := workloadOf(kind, "", webContainer)
		cases = append(cases,
			applyCase{name: kind + " gets its Pod", input: input, pods: 1, want: "ok"},
			applyCase{name: kind + " gets no Pod", prepare: restricted, input: input, pods: 1, want: validating + "PodSecurity",
				says: "its Pods would not be"})
	}
	one, three := workloadOf("Deployment", "", webContainer), workloadOf("Deployment", "replicas: 3,", webContainer)
	full := func(s stand) { s.podsCome(1); s.quota("pods", 1, 1) }
	return append(cases, []applyCase{
		{
			name: "Pod's ServiceAccount", input: workloadOf("Deployment", "", "serviceAccountName: robot, "+webContainer), pods: 1,
			want: mutating + "ServiceAccount",
		},
		{
			name: "Pod's webhook", prepare: denying((*lab.Lab).Validating, lab.Webhook{Name: "pods.example.com", Deny: "no"}), input: one,
			pods: 1, want: validating + "pods.example.com",
		},
		{name: "policy against bare Pods", prepare: withPolicy("pods", "has(object.metadata.ownerReferences)"), input: one, pods: 1, want: "ok"},
		{
			name: "policy that asks who", prepare: withPolicy("pods", "request.userInfo.username != 'lab-admin'"), input: one, want: "unknown",
			says: "controller",
		},
		{name: "RBAC refuses us the Pod", prepare: func(s stand) { s.Grant("ci", s.namespace, lab.Rule("get,create", "apps", "deployments")) },
			input: one, flags: []string{"--as=ci"}, pods: 1, want: "unknown", says: "create pods"},
		{name: "claim template", pods: 1, want: "ok", input: workloadOf("StatefulSet",
			"volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],",
			"containers: [{name: web, image: web, volumeMounts: [{name: data, mountPath: /data}]}]")},
		{name: "no Pods wanted", prepare: restricted, input: workloadOf("Deployment", "replicas: 0,", webContainer), want: "warn"},
		{
			name: "full quota, no new Pods", before: one, prepare: full, input: workloadOf("Deployment", "minReadySeconds: 5,", webContainer),
			pods: 1, want: "ok",
		},
		{name: "full quota, scaled up", before: one, prepare: full, input: three, pods: 3, want: validating + "budget"},
		{
			name: "full quota, rollout", before: one, prepare: full, input: strings.Replace(one, "web:1", "web:2", 1), pods: 2,
			want: validating + "budget",
		},
		{
			name: "quota for some of the Pods", prepare: func(s stand) { s.quota("pods", 2, 0) }, input: three, pods: 3,
			want: validating + "budget", says: "3 Pods",
		},
		{name: "quota for all of the Pods", prepare: func(s stand) { s.quota("pods", 3, 0) }, input: three, pods: 3, want: "ok"},
	}...)
}

func dependentCases() []applyCase {
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-new}}"
	inside := configMapOf("a, namespace: $NS-new", "")
	withAccount := inputOf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}",
		workloadOf("Deployment", "", "serviceAccountName: robot, "+webContainer))
	denyingPods := func(why, condition string) func(stand) {
		only := []registration.MatchCondition{{Name: "only", Expression: condition}}
		return denying((*lab.Lab).Validating, lab.Webhook{Name: "pods.example.com", Deny: why, Conditions: only})
	}
	return []applyCase{
		{name: "Namespace in the input", input: inputOf(namespace, inside), want: "ok", says: "stood in for a new one"},
		{name: "invalid object in a new Namespace", want: "schema spec.replicas", input: inputOf(namespace, inNewNamespace("replicas: -1,"))},
		{name: "invalid object in a new Namespace, server-side", want: "schema spec.replicas", flags: serverSide,
			input: inputOf(namespace, inNewNamespace("replicas: -1,"))},
		{name: "Pod that a new Namespace's level refuses", prepare: restricted, want: validating + "PodSecurity", input: inputOf(
			"{apiVersion: v1, kind: Namespace, metadata: {name: $NS-new, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
			"{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS-new}}",
			strings.Replace(podOf(webContainer), "{name: web}", "{name: web, namespace: $NS-new}", 1))},
		{name: "webhook that only a new Namespace meets", want: "unknown", says: "brings in new.example.com", input: inputOf(namespace, inside),
			prepare: func(s stand) {
				only := &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": s.namespace + "-new"}}
				s.Validating(lab.Webhook{Name: "new.example.com", Resources: []string{"configmaps"}, NamespaceSelector: only})
			}},
		{
			name: "Namespace too late in the input", input: inputOf(inside, namespace, configMapOf("b", "")),
			want: mutating + "Namespace/$NS-new", says: "second apply",
		},
		{name: "typo beside a new Namespace", input: inputOf(namespace, configMapOf("a, namespace: $NS-new", "dta: {}")), want: "schema dta"},
		{
			name: "CRD in the input", input: inputOf(widgetDefinition("gizmos", "Gizmo", ""), widgetOf("Gizmo", "v1", "size: 1")),
			want: "unknown", says: "second apply",
		},
		{name: "ServiceAccount in the input", pods: 1, want: "ok", says: "standing in for the new robot",
			input: withAccount},
		{name: "ServiceAccount in the input of a Pod that is refused anyway", prepare: restricted, pods: 1, want: validating + "PodSecurity",
			input: withAccount},
		{name: "ServiceAccount in the input of a Pod that a webhook denies", prepare: denyingPods("no team", "true"), pods: 1,
			input: withAccount, want: validating + "pods.example.com"},
		{name: "rule against the ServiceAccount that stands in", pods: 1, input: withAccount,
			prepare: denyingPods("no default service account", "object.spec.serviceAccountName == 'default'"),
			want:    "unknown", says: "may refuse only"},
		{name: "Role in the input", want: "unknown", says: "Role/reader", flags: []string{"--as=ci"},
			prepare: func(s stand) {
				s.Grant("ci", s.namespace, lab.Rule("get,create", "rbac.authorization.k8s.io", "roles,rolebindings"))
			},
			input: inputOf("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}}",
				"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader}, roleRef: {kind: Role, name: reader}}")},
		{name: "Namespace relaxed by the input", prepare: restricted, pods: 1, want: "unknown", says: "Namespace/$NS", input: inputOf(
			"{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {pod-security.kubernetes.io/enforce: baseline}}}",
			workloadOf("Job", "", webContainer))},
	}
}

func inNewNamespace(spec string) string {
	return strings.Replace(workloadOf("Deployment", spec, webContainer), "{name: web}", "{name: web, namespace: $NS-new}", 1)
}
