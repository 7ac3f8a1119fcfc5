package controllers

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	selectors "k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Events have no watch cache, so a selector makes the apiserver read all of a namespace's from etcd, whatever the limit.
	mostEventsScanned = 5000
	eventPage         = "200"

	failedCreate = "FailedCreate"
)

// events are those of the namespace that tell of trouble, or of why a claim waits.
type events struct {
	// read is true once the first page was, and searchable if more follow that are worth a search.
	tried, read, searchable bool

	mu    sync.Mutex
	items []corev1.Event
	// lastNormal is when each object last had an Event that is no Warning.
	lastNormal map[evidence.ObjectRef]time.Time
}

func eventList(s *session.Session) apiclient.Request {
	return apiclient.List(corev1.SchemeGroupVersion.WithResource("events"), s.Namespace).With("limit", eventPage)
}

func (e *events) readFirstPage(ctx context.Context, s *session.Session) {
	if e.tried {
		return
	}
	list, err := apiclient.Decode[corev1.EventList](s.Send(ctx, lookup(s, eventList(s))))
	e.tried, e.read, e.searchable = true, err == nil, list.Continue != ""
	if more := int(ptr.Deref(list.RemainingItemCount, 0)); len(list.Items)+more > mostEventsScanned && !s.Deep {
		e.read, e.searchable = false, false
		s.Note(func(run *evidence.Run) { run.EventsUnread = more })
	}
	e.add(list.Items)
}

func aboutName(name string) string {
	return selectors.OneTermEqualSelector("involvedObject.name", name).String()
}

// search adds the Events beyond the first page that a field selector picks.
func (e *events) search(ctx context.Context, s *session.Session, selector string) {
	if e.searchable {
		list, _ := apiclient.Decode[corev1.EventList](s.Send(ctx, lookup(s, eventList(s).With("fieldSelector", selector))))
		e.add(list.Items)
	}
}

func (e *events) add(found []corev1.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.lastNormal == nil {
		e.lastNormal = map[evidence.ObjectRef]time.Time{}
	}
	for _, event := range found {
		if ref := subjectOf(event); event.Type == corev1.EventTypeNormal {
			e.lastNormal[ref] = latest(e.lastNormal[ref], lastSeen(event))
		}
		telling := event.Type != corev1.EventTypeNormal || event.InvolvedObject.Kind == workload.Claim.Name
		// A controller gets over a conflict by itself.
		telling = telling && !strings.Contains(event.Message, "the object has been modified")
		if telling && !slices.ContainsFunc(e.items, func(known corev1.Event) bool { return known.Name == event.Name }) {
			e.items = append(e.items, event)
		}
	}
	slices.SortStableFunc(e.items, func(a, b corev1.Event) int {
		// Within one second, a Warning says more. Its type sorts last.
		return cmp.Or(lastSeen(b).Compare(lastSeen(a)), cmp.Compare(b.Type, a.Type), cmp.Compare(b.Name, a.Name))
	})
}

func lastSeen(event corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.UTC()
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time).UTC()
}

// subjectOf allows for an Event that names a known kind without its group.
func subjectOf(event corev1.Event) evidence.ObjectRef {
	about := event.InvolvedObject
	for _, kind := range workload.Kinds {
		if about.APIVersion == "" && kind.Name == about.Kind {
			return kind.Ref(about.Name)
		}
	}
	return refTo(about.APIVersion, about.Kind, about.Name)
}

// attach gives each record its latest Event.
func (e *events) attach(records []evidence.LiveObject, r *reader) {
	bySubject := map[evidence.ObjectRef]corev1.Event{}
	for _, event := range slices.Backward(e.items) {
		ref, uid := subjectOf(event), event.InvolvedObject.UID
		// A provisioner's failure says more than the Normal Events that go on around it.
		outranked := event.Type == corev1.EventTypeNormal && bySubject[ref].Type == corev1.EventTypeWarning
		if live := r.items[ref].live; live != nil && (uid == "" || uid == live.GetUID()) && !outranked {
			bySubject[ref] = event
		}
	}
	for i := range records {
		event, found := bySubject[records[i].ObjectRef]
		if !found || e.answered(records[i].ObjectRef, event) {
			continue
		}
		records[i].Event = &evidence.ObjectEvent{Reason: event.Reason, Message: shorten(event.Message), Last: lastSeen(event)}
		if records[i].Phase == "Pending" && (event.Reason == "WaitForFirstConsumer" || event.Reason == "WaitForPodScheduled") {
			records[i].Holds = []evidence.Hold{{Kind: evidence.HoldNoConsumer}}
		}
	}
}

// answered reports a load balancer's Warning after which its controller has told of progress. That changes no status.
func (e *events) answered(about evidence.ObjectRef, warning corev1.Event) bool {
	// Each attempt begins with a Normal Event too, and times are cut to the second.
	const sameAttempt = time.Second
	kind := workload.KindOf(about)
	return (kind == workload.Service || kind == workload.Ingress) && e.lastNormal[about].Sub(lastSeen(warning)) > sameAttempt
}

func (e *events) failedCreates() (failures []evidence.FailedCreate) {
	for _, event := range e.items {
		if event.Reason != failedCreate {
			continue
		}
		count := max(int(event.Count), 1)
		if event.Series != nil {
			count = int(event.Series.Count)
		}
		failures = append(failures, evidence.FailedCreate{
			Kind: event.InvolvedObject.Kind, Name: event.InvolvedObject.Name, Count: count, Message: shorten(event.Message), Last: lastSeen(event),
		})
	}
	return failures
}
