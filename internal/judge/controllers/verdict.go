// Package controllers words the walk from an object to what should exist below it, and says whether anything acts.
package controllers

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The ids of the checks that report the verdict.
const (
	LeaseLapsed       = "lease-lapsed"
	Idle              = "controller-idle"
	Behind            = "controller-behind"
	ChildMissing      = "child-missing"
	FailedCreate      = "failed-create"
	TemplateRewritten = "template-rewritten"
	Held              = "workload-held"
	PodFailing        = "pod-failing"
	PodMutated        = "pod-mutated"
	NotWorking        = "object-not-working"
)

// A broken namespace has very many broken objects, and a few tell the story. A report folds further warnings into one line.
const faultsPerCheck, warningsPerCheck = 5, 25

// Verdict is where the walks stopped, and what to say about that.
type Verdict struct {
	*facts.Facts
	// read is the zero value if no object was.
	read  evidence.Workloads
	graph *workload.Graph
	stops []workload.Stop
	// waiting counts the objects of each kind that wait for their controller.
	waiting map[string]int
}

// Judge walks from the named object, or from each object of the namespace.
func Judge(f *facts.Facts) *Verdict {
	v := &Verdict{Facts: f, waiting: map[string]int{}}
	if f.Workloads != nil {
		v.read = *f.Workloads
	}
	v.graph = workload.NewGraph(v.read.Objects, v.read.ReadAt)
	v.stops = v.graph.Stops(v.read.Named)
	for _, stop := range v.stops {
		if stop.WaitsForController() {
			v.waiting[stop.At().Kind]++
		}
	}
	return v
}

func (v *Verdict) allFindings() []finding.Finding {
	var reports []report
	for _, stop := range v.stops {
		if v.named() || !workload.Routine(stop, v.read.ReadAt) {
			for _, found := range v.aboutStop(stop) {
				reports = append(reports, report{found, workload.Title(known(stop))})
			}
		}
	}
	return slices.Concat(v.lapsedLeases(), v.rewrittenTemplates(), merge(reports), v.overwrittenFields())
}

// Findings are those of one check.
func (v *Verdict) Findings(id string) []finding.Finding {
	return facts.Where(v.allFindings(), func(f finding.Finding) bool { return f.ID == id })
}

func (v *Verdict) named() bool { return v.Request != nil }

func (v *Verdict) age(since time.Time) time.Duration { return max(v.read.ReadAt.Sub(since), 0) }

func (v *Verdict) aboutStop(stop workload.Stop) []finding.Finding {
	if mutated := v.fittingMutation(stop); mutated != nil {
		return mutated
	}
	switch {
	case stop.WaitsForController():
		return v.aboutWait(stop)
	case !stop.Overdue:
		return nil
	case stop.Reason == workload.Held || stop.Reason == workload.Resting:
		return []finding.Finding{v.aboutHold(stop)}
	default:
		return []finding.Finding{v.aboutTrouble(stop)}
	}
}

// fault completes a finding about the control plane's part, which is a fault in any run.
func (v *Verdict) fault(f finding.Finding) finding.Finding {
	// What stops every controller comes before what stops one object.
	f.Status, f.Impact, f.Place = finding.Fail, finding.BlocksOthers, 1
	if v.named() {
		f.Impact = finding.Blocks
	}
	return f
}

// faultIfNamed completes a finding about an object's own trouble. To whoever asks about the API, that is a warning.
func (v *Verdict) faultIfNamed(f finding.Finding) finding.Finding {
	if f = v.fault(f); !v.named() {
		f.Status, f.Impact = finding.Warn, finding.Degrades
	}
	return f
}

// report is a finding about one object.
type report struct {
	finding.Finding
	title string
}

// merge tells each culprit once, and names the other objects that it holds up.
func merge(reports []report) (merged []finding.Finding) {
	var others [][]string
	for _, r := range reports {
		same := func(f finding.Finding) bool {
			return f.ID == r.ID && f.Status == r.Status && f.Culprit == r.Culprit && f.Stage == r.Stage
		}
		at, ofCheck, last := slices.IndexFunc(merged, same), 0, -1
		for i, f := range merged {
			if f.ID == r.ID && f.Status == r.Status {
				ofCheck, last = ofCheck+1, i
			}
		}
		if at < 0 && (ofCheck >= warningsPerCheck || ofCheck >= faultsPerCheck && r.IsFault()) {
			at = last
		}
		if at < 0 {
			merged, others = append(merged, r.Finding), append(others, []string{r.title})
		} else if !slices.Contains(others[at], r.title) {
			others[at] = append(others[at], r.title)
		}
	}
	for i := range merged {
		if len(others[i]) > 1 {
			merged[i].Evidence = append(merged[i].Evidence, "also affected: "+wording.Few(others[i][1:]))
		}
	}
	return merged
}
