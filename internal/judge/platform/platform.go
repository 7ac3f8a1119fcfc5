// Package platform recognises the distributions that hide their control plane, or differ from kubeadm's in a way that matters here.
package platform

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Platform is one distribution. The zero value is a control plane that runs as Pods in kube-system, as far as we can tell.
type Platform struct {
	Name string
	// EtcdQuota is 0 where it is not known. Logs says where the apiserver's log is.
	EtcdQuota int64
	Logs      string
	// Each mark is a part of the version, of a name of the server's, of an API group, or of what selects it in Prometheus.
	marks []string
}

var known = []Platform{
	{"EKS", 8 << 30, "in CloudWatch, if control plane logging is on", []string{"-eks-", ".eks.amazonaws.com"}},
	{"GKE", 6e9, "in Cloud Logging, if control plane logs are on", []string{"-gke."}},
	{"AKS", 8e9, "in Azure Monitor, if a diagnostic setting sends it there", []string{".azmk8s.io", `job="controlplane-apiserver"`}},
	{"OpenShift", 8 << 30, "in the Pods of namespace openshift-kube-apiserver", []string{".openshift.io", "openshift.default.svc"}},
	{"k3s", 0, "in the journal of the k3s service, on each server node", []string{"+k3s"}},
}

// Detect goes by a run's version and APIServices, and by the server's host and certificates.
func Detect(run *evidence.Run, host string, chain []evidence.Certificate) Platform {
	seen := []string{run.Version, host}
	for _, cert := range chain {
		seen = append(seen, cert.Names...)
	}
	for _, service := range run.APIServices {
		seen = append(seen, service.Name)
	}
	return markedBy(seen)
}

// OfHistory goes by what the first and the last step name: the release, APIServices and resources.
func OfHistory(history *evidence.History) Platform {
	seen := append([]string{history.Host}, history.Matchers...)
	if steps := history.Intervals; len(steps) > 0 {
		for _, step := range []evidence.Interval{steps[0], steps[len(steps)-1]} {
			seen = append(seen, step.Instance)
			for _, s := range step.Series {
				if s.Family == families.Release || s.Family == evidence.APIServiceDown || s.Family == evidence.Requests {
					seen = append(seen, s.Name, s.Resource)
				}
			}
		}
	}
	return markedBy(seen)
}

func markedBy(seen []string) Platform {
	all := strings.Join(seen, " ")
	for _, platform := range known {
		if text.ContainsAny(all, platform.marks...) {
			return platform
		}
	}
	return Platform{}
}
