package named

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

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
	connect := f.target.subresourceAdmission(registration.Connect, "exec", "v1", "PodExecOptions")
	f.record.Webhooks = f.Matching(sender.Probe{Admission: connect})
	f.reachKubelet(ctx)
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
		request = request.With("container", cmp.Or(pod.Annotations[defaultContainer], pod.Spec.Containers[0].Name))
	}
	p := sender.NewProbe(evidence.ProbeKubelet, "log read of "+f.target.title(), request)
	// The apiserver would dial a silent kubelet for 30 seconds.
	p.Patience = f.EtcdPatience()
	p.Read = dropOneByte
	if response := f.Send(ctx, p); f.target.live == nil {
		f.found(response)
	}
}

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
	pod := typed[corev1.Pod](f.target.live)
	if pod.Spec.NodeName != "" && !finished(pod) && ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0) > 0 {
		f.record.Node = f.node(ctx, pod.Spec.NodeName)
	}
}

func finished(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// node reads a Node once, however many Pods are on it.
func (in *inspector) node(ctx context.Context, name string) *evidence.Node {
	return in.nodes.Get(name, func() *evidence.Node {
		response := in.Send(ctx, sender.Lookup(apiclient.Object(nodes, "", name).Cached()))
		live, _ := apiclient.Decode[corev1.Node](response)
		node := &evidence.Node{Name: name, Missing: response.Answered() && response.Code == http.StatusNotFound}
		for _, c := range live.Status.Conditions {
			if c.Type != corev1.NodeReady {
				continue
			}
			if node.Ready = c.Status == corev1.ConditionTrue; !node.Ready {
				node.NotReady = condition(string(c.Type), c.Message, c.LastTransitionTime)
			}
		}
		return node
	})
}
