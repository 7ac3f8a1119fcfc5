package exporter

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func get(handler http.Handler, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer
}

func TestStagesFollowTheAnnouncedFindings(t *testing.T) {
	state := monitor.State{
		Context: "prod", LastCycle: time.Now(),
		Findings: []diagnose.Finding{{ID: "webhook-error", Stage: stage.Mutating, Status: diagnose.Fail, Culprit: "a\"\n\xff"}},
		Rows:     []diagnose.Row{{ID: stage.Mutating, Status: diagnose.OK, Seconds: new(0.25)}, {ID: stage.Etcd, Status: diagnose.Slow}},
	}
	page := get(Handler(func() []monitor.State { return []monitor.State{state} }, time.Minute), "/metrics").Body.String()
	for _, want := range []string{
		`reqpath_stage_status{context="prod",stage="mutating-admission",status="fail"} 1`,
		`reqpath_stage_status{context="prod",stage="mutating-admission",status="ok"} 0`,
		`reqpath_stage_status{context="prod",stage="etcd",status="unknown"} 1`,
		`reqpath_stage_seconds{context="prod",stage="mutating-admission"} 0.25`,
		`culprit="a\" `,
	} {
		if !strings.Contains(page, want) {
			t.Errorf("lacks %s:\n%s", want, page)
		}
	}
	if strings.Contains(page, `reqpath_stage_seconds{context="prod",stage="etcd"}`) {
		t.Error("a time that was not measured is exported")
	}
}

func TestAStageIsNotOKOnceItsCycleIsOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := monitor.State{Context: "prod", Interval: time.Minute, Rows: []diagnose.Row{{ID: stage.Etcd, Status: diagnose.OK}}}
		handler := Handler(func() []monitor.State { return []monitor.State{state} }, time.Minute)
		exports := func(line string) {
			t.Helper()
			if page := get(handler, "/metrics").Body.String(); !strings.Contains(page, line) {
				t.Errorf("lacks %s:\n%s", line, page)
			}
		}
		exports(`reqpath_last_cycle_timestamp_seconds{context="prod"} 0`)
		state.LastCycle = time.Now()
		time.Sleep(119 * time.Second)
		exports(`stage="etcd",status="ok"} 1`)
		time.Sleep(2 * time.Second)
		exports(`stage="etcd",status="unknown"} 1`)
	})
}

func TestHealthIsAboutTheCycles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		states := []monitor.State{{Context: "prod", Interval: time.Minute}, {Context: "broken", Error: "no such user"}}
		handler := Handler(func() []monitor.State { return states }, time.Minute)
		starting := get(handler, "/healthz").Code
		time.Sleep(5 * time.Minute)
		stuck := get(handler, "/healthz").Code
		states[0].LastCycle = time.Now()
		if going := get(handler, "/healthz").Code; starting != 200 || stuck != 503 || going != 200 {
			t.Errorf("starting %d, stuck %d, going %d", starting, stuck, going)
		}
	})
}
