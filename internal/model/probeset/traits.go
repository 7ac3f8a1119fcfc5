// Package probeset holds what gathering, judging and comparing must agree on about probes. It is pure.
//
// The words that all three use:
//   - A probe is a request that we send for a purpose, and a try is one sending of it.
//   - A sample is the dry run of a typical write, such as creating a Pod.
//   - A twin is a sample made invalid or stale, so that it ends between mutating and validating admission.
//   - The filters are what every request passes: authentication, audit, flow control and authorization.
//   - A control is a cheap request, sent beside a slow probe as its baseline.
//   - A stall is a delay on the way to the server, and an occasion is a set of tries that overlap in time.
package probeset

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Purpose is what a request was sent for. Requests with one purpose are tries at the same thing.
type Purpose struct {
	Kind evidence.ProbeKind
	// Subject is a label. It is compared and printed, never parsed.
	Subject string
}

// PurposeOf is the purpose of a probe.
func PurposeOf(p evidence.Probe) Purpose { return Purpose{p.Kind, p.Subject} }

// Trait is a property of a kind of probe. Traits combine with |.
type Trait uint

// The traits.
const (
	// TestsPath probes test the request path, so their failure is a fault. The others only explain.
	TestsPath Trait = 1 << iota
	// OffPath probes look for trouble that the usual requests do not meet.
	OffPath
	// Baseline probes are what others are compared with, so requests that hang must not crowd them out.
	Baseline
	// FiltersOnly probes pass authentication, audit, flow control and authorization, and nothing else.
	FiltersOnly
	// Repeated probes are sent again when they were slow or failed.
	Repeated
	// Resampled probes get many tries once one has gone wrong.
	Resampled
	// DryRun probes pass admission and store nothing.
	DryRun
	// Sample probes stand for the user's writes.
	Sample
	// EndsAfterMutation probes are refused on purpose between the two phases of admission.
	EndsAfterMutation
	// Stores marks a real write.
	Stores
	// Conditional probes are not sent in every run, or may be stopped short of the stage that they test.
	Conditional
	// OfManifest probes belong to an object of -f.
	OfManifest
	// OfRequest probes are a request that the user named, or a step that follows from it.
	OfRequest
)

type row struct {
	kind evidence.ProbeKind
	// prefix stands before the subject in the probe's name.
	prefix string
	traits Trait
	// path is what it passes beyond the filters.
	path Path
}

const (
	baseline = TestsPath | Baseline | Repeated
	dryRun   = TestsPath | DryRun | Repeated | Resampled | Conditional
)

// table has a row for each kind. Samples come first, since their webhooks are on the usual path.
var table = []row{
	{evidence.ProbeCreate, "", dryRun | Sample, admission},
	{evidence.ProbeNamedWrite, "", dryRun | Sample | OfRequest, anyWrite},
	{evidence.ProbeControllerWrite, "", dryRun | Sample | OfRequest, anyWrite},
	{evidence.ProbeInvalid, "invalid ", dryRun | EndsAfterMutation, mutation},
	{evidence.ProbeUpdate, "", dryRun, admission},
	{evidence.ProbeStale, "stale ", dryRun | EndsAfterMutation, staleMutation},
	{evidence.ProbeCoverage, "", dryRun | OffPath, anyWrite},
	{evidence.ProbeWorkloadPod, "", dryRun&^Resampled | OffPath, admission},
	{evidence.ProbeChildCreate, "", dryRun&^Resampled | OffPath, admission},
	{evidence.ProbeLease, "", dryRun&^Resampled | OffPath, admission},
	{evidence.ProbeConflict, "contested ", TestsPath | Repeated | Conditional, merging},
	{evidence.ProbeUncachedRead, "", baseline | Resampled | Conditional, reading},
	{evidence.ProbeCachedRead, "", baseline | FiltersOnly, caching},
	{evidence.ProbeVersion, "GET ", baseline | FiltersOnly, opening},
	{evidence.ProbeControl, "GET ", Baseline | FiltersOnly, opening},
	{evidence.ProbeWhoAmI, "", baseline | DryRun, identityReview},
	{evidence.ProbeAuthorizers, "", baseline, accessReview},
	{evidence.ProbeStream, "GET ", baseline | FiltersOnly, streaming},
	{evidence.ProbeReady, "GET ", baseline, readiness},
	{evidence.ProbeList, "", TestsPath | Repeated, listing},
	{evidence.ProbeNamedRead, "", TestsPath | Repeated | Conditional | OfRequest, decoding},
	{evidence.ProbeTargetRead, "", TestsPath | Repeated | Conditional, decoding},
	// Its errors are the kubelet's, and would mislead the checks of the apiserver's own stages.
	{evidence.ProbeKubelet, "", Repeated | Conditional | OfRequest, kubelet},
	{evidence.ProbeLead, "", TestsPath | OffPath | Repeated | Conditional, decoding},
	{evidence.ProbeDryRunCheck, "", 0, nil},
	{evidence.ProbeRehearsal, "", TestsPath | Conditional, admission},
	{evidence.ProbeWrite, "real ", TestsPath | Stores | Conditional, storing},
	{evidence.ProbeCleanup, "real ", Stores, deleting},
	{evidence.ProbeUnchanged, "", TestsPath | DryRun | Conditional, admission},
	{evidence.ProbeRefusedCreate, "refused real ", TestsPath | DryRun | Conditional, admissionOnly},
	{evidence.ProbeUnchangedStale, "stale ", DryRun | EndsAfterMutation | Conditional, staleMutation},
	{evidence.ProbeParting, "GET ", TestsPath, nil},
	{evidence.ProbeConnection, "", 0, reading},
	// Its errors are the aggregated server's.
	{evidence.ProbeAggregated, "discovery of ", 0, nil},
	{evidence.ProbePermission, "", 0, nil},
	{evidence.ProbeScrape, "GET ", 0, nil},
	{evidence.ProbeHandlerScrape, "", 0, nil},
	{evidence.ProbeLoad, "GET ", 0, nil},
	{evidence.ProbeReplay, "", 0, nil},
	{evidence.ProbeLookup, "", 0, nil},
	{evidence.ProbeWatch, "", 0, nil},
	{evidence.ProbeCache, "", 0, nil},
	{evidence.ProbeOrigin, "", 0, nil},
	{evidence.ProbeObjectRead, "", OfManifest, nil},
	{evidence.ProbeObjectWrite, "", OfManifest | TestsPath | DryRun | Sample, admission},
	{evidence.ProbeObjectInvalid, "invalid ", OfManifest | TestsPath | DryRun | EndsAfterMutation, mutation},
}

// Rank is a kind's place in the table: where requests are scarce, the lower goes first. It is -1 for an unknown kind.
func Rank(kind evidence.ProbeKind) int {
	return slices.IndexFunc(table, func(r row) bool { return r.kind == kind })
}

func rowOf(kind evidence.ProbeKind) row {
	if at := Rank(kind); at >= 0 {
		return table[at]
	}
	return row{}
}

// Has reports whether a kind has any of the traits.
func Has(kind evidence.ProbeKind, traits Trait) bool { return rowOf(kind).traits&traits != 0 }

// Name is how reports call a probe.
func Name(p evidence.Probe) string {
	if p.Kind == evidence.ProbeLookup {
		return p.Access.String()
	}
	return rowOf(p.Kind).prefix + p.Subject
}
