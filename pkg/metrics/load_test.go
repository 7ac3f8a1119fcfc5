package metrics

import (
	"net/http"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestLoadHasTheSameLabelsInEveryRelease(t *testing.T) {
	for line, want := range map[string]evidence.Labels{
		`apiserver_cache_list_fetched_objects_total{index="",resource_prefix="/minions"}`: {
			Family: evidence.ListFetched, Name: "watchcache", Resource: "nodes",
		},
		`apiserver_cache_list_fetched_objects_total{resource_prefix="/example.com/gadgets"}`: {
			Family: evidence.ListFetched, Name: "watchcache", Resource: "gadgets.example.com",
		},
		`apiserver_storage_list_returned_objects_total{resource="jobs.batch"}`: {
			Family: evidence.ListReturned, Name: "etcd", Resource: "jobs.batch",
		},
		`apiserver_storage_list_fetched_objects_total{group="batch",resource="jobs",storage="watchcache"}`: {
			Family: evidence.ListFetched, Name: "watchcache", Resource: "jobs.batch",
		},
		`apiserver_watch_events_total{group="batch",kind="Job",version="v1"}`:      {Family: evidence.WatchEvents, Resource: "jobs.batch"},
		`apiserver_watch_events_total{group="batch",resource="jobs",version="v1"}`: {Family: evidence.WatchEvents, Resource: "jobs.batch"},
		`apiserver_request_total{code="504",resource="pods",verb="LIST"}`: {
			Family: evidence.Unsuccessful, Operation: "LIST", Resource: "pods", Outcome: "504",
		},
		`apiserver_requested_deprecated_apis{group="batch",removed_release="1.25",resource="cronjobs",version="v1beta1"}`: {
			Family: evidence.DeprecatedAPIs, Operation: "v1beta1", Resource: "cronjobs.batch", Outcome: "1.25",
		},
	} {
		snapshot, err := Read(strings.NewReader(line+" 7\n"), http.Header{})
		if err != nil {
			t.Fatal(err)
		}
		if got := series.Set(snapshot.Series).Of(want.Family); len(got) != 1 || got[0].Labels != want || got[0].Value != 7 {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}
