// Package platform recognises the distributions that hide their control plane, or differ from kubeadm's in a way that matters here.
package platform

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Platform is one distribution. The zero value is a control plane that runs as Pods in kube-system, as far as we can tell.
type Platform struct {
	Name string
	// EtcdQuota is 0 where it is not known. Logs says where the apiserver's log is.
	EtcdQuota int64
	Logs      string
	// Each mark is a part of the version, of a name of the server's, or of an APIService's.
	marks []string
}

var known = []Platform{
	{"EKS", 8 << 30, "in CloudWatch, if control plane logging is on", []string{"-eks-", ".eks.amazonaws.com"}},
	{"GKE", 6e9, "in Cloud Logging, if control plane logs are on", []string{"-gke."}},
	{"AKS", 0, "in Azure Monitor, if a diagnostic setting sends it there", []string{".azmk8s.io"}},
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
	for _, platform := range known {
		if text.ContainsAny(strings.Join(seen, " "), platform.marks...) {
			return platform
		}
	}
	return Platform{}
}
