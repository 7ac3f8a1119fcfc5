package timing

import (
	"net/http"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const (
	// For a log the apiserver reads the Pod twice and its Node once, before it dials.
	readsBeforeKubelet = 3
	// A write decodes the stored object, and converts what it stores and what it answers, some of that twice.
	decodingsInWrite = 5
)

// attributeObjectReads explains what reads of the user's objects take beyond the read of a ConfigMap.
func (l *ledger) attributeObjectReads() {
	for _, a := range l.All(evidence.ProbeNamedRead, evidence.ProbeTargetRead, evidence.ProbeLead, evidence.ProbeKubelet) {
		left := a.Took - l.filterTime - l.readTime
		if a.Kind == evidence.ProbeKubelet {
			left = a.Took - l.filterTime - readsBeforeKubelet*l.readTime
		}
		waited := a.OK() || a.Pending || a.Code == http.StatusGatewayTimeout
		if waited && left >= max(l.WarnAfter, series.Slack(a.Took)) && !l.queueing() {
			l.attributeObjectRead(a, l.measureFilters(a, left))
		}
	}
}

func (l *ledger) attributeObjectRead(a *facts.Attempts, left time.Duration) {
	found := Share{Took: left, Basis: finding.Inferred, Probe: a, Reasoning: "the read of a ConfigMap is quicker by that much"}
	measured := func(id stage.ID, what string) {
		found.Stage, found.Basis, found.Reasoning = id, finding.FromMetrics, "the apiserver measured that time in "+what
	}
	// A list converts or decrypts many times, so a timer's sum is compared with that of our tries.
	addsUp := func(timer series.Set) bool {
		return Mostly(time.Duration(timer.Histogram().Sum*float64(time.Second)), left*time.Duration(probeset.Occasions(a.Tries)))
	}
	large := a.Bytes >= largeObject
	switch {
	case left < l.WarnAfter:
		return
	case a.Kind == evidence.ProbeKubelet:
		found.Stage = stage.Network
	case l.IsAggregated(a):
		found.Stage = stage.Aggregation
	case addsUp(l.During.Of(evidence.ConversionTime).Named(a.Resource())):
		measured(stage.Schema, "its conversions")
	case addsUp(l.During.Decryptions()):
		measured(stage.Encryption, "decryptions")
	case l.HasConverter(a) && !l.inMetrics(a) && !large:
		found.Stage = stage.Schema
	case Mostly(l.SlowTail(l.During.Of(evidence.EtcdTime).Doing("get", "list")).Fit(left), left):
		measured(stage.Etcd, "reads of etcd")
	case large && l.inMetrics(a):
		found = found.among([]stage.ID{stage.Schema, stage.Network}, "encoding and sending "+text.Bytes(a.Bytes)+" takes time by nature")
	case l.inMetrics(a):
		l.attributeFilters(a, left)
		return
	default:
		stages := probeset.Stages(a.Kind)
		if large {
			stages = append(stages, stage.Network)
		}
		found = found.among(stages, found.Reasoning)
	}
	l.add(found)
}

// mayBeDecoding reports a write of the named object that is slow only as its read is, to convert or decrypt it.
func (l *ledger) mayBeDecoding(a *facts.Attempts) bool {
	decoding := l.shares.Longest(func(s Share) bool {
		return s.Probe.Resource() == a.Resource() && (s.Stage == stage.Schema || s.Stage == stage.Encryption || !s.Placed())
	})
	return l.Request != nil && decoding.Took >= l.WarnAfter && !decoding.Probe.Has(probeset.DryRun) && a.Took <= decodingsInWrite*decoding.Took
}
