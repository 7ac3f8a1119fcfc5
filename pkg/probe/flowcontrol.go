package probe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"slices"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func (g *gatherer) readFlowSchemas(ctx context.Context) {
	list, _ := fetch[flowcontrolv1.FlowSchemaList](ctx, g, listCached(flowcontrolv1.SchemeGroupVersion.WithResource("flowschemas")))
	var schemas []evidence.FlowSchema
	for _, item := range list.Items {
		schemas = append(schemas, evidence.FlowSchema{UID: string(item.UID), Name: item.Name, PriorityLevel: item.Spec.PriorityLevelConfiguration.Name})
	}
	g.locked(func() { g.run.FlowSchemas = schemas })
}

// readOccupants asks who holds the seats, once there is a sign that some level is full.
func (g *gatherer) readOccupants(ctx context.Context) {
	if !g.pace.throttled.Load() && (!g.scraper.succeeded() || !contended(g.scraper.first.Series)) {
		return
	}
	p := readURL(evidence.ProbeLookup, "/debug/api_priority_and_fairness/dump_requests")
	p.request = p.request.With("includeRequestDetails", "1").Caller()
	occupants := parseOccupants(g.send(ctx, p).Body)
	g.locked(func() { g.run.Occupants = occupants })
}

// contended reports whether some level has turned requests away, or uses all of its seats.
func contended(history []evidence.Series) bool {
	inUse := map[string]float64{}
	for _, series := range history {
		if series.Family == evidence.SeatsInUse {
			inUse[series.Name] += series.Value
		}
	}
	return slices.ContainsFunc(history, func(s evidence.Series) bool {
		return s.Family == evidence.Throttled || s.Family == evidence.Queued && s.Value > 0 || s.Family == evidence.Seats && s.Name != "exempt" && inUse[s.Name] >= max(s.Value, 1)
	})
}

// parseOccupants counts the rows of dump_requests, a comma-separated table, by level and user.
func parseOccupants(dump []byte) []evidence.Occupant {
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
	var occupants []evidence.Occupant
	for occupant, count := range counts {
		occupant.Requests = count
		occupants = append(occupants, occupant)
	}
	slices.SortFunc(occupants, func(a, b evidence.Occupant) int {
		return cmp.Or(b.Requests-a.Requests, cmp.Compare(a.User, b.User), cmp.Compare(a.PriorityLevel, b.PriorityLevel))
	})
	return occupants
}
