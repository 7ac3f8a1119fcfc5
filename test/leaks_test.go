package test

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"html"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

var leakSeed = flag.Uint64("leak-seed", 1, "seed of the values and wordings in TestNothingLeaks")

// Every private value begins with this, which is two whole groups of base64.
const leakMarker = "ZQ7XZQ"

var (
	leaked        = regexp.MustCompile(leakMarker + "|" + base64.StdEncoding.EncodeToString([]byte(leakMarker)))
	valueInObject = regexp.MustCompile(`"((?:` + leaked.String() + `)[^"\\]*)`)
	plainFormats  = []string{"table", "wide", "json", "yaml"}
)

// leaks draws private values, and ways in which a server gives them away.
type leaks struct{ *rand.Rand }

func (l leaks) value() string { return fmt.Sprintf("%s%010X", leakMarker, l.Int64N(1<<40)) }

// shapes has each way of showing a value that the plugin has never seen, in a random order.
func (l leaks) shapes() string {
	shapes := []string{
		"eyJhbGciOiJub25lIn0.%s.c2ln", "ghp_%s", "AKIA%s", "MYSQL_PWD=%s", `{"Name":"DB_PASSWORD","Value":"%s"}`, "{Name:A Value:%s ValueFrom:nil}",
		"postgres://app:%s@db", "https://a.test/x?access_token=%s", "-----BEGIN PRIVATE KEY----- %s -----END PRIVATE KEY-----", "Bearer %s",
	}
	l.Shuffle(len(shapes), func(i, j int) { shapes[i], shapes[j] = shapes[j], shapes[i] })
	for i, shape := range shapes {
		shapes[i] = fmt.Sprintf(shape, l.value())
	}
	return strings.Join(shapes, " and ")
}

// quoting is a webhook that repeats the object's private values in plain words, where no shape gives them away.
func quoting(shapes string, denies bool) http.Handler {
	return lab.Reviewer(func(_ context.Context, review *admissionv1.AdmissionReview) error {
		said := "I dislike"
		for _, found := range valueInObject.FindAllStringSubmatch(string(review.Request.Object.Raw)+string(review.Request.OldObject.Raw), -1) {
			decoded, _ := base64.StdEncoding.DecodeString(found[1])
			if said += " " + found[1]; leaked.Match(decoded) {
				said += " " + string(decoded)
			}
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: !denies, Warnings: []string{said, shapes}}
		if denies {
			review.Response.Result = &metav1.Status{Message: said + " and " + shapes}
		}
		return nil
	})
}

// checkForLeaks runs a command, and returns what it printed and saved. DIR in it stands for a new folder.
func checkForLeaks(t *testing.T, kubeconfig string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "DIR", dir)
	}
	r := reqpath(t, kubeconfig, args...)
	all := r.String()
	files, _ := fs.Glob(os.DirFS(dir), "*.json")
	for _, name := range files {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		all += string(content)
		for _, format := range reportFormats {
			all += reqpath(t, "", "diagnose", "--from", filepath.Join(dir, name), "-o", format).String()
		}
	}
	if at := leaked.FindStringIndex(all); at != nil || strings.Contains(r.stderr, "unknown flag") {
		at = append(at, 0)
		t.Errorf("%q shows %s", args, all[max(at[0]-200, 0):min(at[0]+100, len(all))])
	}
	return all
}

func TestNothingLeaks(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	for i, c := range []struct {
		name string
		run  func(stand, leaks)
	}{
		{"denials", func(s stand, draw leaks) { testQuotedValues(s, draw, true) }},
		{"warnings", func(s stand, draw leaks) { testQuotedValues(s, draw, false) }},
		{"apiserver", testTheServersOwnWords}, {"status", testPodStatus}, {"error-pages", testErrorPages}, {"logs", testExplainedLogs},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(newStand(t, l, c.name), leaks{rand.New(rand.NewPCG(*leakSeed, uint64(i)))})
		})
	}
}

func (l leaks) container() string {
	return fmt.Sprintf(`containers: [{name: web, image: "web:1", env: [{name: DB_PASSWORD, value: %s}, {name: HOST, value: %s}]}]`, l.value(), l.value())
}

func testQuotedValues(s stand, draw leaks, denies bool) {
	objects := func() string {
		return inputOf("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: "+draw.value()+"}}",
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {db.password: "+draw.value()+"}}",
			workloadOf("Deployment", "", draw.container()), podOf(draw.container()))
	}
	s.must("create", "--validate=false", "-f", s.file(objects()))
	s.Grant("remover", s.namespace, lab.Rule("delete", "", "secrets"))
	remover := s.User("remover")
	remover.Namespace = s.namespace
	s.Validating(lab.Webhook{
		Name: s.namespace + ".example.com", NamespaceSelector: s.only(), URL: s.Serve(quoting(draw.shapes(), denies)),
		Resources:  []string{"secrets", "configmaps", "pods", "deployments.apps", "replicasets.apps"},
		Operations: []registration.OperationType{registration.OperationAll},
	})
	commands := []string{
		"diagnose", "diagnose delete secret/db", "diagnose secret/db", "diagnose deploy/web", "diagnose delete pod/web", "diagnose scale deploy/web",
		"diagnose delete cm/db", "diagnose -f " + s.file(objects()), "diagnose --server-side --force-conflicts -f " + s.file(objects()),
	}
	for i := range commands {
		commands[i] += " --save DIR/run.json"
	}
	for _, question := range []string{"delete pod/web", "patch deploy/web", "update deploy/web", "create secrets"} {
		commands = append(commands, "whoami-can "+question+" -o json", "whoami-can "+question+" -o "+plainFormats[draw.IntN(len(plainFormats))])
	}
	for _, line := range commands {
		if all := checkForLeaks(s.t, s.kubeconfig, strings.Fields(line)...); !strings.Contains(all, "I dislike") {
			s.t.Errorf("%s does not show what the webhook said:\n%.2000s", line, all)
		}
	}
	all := checkForLeaks(s.t, s.Kubeconfig(remover), "diagnose", "delete", "secret/db", "--save", "DIR/run.json")
	if strings.Contains(all, "example.com denied") != denies {
		s.t.Errorf("the verdict on a Secret that may not be read is lost:\n%.2000s", all)
	}
}

func testTheServersOwnWords(s stand, draw leaks) {
	job := func() string {
		return "{apiVersion: batch/v1, kind: Job, metadata: {name: web}, spec: {template: {spec: {restartPolicy: Never, " + draw.container() + "}}}}"
	}
	s.must("create", "--validate=false", "-f", s.file(inputOf(job(), podOf(draw.container()))))
	s.Apply(s.fill(fmt.Sprintf("apiVersion: v1\nkind: Event\nmetadata: {name: web.1, namespace: $NS}\nreason: FailedCreate\ntype: Warning\n"+
		"involvedObject: {kind: Job, name: web, namespace: $NS}\nlastTimestamp: %s\nmessage: %q",
		metav1.Now().UTC().Format("2006-01-02T15:04:05Z"), `Error creating: admission webhook "a.test" denied the request: `+draw.shapes())))
	changed := s.file(inputOf(job(), podOf(strings.Replace(draw.container(), "env: [", "env: [{name: NEW, value: a}, ", 1))))
	for line, says := range map[string]string{"diagnose -f " + changed: "field is immutable", "diagnose": "MYSQL_PWD"} {
		if all := checkForLeaks(s.t, s.kubeconfig, strings.Fields(line+" --save DIR/run.json")...); !strings.Contains(all, says) {
			s.t.Errorf("%s does not say %q:\n%.2000s", line, says, all)
		}
	}
}

// testPodStatus has a container print its own variable as it dies.
func testPodStatus(s stand, draw leaks) {
	value := draw.value()
	s.apply(podOf(`containers: [{name: web, image: "web:1", env: [{name: HOST, value: ` + value + `}]}]`))
	said := "cannot reach " + value + " with " + draw.shapes()
	s.must("patch", "pod/web", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(`{"status": {"phase": "Failed", "message": %[1]q,
		"containerStatuses": [{"name": "web", "image": "web:1", "state": {"terminated": {"exitCode": 1, "reason": "Error", "message": %[1]q}}}]}}`, said))
	if all := checkForLeaks(s.t, s.kubeconfig, "diagnose", "pod/web", "--save", "DIR/run.json"); !strings.Contains(all, "cannot reach [redacted]") {
		s.t.Errorf("the Pod's status is not shown:\n%.2000s", all)
	}
	for _, format := range plainFormats {
		if all := checkForLeaks(s.t, s.kubeconfig, "timeline", "pod/web", "-o", format); !strings.HasPrefix(all, "exit 0") {
			s.t.Errorf("no timeline:\n%s", all)
		}
	}
}

// testErrorPages puts every command behind a gateway that repeats the request, and more, in its refusal.
func testErrorPages(s stand, draw leaks) {
	shapes := draw.shapes()
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		said := fmt.Sprint("no route for ", r.URL.Path, " by ", token, " with ", url.QueryEscape(r.URL.Query().Get("k")), " ", html.EscapeString(r.Header.Get("X-Key")))
		http.Error(w, said+shapes, http.StatusBadGateway)
	})
	client := s.Client
	client.Server, client.CA, client.Token = s.Serve(echo), s.CA.PEM, draw.value()
	kubeconfig := s.Kubeconfig(client)
	prometheus := fmt.Sprintf("%s/%s%s?k=%s", s.ServePlain(echo), draw.value(), draw.value(), url.QueryEscape(draw.value()+"/+&"))
	for _, format := range plainFormats {
		for _, line := range []string{
			"diagnose --save DIR/run.json", "diagnose --contexts * --save DIR", "whoami-can", "whoami-can get pods", "who-can get pods", "top --for 1s",
			"history --prometheus monitoring/prometheus:web", "timeline pod/web",
		} {
			checkForLeaks(s.t, kubeconfig, strings.Fields(line+" -o "+format)...)
		}
		checkForLeaks(s.t, kubeconfig, "explain", "--live", "-o", format, `admission webhook "a.test" denied the request: no`)
		if all := checkForLeaks(s.t, "", "history", "-o", format, "--prometheus", prometheus, "--prometheus-header", "X-Key: "+draw.value()+"&"); !strings.Contains(all, "no route") {
			s.t.Errorf("the error page is not shown:\n%s", all)
		}
	}
	checkForLeaks(s.t, s.kubeconfig, "diagnose", "--webhook-metrics", "a.test="+prometheus, "--save", "DIR/run.json")
	for _, format := range []string{"table", "json"} {
		checkForLeaks(s.t, kubeconfig, "monitor", "--for=1s", "--save-dir=DIR", "-o", format)
	}
}

func testExplainedLogs(s stand, draw leaks) {
	var log strings.Builder
	for i, shape := range strings.Split(draw.shapes(), " and ") {
		denial := fmt.Sprintf(`admission webhook "hook%d.test" denied the request: found %s here`, i, shape)
		fmt.Fprintf(&log, "Error from server: %s\n", denial)
		fmt.Fprintf(&log, `{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"%d","stage":"ResponseComplete","verb":"get","requestURI":"/%s",`+
			`"user":{"username":%q},"responseStatus":{"code":400,"message":%q}}`+"\n", i, "ghp_"+draw.value(), shape, denial)
	}
	file := s.File("log-*", log.String())
	for _, format := range plainFormats {
		if all := checkForLeaks(s.t, "", "explain", "-f", file, "-o", format); !strings.Contains(all, "found [redacted] here") {
			s.t.Errorf("the denials are not shown:\n%s", all)
		}
	}
}
