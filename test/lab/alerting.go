package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
)

// StartAlerting is StartPrometheus with a file of rules, which are evaluated twice a second.
func (l *Lab) StartAlerting(rules string, jobs ...ScrapeJob) *Prometheus {
	l.T.Helper()
	SkipIfShort(l.T)
	binary, err := PrometheusBinary()
	l.Must(err)
	rules, err = filepath.Abs(rules)
	l.Must(err)
	scraping, err := os.ReadFile(l.scrapeConfig(jobs))
	l.Must(err)
	config := l.File("alerting-*.yaml", fmt.Sprintf("global: {evaluation_interval: 500ms}\nrule_files: [%q]\n%s", rules, scraping))
	return l.startStore(binary, "/-/ready", func(address, data string) []string {
		return []string{"--web.listen-address=" + address, "--storage.tsdb.path=" + data, "--config.file=" + config}
	})
}

// Alerts are those that are pending or firing, with their annotations filled in.
func (p *Prometheus) Alerts() []promv1.Alert {
	p.lab.T.Helper()
	client, err := api.NewClient(api.Config{Address: p.URL})
	p.lab.Must(err)
	result, err := promv1.NewAPI(client).Alerts(context.Background())
	p.lab.Must(err)
	return result.Alerts
}
