package families

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// loadSources say what the load consists of. They take in the lists and watches that sources leaves out. Only scrapes have them.
var loadSources = map[string][]source{
	request + "duration_seconds": {
		perRequest(evidence.Served), {family: evidence.ListTime, byResource: true, keep: []condition{isNot("resource", ""), is("verb", "LIST")}},
	},
	request + "total":          {unsuccessful()},
	"apiserver_response_sizes": {perRequest(evidence.ResponseBytes)},

	storage + "list_fetched_objects_total":        {listWork(evidence.ListFetched, "etcd")},
	storage + "list_returned_objects_total":       {listWork(evidence.ListReturned, "etcd")},
	"apiserver_cache_list_fetched_objects_total":  {listWork(evidence.ListFetched, "watchcache")},
	"apiserver_cache_list_returned_objects_total": {listWork(evidence.ListReturned, "watchcache")},

	"apiserver_watch_events_total": {{family: evidence.WatchEvents, byResource: true, amend: resourceOfKind}},
	"apiserver_requested_deprecated_apis": {
		{family: evidence.DeprecatedAPIs, name: "subresource", operation: "version", outcome: "removed_release", byResource: true},
	},
}

// KeepsBuckets is false for the histograms that have a series for each verb and resource, of which only the totals are used.
func KeepsBuckets(family evidence.Family) bool {
	return family != evidence.Served && family != evidence.ResponseBytes
}

func perRequest(family evidence.Family) source {
	return source{family: family, name: "subresource", operation: "verb", byResource: true, keep: []condition{isNot("resource", "")}}
}

func unsuccessful() source {
	s := perRequest(evidence.Unsuccessful)
	s.amend = func(labels evidence.Labels, label labelReader) evidence.Labels {
		labels.Outcome = label("code")
		if labels.Outcome != "429" && !strings.HasPrefix(labels.Outcome, "5") {
			return evidence.Labels{}
		}
		return labels
	}
	return s
}

// listWork counts the objects that lists took from one store. From 1.37 one family has both, with a label for the store.
func listWork(family evidence.Family, store string) source {
	amend := func(labels evidence.Labels, label labelReader) evidence.Labels {
		labels.Name = cmp.Or(label("storage"), store)
		labels.Resource = cmp.Or(labels.Resource, resourceOfPrefix(label("resource_prefix")))
		return labels
	}
	return source{family: family, byResource: true, amend: amend}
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

// resourceOfKind serves watch events, which are counted by kind before 1.34.
func resourceOfKind(labels evidence.Labels, label labelReader) evidence.Labels {
	if kind := label("kind"); kind != "" {
		plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: label("group"), Kind: kind})
		labels.Resource = plural.GroupResource().String()
	}
	return labels
}
