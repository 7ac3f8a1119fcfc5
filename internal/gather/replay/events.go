package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
)

var events = catalog.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("events"), Kind: "Event", Namespaced: true}

const (
	eventsInPage, mostEventPages = 500, 10
	// Events have no watch cache. While etcd is slow, the rest of a timeline must not wait for them.
	eventPatience = 3 * time.Second
)

type eventList struct {
	events []revision.Version
	// position is 0 if the list failed.
	position uint64
	// limit says what is missing, if anything is.
	limit string
}

// eventQuery looks in default for an object with no namespace, where recorders put its Events.
func (f *Family) eventQuery() query {
	if f.object.namespace == "" {
		return query{resource: events, namespace: metav1.NamespaceDefault}
	}
	return query{resource: events, namespace: f.object.namespace}
}

// listEvents reads a namespace's Events. If they are too many, it asks for those of the object itself.
func (f *Family) listEvents(ctx context.Context) (listed eventList) {
	ctx, cancel := context.WithTimeout(ctx, eventPatience)
	defer cancel()
	q := f.eventQuery()
	request := q.request().With("limit", strconv.Itoa(eventsInPage))
	own := fields.Set{"involvedObject.kind": f.object.resource.Kind, "involvedObject.name": f.object.name}
	if len(f.levels()) == 0 {
		request = request.With("fieldSelector", own.AsSelector().String())
	}
	for range mostEventPages {
		response := f.through.Send(ctx, q.probe(request))
		page, err := apiclient.Decode[struct {
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}](response)
		if err != nil {
			listed.limit = "Events are missing: " + err.Error()
			if refusal := (&Refusal{request.Access(), response}); refusal.Forbidden() {
				listed.limit = "showing Events " + refusal.Error()
			}
			return listed
		}
		listed.position = number(page.Metadata.ResourceVersion)
		more := page.Metadata.RemainingItemCount
		if more != nil && *more > eventsInPage*(mostEventPages-1) {
			listed.limit = fmt.Sprintf("the namespace has %d Events, so only those of the object itself are shown", *more+eventsInPage)
			request = request.With("fieldSelector", own.AsSelector().String())
			continue
		}
		for _, item := range page.Items {
			if event, err := decodeVersion(events.Kind, item); err == nil {
				listed.events = append(listed.events, event)
			}
		}
		if page.Metadata.Continue == "" {
			return listed
		}
		request = request.With("continue", page.Metadata.Continue)
	}
	listed.limit = fmt.Sprintf("only the first %d Events were read", len(listed.events))
	return listed
}

// aboutFamily keeps the Events of the object and of what it owns.
func (f *Family) aboutFamily(all []revision.Version) []revision.Version {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(all, func(version revision.Version) bool {
		var event struct {
			About corev1.ObjectReference `json:"involvedObject"`
		}
		return json.Unmarshal(version.JSON, &event) != nil || !f.members.Has(member{event.About.Kind, event.About.Name})
	})
}
