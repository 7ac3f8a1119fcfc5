package metrics

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var protobufHeader = http.Header{"Content-Type": {string(expfmt.NewFormat(expfmt.TypeProtoDelim))}}

func asProtobuf(t testing.TB, exposition string) []byte {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(exposition))
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	for _, family := range families {
		if err := expfmt.NewEncoder(&out, expfmt.NewFormat(expfmt.TypeProtoDelim)).Encode(family); err != nil {
			t.Fatal(err)
		}
	}
	return out.Bytes()
}

// read decodes an exposition in both encodings, which must agree.
func read(t *testing.T, exposition string) *Snapshot {
	t.Helper()
	fromText, err := Read(strings.NewReader(exposition), nil)
	if err != nil {
		t.Fatal(err)
	}
	fromProtobuf, err := Read(bytes.NewReader(asProtobuf(t, exposition)), protobufHeader)
	if err != nil || !reflect.DeepEqual(fromText, fromProtobuf) {
		t.Fatalf("%v: text gives %+v, and protobuf %+v", err, fromText, fromProtobuf)
	}
	return fromText
}

func TestReleasesAgreeOnceRead(t *testing.T) {
	objects := evidence.Series{Labels: evidence.Labels{Family: evidence.ObjectCount, Resource: "deployments.apps"}, Value: 7}
	dropped := evidence.Series{Labels: evidence.Labels{Family: evidence.WatchersDropped, Resource: "deployments.apps"}, Value: 2}
	const (
		oldObjects = "apiserver_storage_objects{resource=\"deployments.apps\"} 7\n"
		newObjects = "apiserver_resource_objects{group=\"apps\",resource=\"deployments\"} 7\n"
		oldDropped = "apiserver_terminated_watchers_total{resource=\"deployments.apps\"} 2\n"
		newDropped = "apiserver_terminated_watchers_total{group=\"apps\",resource=\"deployments\"} 2\n"
	)
	for release, exposition := range map[string]string{
		"1.29 to 1.33": oldObjects + oldDropped, "1.34 to 1.36": oldObjects + newObjects + newDropped, "1.37": newObjects + newDropped,
	} {
		if got := read(t, exposition).Series; !reflect.DeepEqual(got, []evidence.Series{objects, dropped}) {
			t.Errorf("%s: %+v", release, got)
		}
	}
}

func TestOnlyTellingSeriesAreKept(t *testing.T) {
	got := read(t, `go_goroutines 12
apiserver_request_total{verb="PUT",resource="pods",code="409",scope="resource"} 2
apiserver_request_total{verb="PUT",resource="pods",code="409",subresource="status"} 3
apiserver_request_total{verb="PUT",resource="pods",code="409",dry_run="All"} 100
apiserver_request_total{verb="WATCH",resource="pods",code="200"} 100
apiserver_request_total{verb="GET",resource="pods",subresource="log",code="200"} 100
apiserver_request_total{verb="GET",subresource="/readyz",code="200"} 100
apiserver_storage_size_bytes NaN
# TYPE apiserver_watch_events_dispatch_duration_seconds histogram
apiserver_watch_events_dispatch_duration_seconds_bucket{resource="pods",stage="total",le="0.1"} 1
apiserver_watch_events_dispatch_duration_seconds_bucket{resource="pods",stage="total",le="+Inf"} 4
apiserver_watch_events_dispatch_duration_seconds_sum{resource="pods",stage="total"} 6
apiserver_watch_events_dispatch_duration_seconds_count{resource="pods",stage="total"} 4
apiserver_watch_events_dispatch_duration_seconds_count{resource="pods",stage="storage_to_cache"} 4
`).Series
	want := []evidence.Series{
		{Labels: evidence.Labels{Family: evidence.EtcdSize}},
		{Labels: evidence.Labels{Family: evidence.Requests, Operation: "PUT", Resource: "pods", Outcome: "409"}, Value: 5},
		{Labels: evidence.Labels{Family: evidence.WatchDispatchTime, Resource: "pods"}, Value: 4, Sum: 6, Buckets: []evidence.Bucket{{UpTo: 0.1, Count: 1}}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestSubtract(t *testing.T) {
	scrape := func(start, requests string) *Snapshot {
		return read(t, "process_start_time_seconds "+start+"\napiserver_storage_size_bytes "+requests+`
# TYPE apiserver_request_filter_duration_seconds histogram
apiserver_request_filter_duration_seconds_bucket{filter="audit",le="1"} `+requests+`
apiserver_request_filter_duration_seconds_sum{filter="audit"} `+requests+`
apiserver_request_filter_duration_seconds_count{filter="audit"} `+requests+"\napiserver_audit_event_total 5\n")
	}
	before := scrape("100.25", "10")
	grown, err := Subtract(scrape("100.25", "13"), before)
	want := []evidence.Series{{Labels: evidence.Labels{Family: evidence.FilterTime, Name: "audit"}, Value: 3, Sum: 3, Buckets: []evidence.Bucket{{UpTo: 1, Count: 3}}}}
	if err != nil || !reflect.DeepEqual(grown, want) {
		t.Errorf("got %+v, %v", grown, err)
	}
	for name, after := range map[string]*Snapshot{"another process": scrape("100.75", "13"), "a reset": scrape("100.25", "4")} {
		if _, err := Subtract(after, before); err == nil {
			t.Errorf("subtracted across %s", name)
		}
	}
}

func TestBucketsAreMatchedByBound(t *testing.T) {
	const name = "etcd_request_duration_seconds"
	histogram := func(kind, count string, buckets ...string) (exposition string) {
		for _, bucket := range buckets {
			exposition += name + `_bucket{type="` + kind + `",` + bucket + "\n"
		}
		return exposition + name + `_count{type="` + kind + `"} ` + count + "\n"
	}
	const header = "# TYPE " + name + " histogram\n"
	before := read(t, header+histogram("pods", "2", `le="0.1"} 1`, `le="1"} 2`))
	after := read(t, header+histogram("pods", "5", `le="0.1"} 1`, `le="1"} 4`)+histogram("nodes", "3", `le="1.0"} 3`))
	grown, err := Subtract(after, before)
	if err != nil || len(grown) != 1 || grown[0].Value != 6 || !slices.Equal(grown[0].Buckets, []evidence.Bucket{{UpTo: 1, Count: 5}}) {
		t.Errorf("got %+v, %v", grown, err)
	}
}

// endless repeats a piece for ever.
type endless struct {
	piece []byte
	at    int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.piece[e.at:])
	e.at = (e.at + n) % len(e.piece)
	return n, nil
}

func TestAnOversizedScrapeIsRefused(t *testing.T) {
	unwanted := "unwanted{pad=\"" + strings.Repeat("x", 60_000) + "\"} 1\n"
	for name, c := range map[string]struct {
		body   io.Reader
		header http.Header
	}{
		"text":             {&endless{piece: []byte(unwanted)}, nil},
		"protobuf":         {&endless{piece: asProtobuf(t, unwanted)}, protobufHeader},
		"a claimed length": {bytes.NewReader(protowire.AppendVarint(nil, 1<<40)), protobufHeader},
	} {
		if _, err := Read(c.body, c.header); err == nil || !strings.Contains(err.Error(), "limit of 256 MiB") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestDamagedProtobufIsAnErrorOrHarmless(t *testing.T) {
	whole := asProtobuf(t, "apiserver_audit_error_total{plugin=\"log\"} 5\n")
	for cut := 1; cut < len(whole); cut++ {
		if _, err := Read(bytes.NewReader(whole[:cut]), protobufHeader); err == nil {
			t.Errorf("a scrape cut at byte %d was accepted", cut)
		}
	}
	for seed := range 2000 {
		damaged := slices.Clone(whole)
		damaged[rapid.IntRange(0, len(whole)-1).Example(seed)] = rapid.Byte().Example(seed + 1)
		if snapshot, err := Read(bytes.NewReader(damaged), protobufHeader); err == nil && len(snapshot.Series) > 1 {
			t.Errorf("seed %d invented series: %+v", seed, snapshot.Series)
		}
	}
}
