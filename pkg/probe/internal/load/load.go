// Package load finds out who keeps the apiserver busy.
package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/sender"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/session"
)

// Occupants asks who holds the seats, once a 429 or the first scrape shows that some level is full.
func Occupants(history series.Set) session.Task {
	return func(ctx context.Context, s *session.Session) {
		if s.Throttled() || contended(history) {
			request := apiclient.Get("/debug/api_priority_and_fairness/dump_requests").With("includeRequestDetails", "1")
			occupants := parseOccupants(s.Send(ctx, sender.Lookup(request)).Body)
			s.Note(func(run *evidence.Run) { run.Occupants = occupants })
		}
	}
}

// contended reports whether some level has turned requests away, or uses all of its seats.
func contended(history series.Set) bool {
	full := slices.ContainsFunc(history.Of(evidence.Seats), func(seats evidence.Series) bool {
		return seats.Name != "exempt" && history.Of(evidence.SeatsInUse).Named(seats.Name).Count() >= max(seats.Value, 1)
	})
	return full || len(history.Of(evidence.Throttled)) > 0 || history.Of(evidence.Queued).Count() > 0
}

// parseOccupants counts the rows of dump_requests, a comma-separated table, by level and user.
func parseOccupants(dump []byte) (occupants []evidence.Occupant) {
	reader := csv.NewReader(bytes.NewReader(dump))
	reader.FieldsPerRecord, reader.TrimLeadingSpace, reader.LazyQuotes = -1, true, true
	rows, err := reader.ReadAll()
	if err != nil || len(rows) == 0 {
		return nil
	}
	userColumn := slices.Index(rows[0], "UserName")
	counts := map[evidence.Occupant]int{}
	for _, row := range rows[1:] {
		if userColumn > 0 && userColumn < len(row) && row[userColumn] != "<none>" {
			counts[evidence.Occupant{PriorityLevel: row[0], User: strings.TrimSpace(row[userColumn])}]++
		}
	}
	for occupant, count := range counts {
		occupant.Requests = count
		occupants = append(occupants, occupant)
	}
	slices.SortFunc(occupants, func(a, b evidence.Occupant) int {
		return cmp.Or(b.Requests-a.Requests, cmp.Compare(a.User, b.User), cmp.Compare(a.PriorityLevel, b.PriorityLevel))
	})
	return occupants
}
