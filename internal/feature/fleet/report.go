// Package fleet diagnoses many contexts side by side, and sums up their reports.
package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Report is the diagnosis of several contexts.
type Report struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Status     diagnose.Status `json:"status"`
	Summary    string          `json:"summary"`
	// Clusters come worst first.
	Clusters []Cluster `json:"clusters"`
	// Shared are the faults that two or more clusters have.
	Shared []Fault `json:"shared"`
}

// Cluster is one context. It has a report, or else an error.
type Cluster struct {
	Context string           `json:"context"`
	Report  *diagnose.Report `json:"report,omitempty"`
	Error   string           `json:"error,omitempty"`
}

// Fault is one slow or failed origin, and the contexts that have it.
type Fault struct {
	ID       string           `json:"id"`
	Stage    diagnose.StageID `json:"stage"`
	Culprit  string           `json:"culprit"`
	Contexts []string         `json:"contexts"`
	// Finding is that of the first context.
	Finding diagnose.Finding `json:"-"`
}

// Status is Fail for a context that cannot be used.
func (c Cluster) Status() diagnose.Status {
	if c.Report == nil {
		return diagnose.Fail
	}
	return c.Report.Status
}

// worstFirst puts a context that cannot be used after those that fail.
func worstFirst(a, b Cluster) int {
	if byStatus := cmp.Compare(b.Status().Urgency(), a.Status().Urgency()); byStatus != 0 {
		return byStatus
	}
	switch {
	case a.Report != nil && b.Report == nil:
		return -1
	case a.Report == nil && b.Report != nil:
		return 1
	default:
		return cmp.Compare(a.Context, b.Context)
	}
}

// Sum makes the report of one or more clusters.
func Sum(clusters []Cluster) *Report {
	clusters = slices.SortedFunc(slices.Values(clusters), worstFirst)
	r := &Report{APIVersion: evidence.APIVersion, Kind: "Fleet", Status: clusters[0].Status(), Clusters: clusters, Shared: []Fault{}}
	for _, fault := range r.Faults() {
		if len(fault.Contexts) > 1 {
			r.Shared = append(r.Shared, fault)
		}
	}
	r.Summary = r.summary()
	return r
}

// Faults lists each origin once, in the order of the clusters. Symptoms and accepted findings are left out.
func (r *Report) Faults() (faults []Fault) {
	for _, cluster := range r.Clusters {
		if cluster.Report == nil {
			continue
		}
		for _, f := range cluster.Report.Findings {
			if f.Ignored || f.SymptomOf != "" || f.Status == diagnose.Warn {
				continue
			}
			at := slices.IndexFunc(faults, func(known Fault) bool { return known.is(f) })
			if at < 0 {
				at, faults = len(faults), append(faults, Fault{ID: f.ID, Stage: f.Stage, Culprit: f.Culprit, Finding: f})
			}
			faults[at].Contexts = text.Distinct(append(faults[at].Contexts, cluster.Context))
		}
	}
	return faults
}

func (known Fault) is(f diagnose.Finding) bool {
	return compare.SameFinding(known.Finding, f) && slices.Equal(known.Finding.Candidates, f.Candidates)
}

// Reaches reports whether a context cannot be used, or has a finding that is at least as bad as level.
func (r *Report) Reaches(level diagnose.Status) bool {
	return slices.ContainsFunc(r.Clusters, func(c Cluster) bool { return c.Report == nil || c.Report.Reaches(level) })
}

// The first line names this many of the contexts that share its cause.
const contextsNamed = 3

// summary gives the worst cluster's cause, and then counts the clusters.
func (r *Report) summary() string {
	worst, all := r.Clusters[0], text.Count(len(r.Clusters), "context")
	if r.Status == diagnose.OK {
		return "nothing that was tested is slow or failing, in " + all
	}
	counts := "; of " + all + ", " + strings.Join(r.counts(), ", ")
	if worst.Report == nil {
		return worst.Context + ": " + worst.Error + counts
	}
	where := worst.Context
	if cause := worst.Report.Cause; cause != nil && len(r.Shared) > 0 && r.Shared[0].is(*cause) {
		where = text.List(r.Shared[0].Contexts, contextsNamed)
	}
	return where + ": " + worst.Report.Summary + counts
}

func (r *Report) counts() (counts []string) {
	words := map[diagnose.Status]string{diagnose.Fail: "failing", diagnose.Slow: "slow", diagnose.Warn: "with warnings", diagnose.Unknown: "unknown"}
	var states []string
	tally := map[string]int{}
	for _, cluster := range r.Clusters {
		state := words[cluster.Status()]
		if cluster.Report == nil {
			state = "not examined"
		}
		states = append(states, state)
		tally[state]++
	}
	for _, state := range text.Distinct(states) {
		counts = append(counts, fmt.Sprintf("%d %s", tally[state], state))
	}
	return counts
}
