package lab

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// A container's image tells a worker what to report of it. Any other image runs and is ready.
const (
	ImageMissing   = "lab/missing"
	ImageCrashing  = "lab/crashing"
	ImageStarting  = "lab/starting"
	ImageUnready   = "lab/unready"
	ImageCompletes = "lab/completes"
	// ImageHungry is killed for want of memory under a limit below 64Mi.
	ImageHungry = "lab/hungry"
	// ImageUnreported keeps the worker from writing its Pod's status, which is left to the test.
	ImageUnreported = "lab/unreported"
)

// AddWorker registers a Ready Node with 64 CPUs that a scheduler can use. In place of a kubelet,
// the lab reports the status of the Pods that are bound to it, and removes those that are deleted.
func (l *Lab) AddWorker(name string) {
	l.T.Helper()
	l.AddNode(name, l.Kubelet(0))
	const room = `{"cpu":"64","memory":"256Gi","pods":"500"}`
	l.patchStatus("/api/v1/nodes/"+name, `{"capacity":`+room+`,"allocatable":`+room+`}`)
	// Admission taints a new Node as not ready, and the controller that would lift that does not run.
	_, err := l.Admin.CoreV1().Nodes().Patch(context.Background(), name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`),
		metav1.PatchOptions{})
	l.Must(err)

	ctx, stop := context.WithCancel(context.Background())
	bound := fields.OneTermEqualSelector("spec.nodeName", name)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(l.Admin.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, bound),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { l.syncPod(ctx, pod.(*corev1.Pod)) },
			UpdateFunc: func(_, pod any) { l.syncPod(ctx, pod.(*corev1.Pod)) },
		},
	})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		informer.RunWithContext(ctx)
	}()
	l.T.Cleanup(func() {
		stop()
		<-stopped
	})
}

// syncPod ignores errors: the Pod may be gone, or the test may have broken the cluster.
func (l *Lab) syncPod(ctx context.Context, pod *corev1.Pod) {
	pods := l.Admin.CoreV1().Pods(pod.Namespace)
	unreported := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Image == ImageUnreported })
	switch {
	case pod.DeletionTimestamp != nil:
		_ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	case pod.Status.StartTime == nil && !unreported:
		patch, _ := json.Marshal(map[string]corev1.PodStatus{"status": podStatus(pod)})
		_, _ = pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: "kubelet"}, "status")
	}
}

func podStatus(pod *corev1.Pod) corev1.PodStatus {
	now := metav1.Now()
	status := corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &now}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: now}
	for _, container := range pod.Spec.Containers {
		reported := containerStatus(container, pod.Spec.RestartPolicy)
		status.ContainerStatuses = append(status.ContainerStatuses, reported)
		if !reported.Ready {
			ready.Status, ready.Reason = corev1.ConditionFalse, "ContainersNotReady"
			ready.Message = "containers with unready status: [" + container.Name + "]"
		}
		switch state := reported.State; {
		case state.Waiting != nil && reported.RestartCount == 0:
			status.Phase = corev1.PodPending
		case state.Terminated != nil && state.Terminated.ExitCode == 0:
			status.Phase = corev1.PodSucceeded
		case state.Terminated != nil:
			status.Phase = corev1.PodFailed
		}
	}
	status.Conditions = []corev1.PodCondition{ready}
	return status
}

func containerStatus(container corev1.Container, restart corev1.RestartPolicy) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image}
	wait := func(reason, message string) {
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	}
	exit := func(reason string, code int32) {
		ended := &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, FinishedAt: metav1.Now()}
		if code == 0 || restart == corev1.RestartPolicyNever {
			status.State.Terminated = ended
			return
		}
		status.RestartCount, status.LastTerminationState.Terminated = 4, ended
		wait("CrashLoopBackOff", "back-off 1m20s restarting failed container="+container.Name)
	}
	limit := container.Resources.Limits.Memory()
	switch image := container.Image; {
	case image == ImageMissing:
		wait("ImagePullBackOff", `Back-off pulling image "`+image+`"`)
	case image == ImageStarting:
		wait("ContainerCreating", "")
	case image == ImageCrashing:
		exit("Error", 1)
	case image == ImageCompletes:
		exit("Completed", 0)
	case image == ImageHungry && !limit.IsZero() && limit.Cmp(resource.MustParse("64Mi")) < 0:
		exit("OOMKilled", 137)
	default:
		status.Ready, status.Started = image != ImageUnready, new(true)
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.Now()}
	}
	return status
}
