package metrics

import (
	"cmp"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// labelling gives a series of a scrape our labels. They have no Family if it is to be left out.
type labelling func(*dto.Metric) evidence.Labels

// loadSources say what the load consists of. They take in the lists and watches that the other families leave out.
var loadSources = map[string][]labelling{
	"apiserver_request_duration_seconds": {perRequest(evidence.Served), listTime},
	"apiserver_request_total":            {unsuccessful},
	"apiserver_response_sizes":           {perRequest(evidence.ResponseBytes)},

	"apiserver_storage_list_fetched_objects_total":  {listWork(evidence.ListFetched, "etcd")},
	"apiserver_storage_list_returned_objects_total": {listWork(evidence.ListReturned, "etcd")},
	"apiserver_cache_list_fetched_objects_total":    {listWork(evidence.ListFetched, "watchcache")},
	"apiserver_cache_list_returned_objects_total":   {listWork(evidence.ListReturned, "watchcache")},

	"apiserver_watch_events_total":        {watchEvents},
	"apiserver_requested_deprecated_apis": {deprecatedAPI},
}

func describesLoad(family string) bool { return loadSources[family] != nil }

func addLoad(totals map[evidence.Labels]evidence.Series, family string, metric *dto.Metric) {
	for _, labelsOf := range loadSources[family] {
		labels := labelsOf(metric)
		if labels.Family == "" || labels.Resource == "" {
			continue
		}
		total := accumulate(totals[labels], labels, metric)
		if labels.Family != evidence.ListTime {
			// There is a series for each verb and resource, and only their totals are used.
			total.Buckets = nil
		}
		totals[labels] = total
	}
}

func resourceOf(metric *dto.Metric) string {
	return strings.TrimSuffix(label(metric, "resource")+"."+label(metric, "group"), ".")
}

func perRequest(family evidence.Family) labelling {
	return func(metric *dto.Metric) evidence.Labels {
		if label(metric, "resource") == "" {
			return evidence.Labels{}
		}
		return evidence.Labels{
			Family: family, Operation: label(metric, "verb"), Resource: resourceOf(metric), Name: label(metric, "subresource"),
		}
	}
}

func listTime(metric *dto.Metric) evidence.Labels {
	if label(metric, "verb") != "LIST" || label(metric, "resource") == "" {
		return evidence.Labels{}
	}
	return evidence.Labels{Family: evidence.ListTime, Resource: resourceOf(metric)}
}

func unsuccessful(metric *dto.Metric) (labels evidence.Labels) {
	if code := label(metric, "code"); code == "429" || strings.HasPrefix(code, "5") {
		labels = perRequest(evidence.Unsuccessful)(metric)
		labels.Outcome = code
	}
	return labels
}

func deprecatedAPI(metric *dto.Metric) evidence.Labels {
	labels := perRequest(evidence.DeprecatedAPIs)(metric)
	labels.Operation, labels.Outcome = label(metric, "version"), label(metric, "removed_release")
	return labels
}

// listWork counts the objects that lists took from one store. From 1.37 one family has both, with a label for the store.
func listWork(family evidence.Family, store string) labelling {
	return func(metric *dto.Metric) evidence.Labels {
		resource := cmp.Or(resourceOf(metric), resourceOfPrefix(label(metric, "resource_prefix")))
		return evidence.Labels{Family: family, Resource: resource, Name: cmp.Or(label(metric, "storage"), store)}
	}
}

// These resources are stored under other names than their own.
var oldPrefixes = map[string]string{
	"minions": "nodes", "services/specs": "services", "services/endpoints": "endpoints",
	"controllers": "replicationcontrollers", "ingress": "ingresses",
}

// resourceOfPrefix reads the key in etcd by which the watch cache named a resource before 1.34. Most built-in ones have no group in it.
func resourceOfPrefix(prefix string) string {
	prefix = strings.Trim(prefix, "/")
	if group, resource, grouped := strings.Cut(prefix, "/"); grouped && oldPrefixes[prefix] == "" {
		return resource + "." + group
	}
	return cmp.Or(oldPrefixes[prefix], prefix)
}

// watchEvents are counted by kind before 1.34.
func watchEvents(metric *dto.Metric) evidence.Labels {
	labels := evidence.Labels{Family: evidence.WatchEvents, Resource: resourceOf(metric)}
	if kind := label(metric, "kind"); kind != "" {
		plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: label(metric, "group"), Kind: kind})
		labels.Resource = plural.GroupResource().String()
	}
	return labels
}
