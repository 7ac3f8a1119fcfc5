package sender

import (
	"net/http"
	"testing"
)

func TestAReserveOutlastsTheBudget(t *testing.T) {
	s := serving(t, 5, func(*http.Request) int { return http.StatusOK })
	s.Reserve(5)
	if response := s.Send(t.Context(), Probe{}); !response.Withheld {
		t.Errorf("a request was paid from the reserve: %+v", response)
	}
	s.Release(5)
	if left := s.BudgetLeft(); left != 5 {
		t.Errorf("%d requests are left", left)
	}
}
