package test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// running is a monitor's process, with -o json and --listen.
type running struct {
	lab     *lab.Lab
	cmd     *exec.Cmd
	lines   *bufio.Scanner
	address string
}

func startMonitor(l *lab.Lab, cmd *exec.Cmd) *running {
	// A busy machine makes true warnings about time.
	cmd.Args = append(cmd.Args, "--listen=127.0.0.1:0", "-o", "json", "--warn-after=1s")
	stdout, err := cmd.StdoutPipe()
	l.Must(err)
	stderr, err := cmd.StderrPipe()
	l.Must(err)
	l.Must(cmd.Start())
	giveUp := time.AfterFunc(20*time.Minute, func() { _ = cmd.Process.Kill() })
	l.T.Cleanup(func() { giveUp.Stop(); _ = cmd.Process.Kill(); _ = cmd.Wait() })
	greeting, _ := bufio.NewReader(stderr).ReadString('\n')
	address, serves := strings.CutPrefix(strings.TrimSuffix(greeting, "/metrics\n"), "serving http://")
	if !serves {
		l.T.Fatalf("the monitor says %q", greeting)
	}
	return &running{l, cmd, bufio.NewScanner(stdout), address}
}

// next skips warnings, and wants the next change to be the given one.
func (r *running) next(step monitor.Step, check string) (c monitor.Change) {
	r.lab.T.Helper()
	for r.lines.Scan() {
		r.lab.Must(json.Unmarshal(r.lines.Bytes(), &c))
		if c.Finding.Status != diagnose.Warn {
			break
		}
	}
	if c.APIVersion != "reqpath/v1" || c.Kind != "Change" || c.Time.IsZero() || c.Step != step || c.Finding.ID != check {
		r.lab.T.Fatalf("waiting until %s %s, read %s", check, step, r.lines.Text())
	}
	return c
}

func (r *running) stop() (summary monitor.Summary, exit int) {
	r.lab.Must(r.cmd.Process.Signal(syscall.SIGTERM))
	for r.lines.Scan() {
		r.lab.Must(json.Unmarshal(r.lines.Bytes(), &summary))
	}
	_ = r.cmd.Wait()
	return summary, r.cmd.ProcessState.ExitCode()
}

func (r *running) get(path string) (code int, body string) {
	response, err := http.Get("http://" + r.address + path)
	r.lab.Must(err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	r.lab.Must(err)
	return response.StatusCode, string(content)
}

// values has the first series of each gauge and counter.
func (r *running) values() map[string]float64 {
	_, page := r.get("/metrics")
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	r.lab.Must(err)
	values := map[string]float64{}
	for name, family := range families {
		values[name] = family.Metric[0].GetGauge().GetValue() + family.Metric[0].GetCounter().GetValue()
	}
	return values
}

func (r *running) awaitCycles(more float64) {
	until := r.values()["reqpath_cycles_total"] + more
	r.lab.Eventually("the monitor has gone on", func(context.Context) bool { return r.values()["reqpath_cycles_total"] >= until })
}

func TestMonitor(t *testing.T) {
	t.Parallel()
	shared := planes.New(t).Start()
	closed := lab.Client{Server: "https://" + lab.ClosedPort, Token: "t"}

	t.Run("it renews credentials, and stays with its context", func(t *testing.T) {
		l := shared.With(t)
		l.Apply("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: renewed}")
		token, err := l.Admin.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), "renewed", &authenticationv1.TokenRequest{},
			metav1.CreateOptions{})
		l.Must(err)
		client := l.Client
		client.Pair, client.Token = lab.KeyPair{}, "no-longer-valid"
		kubeconfig := l.Kubeconfig(client)
		m := startMonitor(l, command(t, kubeconfig, plugin, "monitor", "--interval=100ms"))
		m.next(monitor.Began, "credential-rejected")

		l.Must(os.WriteFile(kubeconfig, []byte("clusters: ["), 0o600))
		m.awaitCycles(2)
		client.Token = token.Status.Token
		renewed := l.Contexts(map[string]lab.Client{"lab": client, "other": closed})
		if r := kubectl(t, l, renewed, "config", "use-context", "other"); r.code != 0 {
			t.Fatal(r)
		}
		l.Must(os.Rename(renewed, kubeconfig))
		m.next(monitor.Ended, "credential-rejected")
		if summary, exit := m.stop(); exit != 1 || summary.Kind != "Summary" || summary.Episodes[0].End.IsZero() {
			t.Errorf("exit %d: %+v", exit, summary)
		}
	})

	t.Run("several contexts, for a time", func(t *testing.T) {
		kubeconfig := shared.Contexts(map[string]lab.Client{"good": shared.Client, "down": closed, "broken": {}})
		r := reqpath(t, kubeconfig, "monitor", "--contexts=*", "--interval=300ms", "--for=1s", "--warn-after=1s")
		if r.code != 1 || strings.Count(r.stdout, "  down  began    FAIL  server-unreachable: ") != 1 ||
			!strings.Contains(r.stdout, " [network]\n") || strings.Contains(r.stdout, "  good  ") ||
			!strings.Contains(r.stdout, "ongoing") || !strings.Contains(r.stderr, "broken is not watched") {
			t.Error(r)
		}
		r = reqpath(t, kubeconfig, "monitor", "--context=good", "--for=1ms", "--warn-after=1s")
		if r.code != 0 || !strings.HasPrefix(r.stdout, "OK  nothing was slow") || !strings.Contains(r.stdout, "1 cycle,") || r.stderr != "" {
			t.Error(r)
		}
	})

	t.Run("a fault that no second run confirms exits 3", func(t *testing.T) {
		l := shared.With(t)
		// Each run lists the webhooks once, and so meets another failing one than the run before.
		var runs atomic.Int64
		l.Gateway(l.Client, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/validatingwebhookconfigurations") {
				runs.Add(1)
			}
			if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/pods") {
				return false
			}
			message := fmt.Sprintf(`Internal error occurred: failed calling webhook "w%d.example.com": failed to call webhook: EOF`, runs.Load())
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Audit-Id", r.Header.Get("Audit-Id"))
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"InternalError","code":500,"message":%q}`, message)
			return true
		})
		r := reqpath(t, l.Kubeconfig(l.Client), "monitor", "--for=1ms", "--warn-after=10s", "--slow-after=10s")
		if r.code != 3 || !strings.HasPrefix(r.stdout, "UNKNOWN  webhook w") || !strings.Contains(r.stdout, "not confirmed") {
			t.Error(r)
		}
	})

	t.Run("a context that is mended is watched from then on", func(t *testing.T) {
		l := shared.With(t)
		kubeconfig := l.Contexts(map[string]lab.Client{"a-broken": {}, "good": l.Client})
		m := startMonitor(l, command(t, kubeconfig, plugin, "monitor", "--contexts=*", "--interval=200ms"))
		exports := func(series string) func(context.Context) bool {
			return func(context.Context) bool { _, page := m.get("/metrics"); return strings.Contains(page, series) }
		}
		l.Eventually("the good context is watched", exports(`reqpath_stage_status{context="good"`))
		l.Must(os.Rename(l.Contexts(map[string]lab.Client{"a-broken": l.Client, "good": l.Client}), kubeconfig))
		l.Eventually("so is the other", exports(`reqpath_stage_status{context="a-broken",stage="tls",status="ok"} 1`))
		if summary, _ := m.stop(); summary.Contexts[0].Error != "" {
			t.Errorf("%+v", summary)
		}
	})

	t.Run("bad input", func(t *testing.T) {
		kubeconfig := shared.Kubeconfig(closed)
		for args, says := range map[string]string{
			"--interval=0s": "above zero",
			"--for=-1s":     "above zero",
			"--listen=":     "HOST:PORT",
			"--listen=" + shared.Listen().Addr().String(): "in use",
			"--save-dir=" + kubeconfig:                    "cannot save",
			"--save-limit=1Mi":                            "--save-dir",
			"--save-dir=x --save-limit=lots":              "not a size",
			"--contexts=prod-*":                           "matches none",
			"--ignore=typo":                               "no check",
			"--write":                                     "unknown flag",
		} {
			r := reqpath(t, kubeconfig, append([]string{"monitor"}, strings.Fields(args)...)...)
			if r.code != 2 || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, says) {
				t.Errorf("%s: want one line with %q:\n%s", args, says, r)
			}
		}
	})
}

// BenchmarkMonitor runs 1,000 cycles beside two webhooks, one of which breaks for five cycles in each hundred.
// It compares the least values of the third hundred cycles, by when the heap has settled, with those of the last.
func BenchmarkMonitor(b *testing.B) {
	const cycles, period, brokenFrom, brokenFor = 1000, 100, 20, 5
	l := lab.Start(b)
	var server moody
	l.Mutating(lab.Webhook{Name: "inject.example.com"})
	l.Validating(lab.Webhook{Name: moodyWebhook, URL: server.serve(l)})
	for b.Loop() {
		m := startMonitor(l, command(b, l.Kubeconfig(l.Client), plugin, "monitor", "--interval=20ms", "--save-dir", b.TempDir()))
		// A sample may fall in the middle of a run, so only the least of each period tells what is kept.
		least := map[string][]float64{"go_goroutines": nil, "process_open_fds": nil, "go_memstats_next_gc_bytes": nil}
		var now map[string]float64
		for now = m.values(); now["reqpath_cycles_total"] < cycles; now = m.values() {
			cycle := int(now["reqpath_cycles_total"])
			if at := cycle % period; at >= brokenFrom && at < brokenFrom+brokenFor {
				server.breakAll()
			} else {
				server.mend()
			}
			for name, periods := range least {
				if len(periods) <= cycle/period {
					periods = append(periods, now[name])
				}
				periods[cycle/period] = min(periods[cycle/period], now[name])
				least[name] = periods
			}
			time.Sleep(50 * time.Millisecond)
		}
		summary, _ := m.stop()
		for name, periods := range least {
			if b.Log(name, periods); periods[len(periods)-1] > 1.2*periods[2] {
				b.Errorf("%s grows", name)
			}
		}
		faults := slices.DeleteFunc(summary.Episodes, func(e monitor.Episode) bool { return e.Finding.Status == diagnose.Warn })
		if len(faults) != cycles/period {
			b.Errorf("announced %+v", faults)
		}
		b.ReportMetric(now["reqpath_requests_total"]/cycles, "requests/cycle")
		b.ReportMetric(1000*now["process_cpu_seconds_total"]/cycles, "cpu-ms/cycle")
		b.ReportMetric(now["process_resident_memory_bytes"]/1e6, "resident-MB")
	}
}
