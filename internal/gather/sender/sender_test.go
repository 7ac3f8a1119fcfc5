package sender

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// serving is a sender whose server answers with the given status codes.
func serving(t *testing.T, budget int, answer func(*http.Request) int) *Sender {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Audit-Id", r.Header.Get("Audit-Id"))
		w.WriteHeader(answer(r))
	}))
	t.Cleanup(server.Close)
	s, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	s.Reset(budget)
	return s
}

var lookup = Lookup(apiclient.Get("/api/v1/nodes"))

func TestTheBudgetBindsOnlyOrdinaryProbes(t *testing.T) {
	s := serving(t, 5, func(*http.Request) int { return http.StatusOK })
	var sending sync.WaitGroup
	for range 20 {
		sending.Go(func() { s.Send(t.Context(), lookup) })
	}
	sending.Wait()
	unbudgeted, urgent := lookup, lookup
	unbudgeted.Unbudgeted, urgent.Urgent = true, true
	if !s.Send(t.Context(), unbudgeted).OK() || !s.Send(t.Context(), urgent).OK() || len(s.Sent()) != 7 {
		t.Errorf("%d were sent", len(s.Sent()))
	}
}

func TestWhatTheGuardRefusesIsNoRequest(t *testing.T) {
	s := serving(t, 5, func(*http.Request) int { return http.StatusOK })
	if got := s.Send(t.Context(), Lookup(apiclient.Get("/api/v1/secrets"))); !got.Withheld || len(s.Sent()) > 0 {
		t.Errorf("%+v, and %d on record", got, len(s.Sent()))
	}
}

func TestA429GetsOneMoreTryAlone(t *testing.T) {
	s := serving(t, 10, func(*http.Request) int { return http.StatusTooManyRequests })
	s.Send(t.Context(), lookup)
	s.Send(t.Context(), lookup)
	var alone []bool
	for _, p := range s.Sent() {
		alone = append(alone, p.Alone)
	}
	if !slices.Equal(alone, []bool{false, true, true}) || !s.Throttled() {
		t.Errorf("alone: %v", alone)
	}
}

func TestRequestsThatHangLeaveSeatsForBaselines(t *testing.T) {
	const ordinary = maxInFlight - keptSeats
	arrived := make(chan struct{}, 2*maxInFlight)
	s := serving(t, 100, func(r *http.Request) int {
		if r.URL.Path != "/version" {
			arrived <- struct{}{}
			<-r.Context().Done()
		}
		return http.StatusOK
	})
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	for range cap(arrived) {
		sending.Go(func() { s.Send(ctx, lookup) })
	}
	for range ordinary {
		<-arrived
	}
	baseline := s.Send(ctx, URL(evidence.ProbeVersion, apiclient.Get("/version")))
	cancel()
	sending.Wait()
	if !baseline.OK() || len(s.Sent()) != ordinary+1 || !s.pace.seats.TryAcquire(maxInFlight) || !s.pace.ordinary.TryAcquire(ordinary) {
		t.Errorf("%d were sent, and the baseline got %+v", len(s.Sent()), baseline)
	}
}
