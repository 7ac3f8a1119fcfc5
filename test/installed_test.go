//go:build release

package test

import (
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// installed maps each folder in which .ci/release-check installed the plugin to its version.
var installed = map[string]string{}

func init() {
	flag.Func("installed", "FOLDER=VERSION of an installed plugin; may be repeated", func(value string) error {
		folder, version, _ := strings.Cut(value, "=")
		installed[folder] = version
		return nil
	})
}

func TestInstalledPlugins(t *testing.T) {
	if len(installed) == 0 {
		t.Fatal("no -installed plugin: run .ci/release-check")
	}
	const culprit = "check.policy.example.com"
	l := lab.Start(t)
	l.Validating(lab.Webhook{Name: culprit, URL: "https://" + lab.ClosedPort})
	prometheus := l.StartPrometheus()
	for folder, version := range installed {
		t.Run(filepath.Base(filepath.Dir(folder)), func(t *testing.T) {
			run := func(args ...string) result {
				cmd := command(t, l.Kubeconfig(l.Client), l.Binary("kubectl"), append([]string{"reqpath"}, args...)...)
				cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Env, "PATH="+folder)
				return finish(t, cmd)
			}
			if got := decode[struct{ Version string }](t, run("version", "-o", "json")).Version; got != version {
				t.Errorf("version %q, want %q", got, version)
			}
			r := run("diagnose", "-o", "json")
			if cause := decode[diagnose.Report](t, r).Cause; r.code != 1 || cause == nil || cause.Culprit != culprit {
				t.Errorf("the dead webhook is not blamed:\n%s", r)
			}
			if page := run("diagnose", "-o", "html"); !strings.Contains(page.stdout, culprit) {
				t.Errorf("no page:\n%s", page)
			}
			for line, says := range map[string]string{
				"diagnose --contexts=l* -o html":                        culprit,
				"diagnose delete namespace/default":                     "default",
				"monitor --for=1s --save-dir=runs --listen=127.0.0.1:0": "saved as runs/",
				"top --for=1s -o json":                                  `"kind": "Load"`,
				"history -o json --prometheus=" + prometheus.URL:        `"kind": "History"`,
			} {
				// This Prometheus has scraped nothing, so history exits 3.
				if r := run(strings.Fields(line)...); r.code == 2 || r.code > 3 || !strings.Contains(r.stdout, says) {
					t.Errorf("%s does not say %q:\n%s", line, says, r)
				}
			}
		})
	}
}
