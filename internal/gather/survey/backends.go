package survey

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// A Service with no ready endpoint takes up to three requests, to tell why.
const maxServiceLookups = 8

// Backends counts the endpoints behind every webhook's Service, in one list.
func Backends(ctx context.Context, s *session.Session) {
	var wanted, down []evidence.Backend
	names := sets.New[string]()
	for _, w := range s.Seen().Webhooks {
		if w.Service == nil || len(validation.IsDNS1123Label(w.Service.Name)) > 0 {
			continue
		}
		if backend := (evidence.Backend{Namespace: w.Service.Namespace, Name: w.Service.Name}); !slices.Contains(wanted, backend) {
			wanted = append(wanted, backend)
			names.Insert(backend.Name)
		}
	}
	if len(wanted) == 0 {
		return
	}
	request := apiclient.List(discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), "").Cached()
	request = request.With("labelSelector", OneOf(discoveryv1.LabelServiceName, names))
	list, err := apiclient.Decode[discoveryv1.EndpointSliceList](s.Send(ctx, sender.Lookup(request)))
	if err != nil {
		return
	}
	note := func(backend evidence.Backend) {
		s.Note(func(run *evidence.Run) { run.Backends = append(run.Backends, backend) })
	}
	for _, service := range wanted {
		switch backend := catalog.Backend(service.Namespace, service.Name, list.Items); {
		case backend.Ready == 0 && len(down) < maxServiceLookups:
			down = append(down, backend)
		case backend.Endpoints > 0:
			note(backend)
		}
	}
	session.Each(down, func(backend evidence.Backend) {
		response := s.Send(ctx, sender.Lookup(apiclient.Object(session.Services, backend.Namespace, backend.Name).Cached()))
		service, err := apiclient.Decode[corev1.Service](response)
		backend.Missing, backend.Down = response.Code == http.StatusNotFound, SelectedPods(ctx, s, service.Namespace, service.Spec.Selector)
		// An ExternalName Service never has endpoints.
		if backend.Missing || backend.Endpoints > 0 || err == nil && service.Spec.Type != corev1.ServiceTypeExternalName {
			note(backend)
		}
	})
}

// A few Pods tell the story.
const maxPodStates = 10

// SelectedPods says why a selector finds no ready Pod. It is nil without a selector, and where the Pods cannot be read.
func SelectedPods(ctx context.Context, s *session.Session, namespace string, selector labels.Set) *evidence.BackendPods {
	if len(selector) == 0 {
		return nil
	}
	found := &evidence.BackendPods{Selector: selector.String()}
	list := func(resource schema.GroupVersionResource) apiclient.Response {
		return s.Send(ctx, sender.Lookup(apiclient.List(resource, namespace).Cached().With("labelSelector", found.Selector)))
	}
	pods, err := apiclient.Decode[corev1.PodList](list(session.Pods))
	if err != nil {
		return nil
	}
	for _, pod := range pods.Items {
		// An evicted Pod stays listed, long after its successor has come and gone.
		ended := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		if !ended && len(found.Pods) < maxPodStates {
			found.Pods = append(found.Pods, stateOf(pod))
		}
	}
	if len(found.Pods) > 0 {
		return found
	}
	// A ReplicaSet has the labels of its Pods.
	if sets, err := apiclient.Decode[appsv1.ReplicaSetList](list(appsv1.SchemeGroupVersion.WithResource("replicasets"))); err == nil {
		found.ReplicaSets = sumUp(sets.Items)
	}
	return found
}

func stateOf(pod corev1.Pod) evidence.PodState {
	state := evidence.PodState{Name: pod.Name}
	for _, condition := range pod.Status.Conditions {
		switch holds := condition.Status == corev1.ConditionTrue; {
		case condition.Type == corev1.PodReady:
			state.Ready = holds
		case condition.Type == corev1.PodScheduled && !holds:
			state.Reason = condition.Reason
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if container.Ready {
			continue
		}
		state.Container, state.Restarts = container.Name, int(container.RestartCount)
		if waiting := container.State.Waiting; waiting != nil {
			state.Reason = waiting.Reason
		}
		if ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated); ended != nil {
			state.LastExit = ended.Reason
		}
		break
	}
	return state
}

func sumUp(sets []appsv1.ReplicaSet) *evidence.ReplicaSets {
	sum := &evidence.ReplicaSets{Count: len(sets)}
	for _, set := range sets {
		wanted := int(ptr.Deref(set.Spec.Replicas, 1))
		sum.Wanted += wanted
		for _, condition := range set.Status.Conditions {
			if wanted > 0 && condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
				sum.Refusal = text.Shorten(condition.Message, sender.MaxMessage)
			}
		}
	}
	return sum
}
