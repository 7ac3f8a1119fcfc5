package survey

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Events have no watch cache, so a selector makes the apiserver read all of a namespace's from etcd, whatever the limit.
	mostEventsScanned = 5000
	// One page is enough to find an example.
	eventPage = "200"
)

// FailedCreates reads what controllers say about objects that they could not create.
func FailedCreates(ctx context.Context, s *session.Session) {
	// They must not hold up the run.
	ctx, cancel := context.WithTimeout(ctx, s.EtcdPatience())
	defer cancel()
	const reason = "FailedCreate"
	request := apiclient.List(corev1.SchemeGroupVersion.WithResource("events"), s.Namespace).With("limit", eventPage)
	list := session.Lookup[corev1.EventList](ctx, s, request)
	if more := int(ptr.Deref(list.RemainingItemCount, 0)); len(list.Items)+more > mostEventsScanned && !s.Deep {
		s.Note(func(run *evidence.Run) { run.EventsUnread = more })
	} else if list.Continue != "" {
		list = session.Lookup[corev1.EventList](ctx, s, request.With("fieldSelector", "reason="+reason))
	}
	for _, event := range list.Items {
		if event.Reason == reason {
			s.Note(func(run *evidence.Run) { run.FailedCreates = append(run.FailedCreates, describeFailure(event)) })
		}
	}
}

func describeFailure(event corev1.Event) evidence.FailedCreate {
	failure := evidence.FailedCreate{
		Kind: event.InvolvedObject.Kind, Name: event.InvolvedObject.Name, Count: max(int(event.Count), 1),
		Message: text.Shorten(event.Message, sender.MaxMessage),
		Last:    cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time).UTC(),
	}
	if event.Series != nil {
		failure.Count, failure.Last = int(event.Series.Count), event.Series.LastObservedTime.UTC()
	}
	return failure
}
