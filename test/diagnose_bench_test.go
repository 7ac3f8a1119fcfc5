package test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/proto"

	"github.com/reqpath/kubectl-reqpath/pkg/metrics"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func BenchmarkDiagnose(b *testing.B) {
	l := lab.Start(b)
	l.Mutating(lab.Webhook{Name: "inject.example.com"})
	l.Validating(lab.Webhook{Name: "check.example.com"})
	manifest := l.File("probe-*.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: probe}\n")
	besideKubectl(b, l, l.Kubeconfig(l.Client), healthyRun,
		"auth whoami", "auth can-i create pods", "auth can-i --list", "get --raw /readyz?verbose", "get --raw /metrics",
		"get mutatingwebhookconfigurations,validatingwebhookconfigurations", "get events --field-selector=reason=FailedCreate",
		"apply --server-side --dry-run=server -f "+manifest)
}

// BenchmarkGrowth has n webhooks, n CRDs and n namespaces. Each webhook needs a probe of its own.
func BenchmarkGrowth(b *testing.B) {
	for _, n := range []int{3, 30, 300} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			l := startCluster(b, clusterSize{namespaces: n, crds: n, webhooks: n})
			kubeconfig := l.Kubeconfig(l.Client)
			report, _ := diagnoseJSON(b, kubeconfig)
			for b.Loop() {
				report, _ = diagnoseJSON(b, kubeconfig)
			}
			b.ReportMetric(float64(report.Run.Requests), "requests")
			b.ReportMetric(float64(exercised(report)), "exercised")
			deep, _ := diagnoseJSON(b, kubeconfig, "--deep")
			b.ReportMetric(deep.Run.Seconds, "deep-s")
			b.ReportMetric(float64(deep.Run.Requests), "deep-requests")
			b.ReportMetric(float64(exercised(deep)), "deep-exercised")
		})
	}
}

// bigScrape is a real scrape with its per-resource series repeated, as CRDs repeat them, up to 50 MB of text.
func bigScrape(l *lab.Lab, b *testing.B) (asText, asProtobuf []byte) {
	real, err := l.Admin.RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	l.Must(err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(real))
	l.Must(err)
	var text, protobuf bytes.Buffer
	for copies := 0; text.Len() < 50e6; copies++ {
		for _, name := range slices.Sorted(maps.Keys(families)) {
			family := families[name]
			if copies > 0 {
				family = renamed(family, copies)
			}
			if len(family.Metric) > 0 {
				l.Must(expfmt.NewEncoder(&protobuf, expfmt.NewFormat(expfmt.TypeProtoDelim)).Encode(family))
				var piece bytes.Buffer
				_, err = expfmt.MetricFamilyToText(&piece, family)
				l.Must(err)
				for line := range bytes.Lines(piece.Bytes()) {
					if copies == 0 || line[0] != '#' {
						text.Write(line)
					}
				}
			}
		}
	}
	return text.Bytes(), protobuf.Bytes()
}

// renamed keeps the series that have a resource label, under other resources.
func renamed(family *dto.MetricFamily, n int) *dto.MetricFamily {
	family = proto.CloneOf(family)
	family.Metric = slices.DeleteFunc(family.Metric, func(metric *dto.Metric) bool {
		for _, pair := range metric.Label {
			if pair.GetName() == "resource" {
				pair.Value = proto.String(fmt.Sprintf("%s%d", pair.GetValue(), n))
				return false
			}
		}
		return true
	})
	return family
}

func BenchmarkBigScrape(b *testing.B) {
	l := lab.Start(b)
	asText, asProtobuf := bigScrape(l, b)
	header := http.Header{"Content-Type": {string(expfmt.NewFormat(expfmt.TypeProtoDelim))}}
	var compressed bytes.Buffer
	zipper := gzip.NewWriter(&compressed)
	_, err := zipper.Write(asProtobuf)
	l.Must(err)
	l.Must(zipper.Close())

	var ours, theirs time.Duration
	for b.Loop() {
		began := time.Now()
		body, err := gzip.NewReader(bytes.NewReader(compressed.Bytes()))
		l.Must(err)
		_, err = metrics.Read(body, header)
		l.Must(err)
		ours += time.Since(began)

		began = time.Now()
		parser := expfmt.NewTextParser(model.UTF8Validation)
		_, err = parser.TextToMetricFamilies(bytes.NewReader(asText))
		l.Must(err)
		theirs += time.Since(began)
	}
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(theirs.Seconds()/float64(b.N), "expfmt-s")
	b.ReportMetric(theirs.Seconds()/ours.Seconds(), "times-faster")

	l.Gateway(l.Client, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/metrics" {
			maps.Copy(w.Header(), header)
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = io.Copy(w, bytes.NewReader(compressed.Bytes()))
		}
		return r.URL.Path == "/metrics"
	})
	b.ReportMetric(residentPeak(b, l, l.Kubeconfig(l.Client), "diagnose"), "peak-MB")
}
