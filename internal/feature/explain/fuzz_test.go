package explain

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

func FuzzRead(f *testing.F) {
	for _, test := range wrapped {
		f.Add(test.input)
	}
	f.Add(logOf(request{code: 500, message: badCertificate, took: time.Second, annotations: latencies("total", "1s", "etcd", "900ms")}))
	for _, export := range exports(sampleEvents()) {
		f.Add(export)
	}
	f.Add(webhookTrace + "\n2031-01-01T10:07:30Z etcdserver: no space")
	f.Add(zipped(badCertificate))
	f.Fuzz(func(t *testing.T, input string) {
		e := New(Options{})
		// Input that is refused must still leave a sound report.
		_ = e.Read(strings.NewReader(input))
		report := e.Report()
		if _, err := json.Marshal(report); err != nil {
			t.Fatal(err)
		}
		for _, got := range report.Explanations {
			if (got.Stage == "") == (len(got.Candidates) == 0) || got.Count < 1 || len(got.Next) == 0 {
				t.Errorf("unsound: %+v", got)
			}
			for _, printed := range append(got.Next, got.Culprit, got.Detail) {
				if strings.ContainsAny(printed, "\x1b\n\r") {
					t.Errorf("not inert: %s", text.Inert(printed))
				}
			}
		}
	})
}
