package test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

var reportFormats = []string{"table", "wide", "json", "yaml", "markdown", "html"}

func TestSharing(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	t.Run("compare", func(t *testing.T) { testCompare(t, l.With(t)) })
	t.Run("mended webhook", func(t *testing.T) { testMendedWebhook(t, l.With(t)) })
	t.Run("foreign text", func(t *testing.T) { testForeignText(t, l.With(t)) })
}

func testCompare(t *testing.T, l *lab.Lab) {
	const name = "inject.mesh.example.com"
	admin, healthy, incident := l.Kubeconfig(l.Client), filepath.Join(t.TempDir(), "healthy.json"), filepath.Join(t.TempDir(), "incident.json")
	compared := func(kubeconfig string, args ...string) (compare.Comparison, result) {
		t.Helper()
		r := reqpath(t, kubeconfig, append([]string{"diagnose", "-o", "json"}, args...)...)
		document := decode[struct {
			Kind       string
			Comparison *compare.Comparison
		}](t, r)
		if document.Kind != "Report" || document.Comparison == nil || len(document.Comparison.Stages) != 15 {
			t.Fatalf("no comparison:\n%s", r)
		}
		return *document.Comparison, r
	}
	wantSlowWebhook := func(c compare.Comparison, r result, change compare.Change, code int) {
		t.Helper()
		found := slices.ContainsFunc(c.Findings, func(f compare.Finding) bool {
			return f.ID == "webhook-slow" && f.Culprit == name &&
				f.Change == change
		})
		if !found || r.code != code {
			t.Errorf("want the slow webhook %s, and exit %d:\n%s", change, code, r)
		}
	}
	if r := reqpath(t, admin, "diagnose", "--save", healthy, "-o", "json"); strings.Contains(r.stdout, `"comparison"`) {
		t.Errorf("a comparison that nobody asked for:\n%s", r)
	}

	var calls, delay atomic.Int64
	delay.Store(int64(1400 * time.Millisecond))
	l.Mutating(lab.Webhook{Name: name, Observe: func(ctx context.Context, _ *admissionv1.AdmissionRequest) {
		calls.Add(1)
		lab.Sleep(ctx, time.Duration(delay.Load()))
	}})
	for _, bad := range []string{"", "missing.json", l.File("cut-*.json", `{"kind":`), admin} {
		r := reqpath(t, admin, "diagnose", "--compare", bad)
		if r.code != 2 || r.stdout != "" || !strings.HasPrefix(r.stderr, "error: --compare") || calls.Load() != 0 {
			t.Errorf("--compare %q, %d webhook calls:\n%s", bad, calls.Load(), r)
		}
	}

	c, live := compared(admin, "--compare", healthy, "--save", incident)
	wantSlowWebhook(c, live, compare.New, 1)
	if len(c.Warnings) != 0 || len(c.Webhooks) != 1 || c.Webhooks[0].Change != compare.Added {
		t.Errorf("want one webhook added, and no warning:\n%s", live)
	}
	if _, again := compared("", "--compare", healthy, "--from", incident); !sameReport(live, again) {
		t.Errorf("the saved run compares differently:\n%s", again)
	}
	for _, format := range reportFormats {
		r := reqpath(t, "", "diagnose", "--from", incident, "--compare", healthy, "-o", format)
		if shown := strings.Join(strings.Fields(r.stdout), " "); r.code != 1 || !strings.Contains(shown, c.Summary) ||
			!strings.Contains(shown, "slower") {
			t.Errorf("-o %s does not say %q:\n%s", format, c.Summary, r)
		}
	}

	l.Grant("ana", "default", lab.Rule("get,list,create", "", "configmaps"))
	c, r := compared(l.Kubeconfig(l.User("ana")), "--compare", incident)
	wantSlowWebhook(c, r, compare.Unseen, 0)
	if len(c.Webhooks) != 0 || !strings.Contains(strings.Join(c.Warnings, ""), "different users: lab-admin before, ana now") {
		t.Errorf("want a warning, and no webhook removed:\n%s", r)
	}

	delay.Store(0)
	c, r = compared(admin, "--compare", incident, "--save", incident)
	wantSlowWebhook(c, r, compare.Gone, 0)
}

// testMendedWebhook takes a fault that only the metrics show, and mends it in place.
func testMendedWebhook(t *testing.T, l *lab.Lab) {
	var mended atomic.Bool
	l.Validating(lab.Webhook{Name: "images.example.com", FailOpen: true,
		URL: l.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if mended.Load() {
				lab.Webhook{}.Handler().ServeHTTP(w, r)
			} else {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}))})
	admin, incident := l.Kubeconfig(l.Client), filepath.Join(t.TempDir(), "incident.json")
	reqpath(t, admin, "diagnose", "--save", incident)
	mended.Store(true)
	r := reqpath(t, admin, "diagnose", "--compare", incident, "-o", "json")
	if c := decode[compare.Report](t, r).Comparison; len(c.Webhooks) != 0 ||
		!slices.ContainsFunc(c.Findings, func(f compare.Finding) bool { return f.ID == "webhook-failing-open" && f.Change == compare.Gone }) {
		t.Errorf("want the finding gone, and the webhook unchanged:\n%s", r)
	}
}

const foreignText = "<script>alert(1)</script> a|b `c` ``` [d](https://localhost/e) ![f](https://localhost/g) " +
	"@ops #12 \x1b[2J\x1b]0;h\a\u009b\u202e\n# i **j** &amp; end"

func testForeignText(t *testing.T, l *lab.Lab) {
	patch := fmt.Sprintf(`[{"op":"add","path":"/data","value":{"note":%q}}]`, "<img src=x> a|b `c` @ops")
	l.Mutating(lab.Webhook{Name: "notes.example.com", Resources: []string{"configmaps"}, Patch: patch})
	l.Validating(lab.Webhook{Name: "policy.example.com", Deny: foreignText})
	saved := filepath.Join(t.TempDir(), "run.json")
	manifest := l.File("app-*.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: web}]}}`)
	report, _ := diagnoseJSON(t, l.Kubeconfig(l.Client), "-f", manifest, "--save", saved)

	for _, format := range reportFormats {
		t.Run(format, func(t *testing.T) {
			r := reqpath(t, "", "diagnose", "--from", saved, "--compare", saved, "-o", format)
			if at := strings.IndexFunc(r.stdout, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); at >= 0 || r.code != 1 {
				t.Fatalf("a control character at %d, or no cause:\n%q", at, r)
			}
			shown, wanted := r.stdout, []string{foreignText}
			switch format {
			case "json", "yaml":
				var again diagnose.Report
				l.Must(yaml.Unmarshal([]byte(r.stdout), &again))
				shown = strings.Join(again.Cause.Evidence, " ")
			case "markdown", "html":
				shown = readPage(t, format, r.stdout)
				wanted = append(wanted, "a|b `c` @ops", "ConfigMap/web", report.Run.Started.UTC().Format(time.DateTime)+" UTC")
				for _, probe := range report.Probes {
					wanted = append(wanted, probe.AuditID)
				}
			}
			for _, want := range wanted {
				if !strings.Contains(text.Inert(shown), text.Inert(want)) {
					t.Errorf("%q is not shown as it is:\n%s", want, shown)
				}
			}
		})
	}
}

// readPage returns the text that a reader sees, and fails on anything that would run, load, link or notify.
func readPage(t *testing.T, format, page string) string {
	if format == "markdown" {
		var converted bytes.Buffer
		parser := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(goldmarkhtml.WithUnsafe()))
		if err := parser.Convert([]byte(page), &converted); err != nil {
			t.Fatal(err)
		}
		page = converted.String()
	}
	root, err := html.Parse(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	var shown strings.Builder
	for node := range root.Descendants() {
		for _, a := range node.Attr {
			if a.Key == "src" || a.Key == "href" && !strings.HasPrefix(a.Val, "#") || strings.Contains(a.Val, "ZgotmplZ") {
				t.Errorf("<%s %s=%q>", node.Data, a.Key, a.Val)
			}
		}
		switch parent := node.Parent.Data; {
		case node.Type != html.TextNode:
		case parent == "script", parent == "style" && (strings.Contains(node.Data, "url(") || strings.Contains(node.Data, "@import")),
			format == "markdown" && parent != "code" && strings.Contains(node.Data, "@ops"):
			t.Errorf("<%s>%s", parent, node.Data)
		default:
			shown.WriteString(node.Data)
		}
	}
	return shown.String()
}
