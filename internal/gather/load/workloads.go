package load

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// leadingAccounts are the ServiceAccounts among the first few clients.
func leadingAccounts(load *evidence.Load) (users []string) {
	for _, c := range clientload.Leading(clientload.Rank(clientload.Working(load.Activities))) {
		if _, _, isAccount := clientload.ServiceAccount(c.User); isAccount {
			users = append(users, c.User)
		}
	}
	return users
}

// podsOf reads the metadata of the Pods that run as a ServiceAccount, from the watch cache.
func podsOf(s *session.Session, user string) sender.Probe {
	namespace, account, _ := clientload.ServiceAccount(user)
	request := apiclient.List(session.Pods, namespace).Cached().Accepting(apiclient.MetadataList)
	p := sender.Lookup(request.With("fieldSelector", "spec.serviceAccountName="+account)).About(clientload.PodLookup(user))
	p.Patience = s.Patience(session.AnswerWait)
	return p
}

// workloadsIn groups the Pods of that answer by their owners, the largest first.
func workloadsIn(response apiclient.Response, user string) (workloads []evidence.Workload) {
	pods, _ := apiclient.Decode[metav1.PartialObjectMetadataList](response)
	for _, pod := range pods.Items {
		kind, name := owner(&pod)
		at := slices.IndexFunc(workloads, func(w evidence.Workload) bool { return w.Kind == kind && w.Name == name })
		if at < 0 {
			at, workloads = len(workloads), append(workloads, evidence.Workload{User: user, Kind: kind, Name: name})
		}
		workloads[at].Pods = append(workloads[at].Pods, pod.Name)
	}
	slices.SortFunc(workloads, func(a, b evidence.Workload) int { return cmp.Or(len(b.Pods)-len(a.Pods), cmp.Compare(a.Name, b.Name)) })
	return workloads
}

// owner needs no further request for a Deployment, which names its ReplicaSets after itself and their hash.
func owner(pod *metav1.PartialObjectMetadata) (kind, name string) {
	controller := metav1.GetControllerOf(pod)
	if controller == nil {
		return "Pod", pod.Name
	}
	deployment, hashed := strings.CutSuffix(controller.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if controller.Kind == "ReplicaSet" && hashed {
		return "Deployment", deployment
	}
	return controller.Kind, controller.Name
}
