package controllers

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The watch cache ignores a limit, so the rest of a longer list is left unread.
const mostListed = 250

// item is a stored object and its record. An absent one has only the record.
type item struct {
	live   *unstructured.Unstructured
	labels labels.Set
	record evidence.LiveObject
}

// reader keeps the objects of one look at the namespace.
type reader struct {
	*session.Session

	mu    sync.Mutex
	items map[evidence.ObjectRef]item
	// lists says of each that was read whether that was to its end. Partial has the resources of the others.
	lists   map[listing]bool
	partial sets.Set[string]
	// now is the apiserver's time at the latest answer.
	now time.Time
}

// listing is the objects of a kind that a label selector picks.
type listing struct {
	kind     *workload.Kind
	selector string
}

func newReader(s *session.Session) *reader {
	return &reader{Session: s, items: map[evidence.ObjectRef]item{}, lists: map[listing]bool{}, partial: sets.New[string]()}
}

func resourceOf(kind *workload.Kind) catalog.Resource {
	return catalog.Resource{GroupVersionResource: kind.GroupVersionResource, Kind: kind.Name, Namespaced: kind != workload.Node}
}

// lookup must not hold up the run.
func lookup(s *session.Session, request apiclient.Request) sender.Probe {
	p := sender.Lookup(request)
	p.Patience = s.EtcdPatience()
	return p
}

// serverTime is when an answer was written, by the server's clock where it told that.
func serverTime(answer evidence.Exchange) time.Time {
	if answer.Date.IsZero() {
		return answer.Start.Truncate(time.Second)
	}
	return answer.Date
}

func (r *reader) add(resource catalog.Resource, readAt time.Time, objects ...*unstructured.Unstructured) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now = latest(r.now, readAt)
	for _, live := range objects {
		r.items[refOf(live)] = item{live, live.GetLabels(), describe(live, resource)}
	}
}

// has reports whether every object of a listing has been read.
func (r *reader) has(l listing) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lists[l] || r.lists[listing{kind: l.kind}]
}

// refusedList reports whether this user was refused a list of a kind in a namespace.
func refusedList(sent []evidence.Probe, kind *workload.Kind, namespace string) bool {
	path := apiclient.Path(kind.GroupVersionResource, namespace, "") + "?"
	return slices.ContainsFunc(sent, func(p evidence.Probe) bool { return strings.HasPrefix(p.Path, path) && probeset.Forbidden(p) })
}

func (r *reader) find(ref evidence.ObjectRef) (item, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found, ok := r.items[ref]
	return found, ok
}

// get reads one object from the watch cache, and notes its absence too.
func (r *reader) get(ctx context.Context, resource catalog.Resource, name string) {
	ref := evidence.ObjectRef{Group: resource.Group, Kind: resource.Kind, Name: name}
	if _, known := r.find(ref); known || len(content.IsPathSegmentName(name)) > 0 || name == "" {
		return
	}
	namespace := r.Namespace
	if !resource.Namespaced {
		namespace = ""
	}
	response := r.Send(ctx, lookup(r.Session, apiclient.Object(resource.GroupVersionResource, namespace, name).Cached()))
	if live, err := apiclient.Decode[*unstructured.Unstructured](response); err == nil && live != nil {
		r.add(resource, serverTime(response.Exchange), live)
	} else if response.Answered() && response.Code == http.StatusNotFound {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.items[ref] = item{record: evidence.LiveObject{ObjectRef: ref, Resource: resource.Resource, Namespace: namespace, Absent: true}}
	}
}

// list reads a listing, unless that has been done. Of too many Pods it also reads those that have not started.
func (r *reader) list(ctx context.Context, l listing) {
	if r.has(l) || refusedList(sender.Records(r.Sent()), l.kind, r.Namespace) {
		return
	}
	request := apiclient.List(l.kind.GroupVersionResource, r.Namespace)
	if l.selector != "" {
		request = request.With("labelSelector", l.selector)
	}
	first := request.Cached()
	if l == (listing{kind: workload.Pod}) {
		// Pods are many and large. With no selector, a limit spares the server all but one page.
		first = request.With("limit", strconv.Itoa(mostListed))
	}
	read, whole := r.readList(ctx, resourceOf(l.kind), first)
	if !read {
		return
	}
	r.mu.Lock()
	r.lists[l] = whole
	r.mu.Unlock()
	if !whole && l.kind == workload.Pod {
		r.readList(ctx, resourceOf(l.kind), request.Cached().With("fieldSelector", "status.phase=Pending"))
	}
}

func (r *reader) readList(ctx context.Context, resource catalog.Resource, request apiclient.Request) (read, whole bool) {
	var objects []*unstructured.Unstructured
	p := lookup(r.Session, request)
	p.Read = func(response *http.Response) (err error) {
		objects, whole, err = decodeList(io.LimitReader(response.Body, apiclient.MaxBody))
		return err
	}
	response := r.Send(ctx, p)
	if !response.OK() {
		return false, false
	}
	for _, object := range objects {
		object.SetGroupVersionKind(resource.GroupVersion().WithKind(resource.Kind))
	}
	r.add(resource, serverTime(response.Exchange), objects...)
	if !whole {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.partial.Insert(resource.Resource)
	}
	return true, whole
}

// decodeList stops after mostListed items.
func decodeList(body io.Reader) (objects []*unstructured.Unstructured, whole bool, err error) {
	decoder := json.NewDecoder(body)
	if _, err := decoder.Token(); err != nil {
		return nil, false, err
	}
	var page metav1.ListMeta
	for decoder.More() {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = decoder.Decode(&page)
		case key == "items":
			if objects, err = decodeItems(decoder); err == nil && len(objects) > mostListed {
				return objects[:mostListed], false, nil
			}
		default:
			err = decoder.Decode(&json.RawMessage{})
		}
		if err != nil {
			return nil, false, err
		}
	}
	_, err = decoder.Token()
	return objects, page.Continue == "", err
}

// decodeItems reads to the end of the array, or one item more than mostListed.
func decodeItems(decoder *json.Decoder) (objects []*unstructured.Unstructured, err error) {
	if opening, err := decoder.Token(); err != nil || opening == nil {
		return nil, err
	}
	for decoder.More() {
		var raw json.RawMessage
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&raw); err != nil {
			return nil, err
		}
		if err := utiljson.Unmarshal(raw, &object.Object); err != nil {
			return nil, err
		}
		if objects = append(objects, object); len(objects) > mostListed {
			return objects, nil
		}
	}
	_, err = decoder.Token()
	return objects, err
}

// selectorOf picks the children of a workload or a Service. It is empty if that has no selector.
func selectorOf(owner item) string {
	o := fields(owner.live.Object)
	if kind := workload.KindOf(owner.record.ObjectRef); kind == workload.Service || kind == workload.ReplicationController {
		return selectorAt(o, "spec", "selector")
	}
	var selector metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(o.at("spec", "selector"), &selector) != nil {
		return ""
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return ""
	}
	return parsed.String()
}
