// Package origins goes one step beyond a fault that has shown, to the object behind it. A healthy run reads only its quotas here.
package origins

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Faults mostly share an origin, so only this many of each kind are traced.
const mostTraced = 3

// Trace follows what the probes and the walk have found.
func Trace(ctx context.Context, s *session.Session) {
	<-s.Begin(ctx, traceQuotas, traceDefinitions, func(ctx context.Context, s *session.Session) {
		// A policy is not safe for concurrent use, so these two take turns.
		access := &authorizer{Session: s}
		access.traceRefusals(ctx)
		access.traceOperators(ctx)
	})
}

// read asks the watch cache. It waits for no seat, since probes that hang may hold them all.
func read(ctx context.Context, s *session.Session, request apiclient.Request) apiclient.Response {
	if ctx.Err() != nil {
		return sender.Unsent("the run ended first")
	}
	p := sender.NewProbe(evidence.ProbeOrigin, request.Access().String(), request.Cached().Caller())
	p.Patience, p.Unbudgeted = s.Patience(session.AnswerWait), true
	p.Urgent = !s.Throttled()
	return s.Send(ctx, p)
}

func items[T any](ctx context.Context, s *session.Session, request apiclient.Request) ([]T, error) {
	list, err := apiclient.Decode[struct{ Items []T }](read(ctx, s, request))
	return list.Items, err
}

// list is empty if it cannot be read.
func list[T any](ctx context.Context, s *session.Session, resource schema.GroupVersionResource, namespace string) []T {
	found, _ := items[T](ctx, s, apiclient.List(resource, namespace))
	return found
}

// overdueStops are where the walk found something that should have happened by now.
func overdueStops(seen evidence.Run) (stops []workload.Stop) {
	if seen.Workloads == nil {
		return nil
	}
	now, named := seen.Workloads.ReadAt, seen.Workloads.Named
	for _, stop := range workload.NewGraph(seen.Workloads.Objects, now).Stops(named) {
		if (stop.Overdue || stop.Says != "") && (named.Name != "" || !workload.Routine(stop, now)) {
			stops = append(stops, stop)
		}
	}
	return stops
}

func first[T any](all []T, n int) []T { return all[:min(len(all), n)] }
