package explain

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

func explained(t testing.TB, input string) Report {
	t.Helper()
	e := New(Options{})
	if err := e.Read(strings.NewReader(input)); err != nil {
		t.Fatal(err)
	}
	return e.Report()
}

// brief is each explanation as "id culprit xcount".
func brief(report Report) string {
	var entries []string
	for _, e := range report.Explanations {
		entries = append(entries, strings.Join(strings.Fields(fmt.Sprintf("%s %s x%d", e.ID, e.Culprit, e.Count)), " "))
	}
	return strings.Join(entries, ", ")
}

const (
	badCertificate = `Internal error occurred: failed calling webhook "hook.shop.test": failed to call webhook: ` +
		`Post "https://hook.guard.svc:443/review?timeout=5s": x509: certificate signed by unknown authority`
	isBadCertificate = "webhook-certificate hook.shop.test x1"
)

var wrapped = map[string]struct{ input, want string }{
	"Helm 4 waits": {"Error: UPGRADE FAILED: resource Deployment/a/b not ready. status: InProgress, message: Available: 0/1\ncontext deadline exceeded",
		"client-timeout x1"},
	"Helm 4.0 waits": {"Error: UPGRADE FAILED: resource not ready, name: b, kind: Deployment, status: InProgress\ncontext deadline exceeded",
		"client-timeout x1"},
	"Helm 4 hook": {"Error: UPGRADE FAILED: pre-upgrade hooks failed: resource Job/a/migrate not ready. status: Failed, message: Job Failed. failed: 1/1",
		"tool-refused x1"},
	"Helm 3 hook":           {"Error: UPGRADE FAILED: pre-upgrade hooks failed: 1 error occurred:\n\t* job migrate failed: BackoffLimitExceeded", "tool-refused x1"},
	"Flux's immutable Job":  {"Job/a/migrate dry-run failed (Invalid):\n  spec.template: field is immutable", "invalid x1"},
	"Ansible's eviction":    {`fatal: [host]: FAILED! => {"msg": "Failed to delete pod a/web due to: Too Many Requests"}`, "disruption-budget x1"},
	"a web page as version": {"error: unable to parse the server version: invalid character '<' looking for beginning of value", "proxy-failed x1"},
	"a controller's token":  {`reason: 'ReplicaSetCreateError' Failed to create new replica set "web-5b8f": Unauthorized`, "unauthorized x1"},
	"a log that ends in a lost lease": {
		strings.Repeat(`E0102 03:00:00.000000 1 deployment_controller.go:9] Operation cannot be fulfilled on deployments.apps "web": `+
			"the object has been modified; please apply your changes to the latest version and try again\n", 3) +
			`E0102 03:00:09.000000 1 controllermanager.go:349] "leaderelection lost"`, "lease-lost x1, stale-version x3"},
	"colour":          {"\x1b[31mError:\x1b[0m admission webhook \x1b[1m\"hook.shop.test\"\x1b[0m denied the request: no", "webhook-denied hook.shop.test x1"},
	"JSON log":        {fmt.Sprintf(`{"level":"error","error":%q}`, badCertificate), isBadCertificate},
	"JSON in JSON":    {fmt.Sprintf(`{"log":%q}`, fmt.Sprintf(`{"error":%q}`, badCertificate)), isBadCertificate},
	"CSV export":      {`2031-01-01,"` + strings.ReplaceAll(badCertificate, `"`, `""`) + `"`, isBadCertificate},
	"chat quotes":     {"admission webhook “hook.shop.test” denied the request: no", "webhook-denied hook.shop.test x1"},
	"shell ate them":  {strings.ReplaceAll(badCertificate, `"`, ""), isBadCertificate},
	"word wrapped":    {strings.NewReplacer("calling ", "calling\n", " x509", "\nx509").Replace(badCertificate), isBadCertificate},
	"cut at the edge": {badCertificate[:44] + "\n" + badCertificate[44:88] + "\n" + badCertificate[88:132] + "\n" + badCertificate[132:176] + "\n" + badCertificate[176:], isBadCertificate},
	"Terraform": {`╷
│ Error: Internal error occurred: failed calling webhook "hook.shop.test": failed to
│ call webhook: Post "https://hook.guard.svc:443/review?timeout=5s":
│ x509: certificate signed by unknown authority
│
│   with helm_release.cart,
╵
╷
│ Error: Unauthorized
│
│   with kubernetes_secret_v1.cart,
╵`, isBadCertificate + ", unauthorized x1"},
	"Ansible": {`fatal: [localhost]: FAILED! => {"msg": "Failed to create object: b'{\"kind\":\"Status\",\"message\":\"pods \\\\\"a\\\\\" is forbidden: ` +
		`exceeded quota: compute, requested: pods=1\",\"reason\":\"Forbidden\",\"code\":403}\\n'"}`, "quota-exceeded compute x1"},
	"Python": {`kubernetes.client.exceptions.ApiException: (403)
Reason: Forbidden
HTTP response headers: HTTPHeaderDict({'Audit-Id': '1', 'Date': 'Wed, 01 Jan 2031 10:00:00 GMT'})
HTTP response body: {"kind":"Status","message":"pods \"a\" is forbidden: violates PodSecurity \"baseline:latest\": hostPort","code":403}`, "pod-security PodSecurity x1"},
	"Python without a body": {"kubernetes.client.rest.ApiException: (401)\nReason: Unauthorized", "unauthorized x1"},
	"Java": {`io.fabric8.kubernetes.client.KubernetesClientException: Failure executing: POST at: https://192.0.2.1/api/v1/namespaces/shop/pods. ` +
		"Message: Forbidden!Configured service account doesn't have access. pods \"a\" is forbidden: failed quota: compute: must specify cpu.\n\tat Main.main(Main.java:1)",
		"quota-exceeded compute x1"},
	"Java, official client": {`io.kubernetes.client.openapi.ApiException: Message: Conflict
HTTP response code: 409
HTTP response body: {"kind":"Status","message":"jobs.batch \"a\" already exists","code":409}`, "already-exists x1"},
	"Status in JSON": {fmt.Sprintf(`{
  "kind": "Status",
  "message": %q,
  "details": {
    "causes": [
      {
        "message": %[1]q
      }
    ]
  },
  "code": 500
}`, badCertificate), isBadCertificate},
	"Status with a code alone": {"{\n  \"kind\": \"Status\",\n  \"reason\": \"TooManyRequests\",\n  \"code\": 429\n}", "throttled x1"},
	"Status in YAML": {`code: 500
details:
  causes:
  - message: 'x509: certificate signed by unknown authority'
kind: Status
message: 'Internal error occurred: failed calling
  webhook "hook.shop.test": Post "https://hook.guard.svc:443/review": x509: certificate
  signed by unknown authority'
reason: InternalError`, isBadCertificate},
	"events in YAML": {`items:
- kind: Event
  message: 'Error creating: pods "a" is forbidden: exceeded
    quota: compute, requested: pods=1'
- kind: Event
  message: 'Error creating: pods "b" is forbidden: ValidatingAdmissionPolicy ''owners''
    with binding ''all'' denied request: no'`, "quota-exceeded compute x1, policy-denied owners x1"},
	"events in a table": {`LAST SEEN  TYPE     REASON        OBJECT        MESSAGE
2m         Warning  FailedCreate  replicaset/a  Error creating: admission webhook "hook.shop.test" denied the request: no
10s        Warning  FailedCreate  replicaset/b  Error creating: pods "b" is forbidden: exceeded quota: compute`, "webhook-denied hook.shop.test x1, quota-exceeded compute x1"},
	"a denial of several lines": {`Error from server: error when creating "a.yaml": admission webhook "hook.shop.test" denied the request:

resource Pod/shop/a was blocked

lookup:
  rule: 'failed to load context: etcdserver: request timed out'
pods is forbidden: User "guard" cannot list resource "pods" in API group "" at the cluster scope`, "webhook-denied hook.shop.test x1"},
	"kubectl's echo of the patch": {`Error from server (Conflict): error when applying patch:
{"data":{"note":"etcdserver: request timed out"}}
to:
Resource: "/v1, Resource=configmaps", GroupVersionKind: "/v1, Kind=ConfigMap"
Name: "a", Namespace: "shop"
for: "a.yaml": Operation cannot be fulfilled on configmaps "a": the object has been modified; please apply your changes`, "stale-version x1"},
	"a list of invalid fields": {"The Pod \"a\" is invalid: \n* spec.a: Invalid value: \"etcdserver: no leader\": bad\n* spec.b: Required value", "invalid x1"},
	"Helm's list of errors": {"Error: INSTALLATION FAILED: 2 errors occurred:\n\t* admission webhook \"hook.shop.test\" denied the request: no\n\t* etcdserver: leader changed\n",
		"webhook-denied hook.shop.test x1, etcd-unavailable x1"},
	"Helm's chain of errors": {`Error: UPGRADE FAILED: cannot patch "a" with kind Job: Job.batch "a" is invalid: spec.template: field is immutable && cannot patch "b" with kind Ingress: ` +
		badCertificate, "invalid x1, " + isBadCertificate},
	"bare errors, one a line": {"admission webhook \"hook.shop.test\" denied the request: no\netcdserver: no leader\netcdserver: no leader",
		"etcd-unavailable x2, webhook-denied hook.shop.test x1"},
	"the failure before the noise": {strings.Repeat("I0101 10:00:00.000000 1 request.go:1] Waited for 1s due to client-side throttling\n", 3) + "Error: etcdserver: no leader",
		"etcd-unavailable x1, client-throttled x3"},
	"one line settles the next": {`E0101 10:00:00.000000 1 memcache.go:1] the server has asked for the client to provide credentials
error: You must be logged in to the server (Unauthorized)`, "unauthorized x2"},
	"another program's errors": {"connected to the Kubernetes API\ncache: dial tcp 192.0.2.1:6379: connect: connection refused\nlogin: 401 Unauthorized\ndone", ""},
	"nothing":                  {"", ""},
}

func TestWrappers(t *testing.T) {
	for name, test := range wrapped {
		t.Run(name, func(t *testing.T) {
			if got := brief(explained(t, test.input)); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestHelmsWaitNamesItsWorkload(t *testing.T) {
	next := explained(t, wrapped["Helm 4 waits"].input).Explanations[0].Next
	if len(next) != 1 || next[0] != "kubectl reqpath diagnose Deployment/b -n a" {
		t.Error(next)
	}
}

func zipped(plain string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(plain))
	_ = writer.Close()
	return out.String()
}

func TestHowAFileWasSavedChangesNothing(t *testing.T) {
	for name, test := range wrapped {
		want := explained(t, test.input).Explanations
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(test.input)
		for form, saved := range map[string]string{
			"CRLF": strings.ReplaceAll(test.input, "\n", "\r\n"), "CR": strings.ReplaceAll(test.input, "\n", "\r"),
			"BOM": "\ufeff" + test.input, "UTF-16": utf16, "gzip": zipped(test.input),
		} {
			if got := explained(t, saved).Explanations; !reflect.DeepEqual(got, want) {
				t.Errorf("%s as %s:\n got %+v\nwant %+v", name, form, got, want)
			}
		}
	}
}

func TestEqualFaultsAreGrouped(t *testing.T) {
	for name, test := range map[string]struct{ format, first, last string }{
		"klog":   {"E0101 10:0%d:00.000000 1 c.go:1] %s", "0101 10:01:00.000000", "0101 10:03:00.000000"},
		"zap":    {"2031-01-01T10:0%d:00.000Z\tERROR\t%s", "2031-01-01T10:01:00.000Z", "2031-01-01T10:03:00.000Z"},
		"Go":     {"2031/01/01 10:0%d:00 %s", "2031/01/01 10:01:00", "2031/01/01 10:03:00"},
		"syslog": {"Jan  1 10:0%d:00 node kubelet[1]: %s", "Jan  1 10:01:00", "Jan  1 10:03:00"},
		"epoch":  {`{"error":%[2]q,"ts":192502800%[1]d.5}`, "2031-01-01T10:00:01Z", "2031-01-01T10:00:03Z"},
	} {
		var log strings.Builder
		for _, minute := range []int{2, 3, 1} {
			fmt.Fprintf(&log, test.format+"\n", minute, fmt.Sprintf(`Operation cannot be fulfilled on pods "p%d": the object has been modified`, minute))
		}
		report := explained(t, log.String())
		got := report.Explanations[0]
		if brief(report) != "stale-version x3" || got.First != test.first || got.Last != test.last || len(got.Objects) != 3 || strings.Contains(got.Summary, "p2") {
			t.Errorf("%s: got %+v", name, report.Explanations)
		}
	}
}

func TestATimeInTheMessageIsNotTheTimeOfTheError(t *testing.T) {
	got := explained(t, "x509: certificate has expired or is not yet valid: current time 2031-01-02T00:00:00Z is after 2031-01-01T00:00:00Z").Explanations[0]
	if got.First != "" {
		t.Errorf("got %q", got.First)
	}
}

func hasNote(report Report, words string) bool {
	return slices.ContainsFunc(report.Notes, func(note string) bool { return strings.Contains(note, words) })
}

func TestALongLineIsSkippedWithANote(t *testing.T) {
	const fault = " etcdserver: no leader"
	fits := strings.Repeat("x", MaxLine-len(fault)) + fault + "\n"
	report := explained(t, fits+strings.Repeat("y", 2*MaxLine)+fault+"\n"+fault+"\n"+strings.Repeat("z", MaxLine+2))
	if brief(report) != "etcd-unavailable x2" || !hasNote(report, "longer than 8.0 MiB: 2 lines, first line 2") {
		t.Errorf("got %s, %q", brief(report), report.Notes)
	}
}

func TestAFrequentFaultSurvivesManyRareOnes(t *testing.T) {
	var log strings.Builder
	for i := range maxRows + 1 {
		fmt.Fprintf(&log, "Error: admission webhook \"w%d.test\" does not support dry run\n", i)
	}
	report := explained(t, log.String()+strings.Repeat("Error: etcdserver: no leader\n", 2))
	if len(report.Explanations) > maxRows || report.Explanations[0].Count != 2 || !hasNote(report, "rarest were dropped") {
		t.Errorf("got %d explanations, %q", len(report.Explanations), report.Notes)
	}
}

func TestHowInputArrivesChangesNothing(t *testing.T) {
	const input = "a\r\n\r\nb\rError: etcdserver: no leader\r\nError: etcdserver: no leader\r"
	e := New(Options{})
	if err := e.Read(iotest.OneByteReader(strings.NewReader(input))); err != nil {
		t.Fatal(err)
	}
	if got := e.Report(); got.Lines != 5 || !reflect.DeepEqual(got, explained(t, input)) {
		t.Errorf("got %+v", got)
	}
}

func TestBinaryInputIsRefused(t *testing.T) {
	if err := New(Options{}).Read(strings.NewReader("e\x00t\x00c\x00d\x00")); !errors.Is(err, ErrNotText) {
		t.Errorf("got %v", err)
	}
}

func TestEveryPolicyOfADenialIsShown(t *testing.T) {
	kyverno := "Error from server: admission webhook \"validate.kyverno.svc-fail\" denied the request: \n\n" +
		"resource Pod/shop/cart was blocked due to the following policies \n\n"
	var rules []Policy
	for i := range maxEntryLines {
		kyverno += fmt.Sprintf("p%d:\n  team: 'validation error: label ''team'' is required. rule team failed at\n    path /metadata/'\n", i)
		rules = append(rules, Policy{fmt.Sprint("p", i), "team", "validation error: label 'team' is required. rule team failed at path /metadata/", ""})
	}
	gatekeeper := "Error from server (Forbidden): admission webhook \"validation.gatekeeper.sh\" denied the request: [a] no owner\n[b] no limits\n"
	for denial, want := range map[string][]Policy{kyverno: rules, gatekeeper: {{Name: "a", Message: "no owner"}, {Name: "b", Message: "no limits"}}} {
		for _, input := range []string{denial, denial + "make: *** [deploy] failed\n", fmt.Sprintf(`{"error":%q,"id":"7"}`, denial)} {
			got := explained(t, input).Explanations
			for i, policy := range got[0].Policies {
				if !slices.Contains(got[0].Next, policy.Command) {
					t.Errorf("next lacks %q", policy.Command)
				}
				got[0].Policies[i].Command = ""
			}
			if len(got) != 1 || !slices.Equal(got[0].Policies, want) {
				t.Errorf("%s\ngot %+v", input, got)
			}
		}
	}
}
