package probe

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var events = corev1.SchemeGroupVersion.WithResource("events")

func (g *gatherer) readFailedCreates(ctx context.Context) {
	// Events are not cached, and a namespace may hold very many: they must not hold up the run.
	ctx, cancel := context.WithTimeout(ctx, g.etcdPatience())
	defer cancel()
	request := apiclient.Get(apiclient.Path(events, g.Namespace, "")).With("fieldSelector", "reason=FailedCreate").With("limit", "200")
	list, _ := fetch[corev1.EventList](ctx, g, lookup("list", events, request))
	var failures []evidence.FailedCreate
	for _, event := range list.Items {
		failure := evidence.FailedCreate{
			Kind: event.InvolvedObject.Kind, Name: event.InvolvedObject.Name, Message: text.Shorten(text.WithoutURLTokens(event.Message), maxMessage),
			Count: max(int(event.Count), 1), Last: cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time).UTC(),
		}
		if series := event.Series; series != nil {
			failure.Count, failure.Last = int(series.Count), series.LastObservedTime.UTC()
		}
		failures = append(failures, failure)
	}
	g.locked(func() { g.run.FailedCreates = failures })
}
