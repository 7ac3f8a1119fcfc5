package lab

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

const prometheusRelease = "2.34.0"

// ScrapeJob is one job of the lab's Prometheus.
type ScrapeJob struct {
	Name string
	// Targets are hosts and ports on loopback.
	Targets []string
	// Interval is also the timeout of a scrape. The default is a second.
	Interval time.Duration
	// AsAdmin scrapes over HTTPS with the admin's certificate, as an apiserver needs.
	AsAdmin bool
	// Labels are added to every series.
	Labels map[string]string
	// Drop is a regular expression over "name;le". The series that match are not stored.
	Drop string
}

var scrapeConfig = template.Must(template.New("").Parse(`
scrape_configs: {{if not .Jobs}}[]{{end}}
{{- range .Jobs}}
- job_name: {{printf "%q" .Name}}
  scrape_interval: {{or .Interval.Milliseconds 1000}}ms
  scrape_timeout: {{or .Interval.Milliseconds 1000}}ms
  static_configs:
  - targets: [{{range .Targets}}{{printf "%q" .}}, {{end}}]
    labels: { {{range $name, $value := .Labels}}{{$name}}: {{printf "%q" $value}}, {{end}} }
  {{- if .AsAdmin}}
  scheme: https
  tls_config: {cert_file: {{printf "%q" $.Cert}}, key_file: {{printf "%q" $.Key}}, insecure_skip_verify: true}
  {{- end}}
  {{- if .Drop}}
  metric_relabel_configs:
  - {action: drop, source_labels: [__name__, le], regex: {{printf "%q" .Drop}}}
  {{- end}}
{{- end}}
`))

// Prometheus is a real Prometheus, or a store that answers the same queries.
type Prometheus struct {
	URL  string
	lab  *Lab
	data string
}

// StartPrometheus runs a Prometheus until the lab ends. It looks for its targets five seconds after it starts.
// The lab's control plane need not be running.
func (l *Lab) StartPrometheus(jobs ...ScrapeJob) *Prometheus {
	l.T.Helper()
	return l.StartPrometheusOn("", jobs...)
}

// StartPrometheusOn is StartPrometheus with the series that Snapshot left in a folder. An empty name means no series.
func (l *Lab) StartPrometheusOn(folder string, jobs ...ScrapeJob) *Prometheus {
	l.T.Helper()
	SkipIfShort(l.T)
	binary, err := PrometheusBinary()
	l.Must(err)
	return l.startStore(binary, "/-/ready", func(address, data string) []string {
		return []string{
			"--web.listen-address=" + address, "--storage.tsdb.path=" + cmp.Or(folder, data), "--config.file=" + l.scrapeConfig(jobs),
			"--storage.tsdb.retention.time=10y", "--web.enable-remote-write-receiver", "--web.enable-admin-api",
			// One block takes written series in any order.
			"--storage.tsdb.min-block-duration=60d", "--storage.tsdb.max-block-duration=60d",
		}
	})
}

func (l *Lab) scrapeConfig(jobs []ScrapeJob) string {
	admin := l.CA.Issue(Validity{}, "prometheus", "system:masters")
	var config strings.Builder
	l.Must(scrapeConfig.Execute(&config, struct {
		Jobs      []ScrapeJob
		Cert, Key string
	}{jobs, l.File("prometheus-*.crt", string(admin.Cert)), l.File("prometheus-*.key", string(admin.Key))}))
	return l.File("prometheus-*.yaml", config.String())
}

func (l *Lab) startStore(binary, readyPath string, flags func(address, data string) []string) *Prometheus {
	l.T.Helper()
	data, err := os.MkdirTemp(l.Dir, "series-")
	l.Must(err)
	reserved := l.Listen()
	address := reserved.Addr().String()
	store := &Prometheus{URL: "http://" + address, lab: l, data: data}
	l.startProgram(exec.Command(binary, flags(address, data)...), reserved, func() bool {
		response, err := http.Get(store.URL + readyPath)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return store
}

// Query evaluates PromQL now.
func (p *Prometheus) Query(promQL string) model.Vector {
	p.lab.T.Helper()
	return evaluate[model.Vector](p, promQL, time.Now())
}

// Samples returns what is stored of the series that a selector picks.
func (p *Prometheus) Samples(selector string, since, until time.Time) model.Matrix {
	p.lab.T.Helper()
	return evaluate[model.Matrix](p, fmt.Sprintf("%s[%dms]", selector, until.Sub(since).Milliseconds()), until)
}

func evaluate[T model.Value](p *Prometheus, promQL string, at time.Time) T {
	p.lab.T.Helper()
	client, err := api.NewClient(api.Config{Address: p.URL})
	p.lab.Must(err)
	value, _, err := promv1.NewAPI(client).Query(context.Background(), promQL, at)
	p.lab.Must(err)
	result, expected := value.(T)
	if !expected {
		p.lab.T.Fatalf("lab: %s gives a %s", promQL, value.Type())
	}
	return result
}

// Snapshot stores all series in a new folder, as a block on disk.
func (p *Prometheus) Snapshot(folder string) {
	p.lab.T.Helper()
	client, err := api.NewClient(api.Config{Address: p.URL})
	p.lab.Must(err)
	snapshot, err := promv1.NewAPI(client).Snapshot(context.Background(), false)
	p.lab.Must(err)
	p.lab.Must(os.CopyFS(folder, os.DirFS(filepath.Join(p.data, "snapshots", snapshot.Name))))
}

// CPU is the processor time that Prometheus has used.
func (p *Prometheus) CPU() time.Duration {
	p.lab.T.Helper()
	response, err := http.Get(p.URL + "/metrics")
	p.lab.Must(err)
	defer response.Body.Close()
	own, err := io.ReadAll(response.Body)
	p.lab.Must(err)
	_, value, _ := strings.Cut(string(own), "\nprocess_cpu_seconds_total ")
	var seconds float64
	_, err = fmt.Sscan(value, &seconds)
	p.lab.Must(err)
	return time.Duration(seconds * float64(time.Second))
}

// Await waits until the query has a result, and returns it.
func (p *Prometheus) Await(promQL string) (result model.Vector) {
	p.lab.T.Helper()
	p.lab.Eventually("Prometheus has "+promQL, func(context.Context) bool {
		result = p.Query(promQL)
		return len(result) > 0
	})
	return result
}

// PrometheusBinary returns the path of Prometheus, and fetches it on first use.
var PrometheusBinary = sync.OnceValues(func() (string, error) {
	return findProgram("prometheus", prometheusRelease, "bin", "2.34")
})

// StartVictoriaMetrics runs the given program in place of Prometheus. conda-forge has no build of it.
func (l *Lab) StartVictoriaMetrics(binary string, jobs ...ScrapeJob) *Prometheus {
	l.T.Helper()
	return l.startStore(binary, "/health", func(address, data string) []string {
		return []string{
			"-httpListenAddr=" + address, "-storageDataPath=" + data, "-promscrape.config=" + l.scrapeConfig(jobs),
			// By default it holds back the last 30 seconds.
			"-search.latencyOffset=1s",
		}
	})
}
