package advice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// LargestKinds are the few kinds that a report names.
func LargestKinds(f *facts.Facts) []facts.StoredKind {
	const named = 3
	kinds := f.StoredKinds()
	return kinds[:min(len(kinds), named)]
}

// WhatFillsEtcd is empty without the size gauge.
func WhatFillsEtcd(f *facts.Facts) string {
	if f.EtcdSize() == 0 {
		return ""
	}
	var largest []string
	for _, kind := range LargestKinds(f) {
		words := fmt.Sprintf("%d %s", kind.Objects, kind.Resource)
		if kind.Bytes > 0 {
			words += " (" + text.Bytes(kind.Bytes) + ")"
		}
		largest = append(largest, words)
	}
	summary := "the database is " + text.Bytes(f.EtcdSize())
	if len(largest) == 0 {
		return summary
	}
	summary += "; the largest kinds are " + strings.Join(largest, ", ")
	if slices.ContainsFunc(f.SinceStart.Of(evidence.ObjectCount), func(s evidence.Series) bool { return s.Value < 0 }) {
		summary += ", but the apiserver failed to count some others"
	}
	return summary
}

// With etcd's own overhead, objects that make up a third of the database would soon fill it again.
const liveShareThatMatters = 3

// HowToMakeRoom advises compaction only where old revisions, and not live objects, fill etcd.
func HowToMakeRoom(f *facts.Facts) string {
	const compact = "compact, defragment, and then disarm the alarm"
	kinds, size := f.StoredKinds(), f.EtcdSize()
	var live int64
	for _, kind := range kinds {
		live += kind.Bytes
	}
	unweighed := slices.ContainsFunc(kinds, func(kind facts.StoredKind) bool { return kind.Bytes == 0 })
	switch {
	case live == 0 || size == 0:
		return "what fills it could not be measured: delete objects if they are many, and if they are few " + compact
	case live*liveShareThatMatters >= size:
		return "live objects take about " + text.Bytes(min(live, size)) + ", which compaction does not free: delete " +
			kinds[0].Resource + " or raise the quota, and only then " + compact
	case unweighed || len(f.SinceStart.Of(evidence.ObjectSize)) == 0:
		return "the kinds that were weighed take only " + text.Bytes(live) + ": unless Secrets or another kind fill it, " + compact
	default:
		return "live objects take only " + text.Bytes(live) + ", and the rest is old revisions and free pages: " + compact
	}
}
