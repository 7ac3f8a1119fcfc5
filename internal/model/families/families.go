// Package families is the table from the metrics that are exported to those that we judge, for scrapes and for PromQL alike. It is pure.
package families

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// source says how one exported family becomes ours: which label fills which field.
type source struct {
	family                   evidence.Family
	name, operation, outcome string
	phased, byResource       bool
	// keep drops series that would mislead, unless they meet also.
	keep, also []condition
	// amend corrects the labels where releases differ. It gives none for a series that is to be left out.
	amend func(evidence.Labels, labelReader) evidence.Labels
}

// labelReader gives the value of one label of an exported series, or "".
type labelReader func(name string) string

// condition wants a label to have one of some values, or none of them.
type condition struct {
	label  string
	values []string
	wanted bool
}

func is(label string, values ...string) condition    { return condition{label, values, true} }
func isNot(label string, values ...string) condition { return condition{label, values, false} }

const (
	request     = "apiserver_request_"
	admission   = "apiserver_admission_"
	flowControl = "apiserver_flowcontrol_"
	storage     = "apiserver_storage_"
)

// perFlow is a family with a series for each priority level and FlowSchema.
func perFlow(family evidence.Family, outcome string) source {
	return source{family: family, name: "priority_level", operation: "flow_schema", outcome: outcome}
}

var sources = map[string]source{
	request + "duration_seconds": {family: evidence.RequestTime, operation: "verb", keep: ordinaryRequest},
	request + "total": {
		family: evidence.Requests, operation: "verb", outcome: "code", byResource: true, keep: ordinaryRequest, also: failedList,
	},

	request + "filter_duration_seconds":                {family: evidence.FilterTime, name: "filter"},
	"authentication_attempts":                          {family: evidence.AuthnAttempts, outcome: "result"},
	"authorization_attempts_total":                     {family: evidence.AuthzAttempts, outcome: "result"},
	"apiserver_authorization_webhook_duration_seconds": {family: evidence.AuthorizerTime, name: "name", outcome: "result"},

	flowControl + "request_wait_duration_seconds": perFlow(evidence.QueueTime, ""),
	flowControl + "rejected_requests_total":       perFlow(evidence.Throttled, "reason"),
	flowControl + "dispatched_requests_total":     perFlow(evidence.Dispatched, ""),
	flowControl + "current_executing_seats":       perFlow(evidence.SeatsInUse, ""),
	flowControl + "current_inqueue_requests":      perFlow(evidence.Queued, ""),
	flowControl + "current_limit_seats":           {family: evidence.Seats, name: "priority_level"},
	"aggregator_unavailable_apiservice":           {family: evidence.APIServiceDown, name: "name"},

	admission + "step_admission_duration_seconds":       {family: evidence.AdmissionTime, phased: true},
	admission + "controller_admission_duration_seconds": {family: evidence.PluginTime, name: "name", phased: true, keep: inProcessPlugin},
	admission + "webhook_admission_duration_seconds":    {family: evidence.WebhookTime, name: "name", phased: true},
	"apiserver_crd_conversion_webhook_duration_seconds": {family: evidence.ConversionTime, name: "crd_name", outcome: "succeeded"},

	admission + "webhook_rejection_count": {family: evidence.WebhookRejections, name: "name", phased: true, outcome: "error_type"},
	admission + "webhook_fail_open_count": {family: evidence.WebhookFailOpen, name: "name", phased: true},

	storage + "transformation_duration_seconds": {
		family: evidence.TransformTime, name: "transformer_prefix", operation: "transformation_type",
	},
	storage + "transformation_operations_total": {
		family: evidence.Transforms, name: "transformer_prefix", operation: "transformation_type", outcome: "status", byResource: true,
	},
	"apiserver_envelope_encryption_kms_operations_latency_seconds": {
		family: evidence.KMSTime, name: "provider_name", operation: "method_name", outcome: "grpc_status_code",
	},

	"etcd_request_duration_seconds": {family: evidence.EtcdTime, operation: "operation"},
	"etcd_request_errors_total":     {family: evidence.EtcdErrors, operation: "operation"},
	"grpc_client_handled_total":     {family: evidence.EtcdCalls, operation: "grpc_method", outcome: "grpc_code", keep: etcdCall},
	storage + "size_bytes":          {family: evidence.EtcdSize, name: "storage_cluster_id"},

	"apiserver_resource_size_estimate_bytes": {family: evidence.ObjectSize, byResource: true},
	// 1.34 to 1.36 export both of these.
	storage + "objects":          {family: evidence.ObjectCount, byResource: true},
	"apiserver_resource_objects": {family: evidence.ObjectCount, byResource: true},

	"kube_apiserver_clusterip_allocator_available_ips": {family: evidence.FreeServiceIPs, name: "cidr"},

	"apiserver_audit_event_total":             {family: evidence.AuditEvents},
	"apiserver_audit_error_total":             {family: evidence.AuditErrors, name: "plugin"},
	"apiserver_audit_requests_rejected_total": {family: evidence.AuditRejected},

	"apiserver_watch_events_dispatch_duration_seconds": {family: evidence.WatchDispatchTime, byResource: true, keep: wholeDispatch},
	"apiserver_watch_cache_read_wait_seconds":          {family: evidence.CacheWaitTime, byResource: true},
	"apiserver_watch_cache_events_received_total":      {family: evidence.CachedChanges, byResource: true},
	"watch_cache_capacity":                             {family: evidence.CacheCapacity, byResource: true},
	"apiserver_terminated_watchers_total":              {family: evidence.WatchersDropped, byResource: true},
	"apiserver_longrunning_requests":                   {family: evidence.Watchers, byResource: true, keep: watch},
}

var gauges = []evidence.Family{
	evidence.SeatsInUse, evidence.Queued, evidence.Seats, evidence.APIServiceDown,
	evidence.EtcdSize, evidence.ObjectCount, evidence.ObjectSize, evidence.Watchers, evidence.FreeServiceIPs,
	evidence.DeprecatedAPIs, evidence.CacheCapacity,
}

var (
	etcdCall      = []condition{is("grpc_service", "etcdserverpb.KV")}
	wholeDispatch = []condition{is("stage", "total")}
	watch         = []condition{is("verb", "WATCH")}

	ordinaryRequest = []condition{
		isNot("resource", ""), is("dry_run", ""),
		isNot("verb", "LIST", "WATCH", "WATCHLIST", "CONNECT", "DELETECOLLECTION"),
		notStreaming,
	}
	notStreaming = isNot("subresource", "log", "exec", "attach", "portforward", "proxy")
	// A list is slow by nature, but its failure is news.
	failedList = []condition{is("verb", "LIST"), is("code", "500", "501", "502", "503", "504", "507")}
	// The two dispatchers' time is their webhooks' time, which must not be counted twice.
	inProcessPlugin = []condition{isNot("name", "MutatingAdmissionWebhook", "ValidatingAdmissionWebhook")}
)

// IsGauge is false for counters and histograms, which are subtracted.
func IsGauge(family evidence.Family) bool {
	return slices.Contains(gauges, family) || family == ProcessStart || family == Release
}

// Wanted reports whether a scrape's family is in the tables.
func Wanted(exported string) bool {
	return sources[exported].family != "" || loadSources[exported] != nil
}

// Identify lists those of our series toward which a scraped one counts.
func Identify(exported string, label labelReader) (all []evidence.Labels) {
	if s, known := sources[exported]; known && s.keeps(label) {
		all = append(all, s.labels(label))
	}
	for _, s := range loadSources[exported] {
		if labels := s.labels(label); labels.Resource != "" && s.keeps(label) {
			all = append(all, labels)
		}
	}
	return all
}

func (s source) keeps(label labelReader) bool {
	return meets(s.keep, label) || s.also != nil && meets(s.also, label)
}

func meets(conditions []condition, label labelReader) bool {
	for _, c := range conditions {
		if slices.Contains(c.values, label(c.label)) != c.wanted {
			return false
		}
	}
	return true
}

func (s source) labels(label labelReader) evidence.Labels {
	labels := evidence.Labels{Family: s.family, Name: label(s.name), Operation: label(s.operation), Outcome: label(s.outcome)}
	if s.phased {
		// Plugins say "validate" and webhooks "validating".
		labels.Phase = evidence.Validating
		if label("type") == "admit" {
			labels.Phase = evidence.Mutating
		}
	}
	if s.byResource {
		// Before 1.34 some families had no group label, and wrote "deployments.apps" as the resource.
		labels.Resource = strings.TrimSuffix(label("resource")+"."+label("group"), ".")
	}
	if s.amend != nil {
		return s.amend(labels, label)
	}
	return labels
}
