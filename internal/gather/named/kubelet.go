package named

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const defaultContainer = "kubectl.kubernetes.io/default-container"

var nodes = corev1.SchemeGroupVersion.WithResource("nodes")

func (f *follower) logs(ctx context.Context) {
	if f.readTarget(ctx) {
		f.reachKubelet(ctx)
	}
}

// exec runs nothing. A log takes the same way to the kubelet.
func (f *follower) exec(ctx context.Context) {
	if !f.readTarget(ctx) {
		return
	}
	ways := []survey.Question{{Verb: "create", Resource: session.Pods, Subresource: "exec", Name: f.Name}}
	if getOpensExec(f.Seen().Version) {
		ways = append(ways, survey.Question{Verb: "get", Resource: session.Pods, Subresource: "exec", Name: f.Name, Optional: true})
	}
	f.review(ctx, ways...)
	if f.target.live != nil {
		f.record.NotRunning = whyNotRunning(typed[corev1.Pod](f.target.live))
	}
	connect := f.target.subresourceAdmission(registration.Connect, "exec", "v1", "PodExecOptions")
	f.record.Webhooks = f.Matching(sender.Probe{Admission: connect})
	f.reachKubelet(ctx)
}

// chosenContainer is kubectl's choice: the annotated one if the Pod has it, and else the first.
func chosenContainer(pod corev1.Pod) string {
	all := slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers)
	if len(all) == 0 {
		return ""
	}
	at := slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == pod.Annotations[defaultContainer] })
	return all[max(at, 0)].Name
}

// whyNotRunning is empty if the chosen container runs. Its log can be read even if it does not.
func whyNotRunning(pod corev1.Pod) string {
	name := chosenContainer(pod)
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		switch state := status.State; {
		case status.Name != name:
		case state.Waiting != nil:
			return "its container " + name + " is not running (" + cmp.Or(state.Waiting.Reason, "waiting") + ")"
		case state.Terminated != nil:
			return "its container " + name + " is not running (" + cmp.Or(state.Terminated.Reason, "ended") + ")"
		case state.Running != nil:
			return ""
		}
	}
	if pod.Status.Phase == corev1.PodRunning {
		return ""
	}
	return "it is " + string(pod.Status.Phase) + ", not running"
}

// kubectl opens a WebSocket, which is a GET, from 1.30. The apiserver asks for create as well from 1.35.
func getOpensExec(release string) bool {
	server, err := version.ParseGeneric(release)
	return err == nil && server.Minor() >= 30 && server.Minor() < 35
}

func (f *follower) reachKubelet(ctx context.Context) {
	request := apiclient.Get(f.target.path()+"/log").With("limitBytes", "1").With("tailLines", "1")
	request.AsCaller = f.Verb == evidence.VerbExec
	if f.target.live != nil {
		pod := typed[corev1.Pod](f.target.live)
		if pod.Spec.NodeName == "" || len(pod.Spec.Containers) == 0 {
			f.record.NotSent = "the Pod has no Node yet, so there is no kubelet to reach"
			return
		}
		f.record.Node = f.node(ctx, pod.Spec.NodeName)
		request = request.With("container", chosenContainer(pod))
	}
	p := sender.NewProbe(evidence.ProbeKubelet, "log read of "+f.target.title(), request)
	// The apiserver would dial a silent kubelet for 30 seconds.
	p.Patience = f.EtcdPatience()
	p.Read = dropOneByte
	response := f.Send(ctx, p)
	// Without the Pod, only the apiserver's refusal tells the names of its containers.
	if choice := chooseContainer.FindStringSubmatch(response.Message); choice != nil && response.Code == http.StatusBadRequest {
		p.Subject, p.Request = p.Subject+" ("+choice[1]+")", request.With("container", choice[1])
		response = f.Send(ctx, p)
	}
	if f.target.live == nil {
		f.found(response)
	}
}

var chooseContainer = regexp.MustCompile(`a container name must be specified for pod \S+, choose one of: \[([a-z0-9-]+)`)

func dropOneByte(response *http.Response) error {
	if _, err := io.CopyN(io.Discard, response.Body, 1); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// noteNodeOfPod is for the removal of a Pod, which ends only when its kubelet confirms it.
func (f *follower) noteNodeOfPod(ctx context.Context) {
	if !f.target.is("pods") || f.target.live == nil {
		return
	}
	if pod := typed[corev1.Pod](f.target.live); awaitsKubelet(pod) {
		f.record.Node = f.node(ctx, pod.Spec.NodeName)
	}
}

// awaitsKubelet is false for a Pod that the apiserver removes at once.
func awaitsKubelet(pod corev1.Pod) bool {
	return pod.Spec.NodeName != "" && !finished(pod) && ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0) > 0
}

func finished(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// node reads a Node once, however many Pods are on it.
func (in *inspector) node(ctx context.Context, name string) *evidence.Node {
	return in.nodes.Get(name, func() *evidence.Node {
		response := in.Send(ctx, sender.Lookup(apiclient.Object(nodes, "", name).Cached()))
		live, _ := apiclient.Decode[corev1.Node](response)
		node := describeNode(name, live)
		node.Missing = response.Answered() && response.Code == http.StatusNotFound
		return node
	})
}

func describeNode(name string, live corev1.Node) *evidence.Node {
	node := &evidence.Node{Name: name}
	for _, c := range live.Status.Conditions {
		if c.Type != corev1.NodeReady {
			continue
		}
		if node.Ready = c.Status == corev1.ConditionTrue; !node.Ready {
			node.NotReady = condition(string(c.Type), c.Message, c.LastTransitionTime)
		}
	}
	return node
}
