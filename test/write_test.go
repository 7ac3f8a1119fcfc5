package test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestWriteCleansUp(t *testing.T) {
	t.Parallel()
	shared := planes.New(t).Start()
	shared.Apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: b}")
	admin, canaries := shared.Kubeconfig(shared.Client), []string{"configmaps", "secrets"}
	stored := func(t *testing.T) string {
		return kubectl(t, shared, admin, "get", "configmaps,secrets", "-o",
			"jsonpath={range .items[*]}{.metadata.name}@{.metadata.resourceVersion} {end}").stdout
	}
	before := stored(t)
	unchanged := func(t *testing.T) {
		t.Helper()
		if after := stored(t); after != before {
			t.Errorf("the namespace held %q, and now holds %q", before, after)
		}
	}

	t.Run("after a good run", func(t *testing.T) {
		if report, r := diagnoseJSON(t, admin, "--write"); report.Run.Writes != 6 {
			t.Error(r)
		}
		unchanged(t)
	})

	t.Run("after a refused update", func(t *testing.T) {
		shared.With(t).Validating(lab.Webhook{Name: "frozen.example.com", Resources: canaries,
			Operations: []registration.OperationType{registration.Update}, Deny: "no"})
		if report, r := diagnoseJSON(t, admin, "--write"); report.Run.Writes != 4 || report.Cause != nil {
			t.Error(r)
		}
		unchanged(t)
	})

	// midCreate starts a run, and returns once its first real create is under way.
	midCreate := func(t *testing.T, stdout, stderr io.Writer) *exec.Cmd {
		creating := make(chan struct{})
		announce := sync.OnceFunc(func() { close(creating) })
		shared.With(t).Validating(lab.Webhook{Name: "slow.example.com", Resources: canaries,
			Observe: func(ctx context.Context, r *admissionv1.AdmissionRequest) {
				if !*r.DryRun {
					announce()
					lab.Sleep(ctx, 500*time.Millisecond)
				}
			}})
		cmd := command(t, admin, plugin, "diagnose", "--write", "-o", "json", "-v=6")
		cmd.Stdout, cmd.Stderr = stdout, stderr
		shared.With(t).Must(cmd.Start())
		<-creating
		return cmd
	}

	t.Run("after a hang-up, with nobody left to read", func(t *testing.T) {
		reader, writer, err := os.Pipe()
		shared.With(t).Must(err)
		defer writer.Close()
		go func() { _, _ = io.Copy(io.Discard, reader) }()
		cmd := midCreate(t, writer, writer)
		// The kernel sends one, and the shell another.
		for range 2 {
			shared.With(t).Must(cmd.Process.Signal(syscall.SIGHUP))
			_ = reader.Close()
			time.Sleep(50 * time.Millisecond)
		}
		_ = cmd.Wait()
		unchanged(t)
	})

	t.Run("after Ctrl-C in the middle of a create", func(t *testing.T) {
		var stdout bytes.Buffer
		cmd := midCreate(t, &stdout, io.Discard)
		shared.With(t).Must(cmd.Process.Signal(os.Interrupt))
		_ = cmd.Wait()
		r := result{stdout: stdout.String(), code: cmd.ProcessState.ExitCode()}
		if report := decode[diagnose.Report](t, r); report.Run.Writes < 2 || report.Status != diagnose.Unknown || r.code != 130 {
			t.Error(r)
		}
		unchanged(t)
	})

	t.Run("by not creating what it may not delete", func(t *testing.T) {
		shared.With(t).Grant("ana", "default", lab.Rule("create", "", "configmaps,secrets"))
		if report, r := diagnoseJSON(t, shared.Kubeconfig(shared.User("ana")), "--write"); report.Run.Writes != 0 ||
			!strings.Contains(r.stdout, "needs delete secrets") {
			t.Error(r)
		}
		unchanged(t)
	})

	deletes := []registration.OperationType{registration.Delete}
	t.Run("by not creating what a policy would keep", func(t *testing.T) {
		l := shared.With(t)
		policy := l.File("policy-*.yaml", keepSecrets)
		l.Apply(keepSecrets)
		defer kubectl(t, l, admin, "delete", "-f", policy)
		report, r := diagnoseJSON(t, admin, "--write")
		if report.Run.Writes != 3 || !strings.Contains(r.stdout, "ValidatingAdmissionPolicy keep would deny its delete") {
			t.Error(r)
		}
		unchanged(t)
	})

	t.Run("by not creating what a dead webhook would keep", func(t *testing.T) {
		gone := &registration.ServiceReference{Namespace: "default", Name: "gone"}
		shared.With(t).Validating(lab.Webhook{Name: "dead.example.com", Resources: canaries, Operations: deletes, Service: gone})
		if report, r := diagnoseJSON(t, admin, "--write"); report.Run.Writes != 0 || !strings.Contains(r.stdout, "needs webhook dead.example.com") {
			t.Error(r)
		}
		unchanged(t)
	})

	for _, c := range []struct{ kept, laterRun string }{{"configmaps", "--write=false"}, {"secrets", "--write"}} {
		t.Run("or leaves one of "+c.kept+", says so, and adds no other", func(t *testing.T) {
			l, namespace := shared.With(t), "keeps-"+c.kept
			l.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace + "}}")
			// From the one that is kept on, every delete is refused.
			l.Validating(lab.Webhook{Name: "keeper.example.com", Resources: []string{c.kept, "secrets"}, Operations: deletes, Deny: "kept"})
			for _, flag := range []string{"--write", c.laterRun, "--write"} {
				r := reqpath(t, admin, "diagnose", "-n", namespace, flag)
				left := strings.Fields(kubectl(t, l, admin, "get", "configmaps,secrets", "-n", namespace, "-o", "name").stdout)
				if len(left) != 1 || !strings.Contains(r.stdout, "kubectl -n "+namespace+" delete "+c.kept+"/"+path.Base(left[0])) {
					t.Errorf("%s left %v:\n%s", flag, left, r)
				}
			}
		})
	}
}

func TestTheWriteRoleReachesNoOtherSecret(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	roles, err := os.ReadFile("../deploy/rbac.yaml")
	l.Must(err)
	l.Apply(string(roles))
	l.Apply("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2}}")
	l.Bind("oncall", "default", "reqpath-write")
	holder := l.User("oncall")
	const (
		secrets = "/api/v1/namespaces/default/secrets"
		token   = `{"apiVersion":"v1","kind":"Secret","type":"kubernetes.io/service-account-token",` +
			`"metadata":{"name":"reqpath-canary","annotations":{"kubernetes.io/service-account.name":"default"}}}`
	)
	caller, kubeconfig := l.Caller(holder), l.Kubeconfig(holder)
	refused := func(says string, args ...string) {
		t.Helper()
		if r := kubectl(t, l, kubeconfig, args...); r.code == 0 || !strings.Contains(r.stderr, says) {
			t.Errorf("kubectl %v: %s", args, r)
		}
	}
	for _, request := range []struct{ method, path, body string }{
		{http.MethodGet, "/db", ""},
		{http.MethodGet, "", ""},
		{http.MethodGet, "?labelSelector=app.kubernetes.io/managed-by%3Dkubectl-reqpath", ""},
		{http.MethodGet, "?watch=true&timeoutSeconds=1", ""},
		{http.MethodGet, "?watch=true&timeoutSeconds=1&fieldSelector=metadata.name%3Ddb", ""},
		{http.MethodGet, "?watch=true&timeoutSeconds=1&fieldSelector=metadata.name!%3Dreqpath-canary", ""},
		{http.MethodPatch, "/db", "{}"},
		{http.MethodPut, "/db", "{}"},
		{http.MethodDelete, "/db", ""},
		{http.MethodDelete, "", ""},
		{http.MethodPost, "", token},
	} {
		if code := caller.Send(t.Context(), request.method, secrets+request.path, request.body); code != http.StatusForbidden {
			t.Errorf("%s secrets%s got %d", request.method, request.path, code)
		}
	}
	// A server-side apply is a patch that can create.
	refused("orbidden", "apply", "--server-side", "--validate=false", "-f", l.File("token-*.json", token))

	if report, r := diagnoseJSON(t, kubeconfig, "--write"); report.Run.Writes != 3 || !strings.Contains(r.stdout, "create the empty Secret reqpath-canary") {
		t.Errorf("without the Secret: %s", r)
	}
	l.Apply("{apiVersion: v1, kind: Secret, metadata: {name: reqpath-canary}}")
	refused("immutable", "apply", "--server-side", "--force-conflicts", "--validate=false", "-f", l.File("token-*.json", token))
	for range 2 {
		report, r := diagnoseJSON(t, kubeconfig, "--write")
		if report.Run.Writes != 5 || report.Cause != nil || !strings.Contains(r.stdout, "a Secret was stored") {
			t.Errorf("with the Secret: %s", r)
		}
	}
}

const keepSecrets = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keep}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [configmaps, secrets]}]
  variables:
  - {name: kind, expression: oldObject.kind}
  - {name: precious, expression: "variables.kind == 'Secret'"}
  validations: [{expression: "!variables.precious || request.namespace != 'default'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keep}
spec: {policyName: keep, validationActions: [Deny]}
`
