package facts

import (
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Platform is a distribution that hides its control plane, or differs from kubeadm's in a way that matters here.
type Platform struct {
	Name string
	// EtcdQuota is 0 where it is not known. Logs says where the apiserver's log is.
	EtcdQuota int64
	Logs      string
	// Each of these is a part of the version, of a name of the server's, or of an APIService's.
	marks []string
}

// OpenShift admits Pods by security context constraints.
const OpenShift = "OpenShift"

var platforms = []Platform{
	{"EKS", 8 << 30, "in CloudWatch, if control plane logging is on", []string{"-eks-", ".eks.amazonaws.com"}},
	{"GKE", 6e9, "in Cloud Logging, if control plane logs are on", []string{"-gke."}},
	{"AKS", 0, "in Azure Monitor, if a diagnostic setting sends it there", []string{".azmk8s.io"}},
	{OpenShift, 8 << 30, "in the Pods of namespace openshift-kube-apiserver", []string{".openshift.io", "openshift.default.svc"}},
	{"k3s", 0, "in the journal of the k3s service, on each server node", []string{"+k3s"}},
}

// findPlatform is the zero value for a control plane that runs as Pods in kube-system, as far as we can tell.
func (f *Facts) findPlatform() Platform {
	seen := []string{f.Version, f.Server.Host}
	for _, cert := range f.QuickestDial().Chain {
		seen = append(seen, cert.Names...)
	}
	for _, service := range f.APIServices {
		seen = append(seen, service.Name)
	}
	for _, platform := range platforms {
		if text.ContainsAny(strings.Join(seen, " "), platform.marks...) {
			return platform
		}
	}
	return Platform{}
}

// AtLeast reports whether the server is known to be Kubernetes 1.minor or later.
func (f *Facts) AtLeast(minor uint) bool {
	parsed, err := version.ParseGeneric(f.Version)
	return err == nil && parsed.Minor() >= minor
}

// From this release reviews skip webhooks, and webhooks from the apiserver's own files cannot be listed.
const staticWebhooksFrom = 37

// MayHaveStaticWebhooks reports whether the listed webhooks may not be all.
func (f *Facts) MayHaveStaticWebhooks() bool { return f.AtLeast(staticWebhooksFrom) }

// Runnable reports whether a command is of use here: the platform has what it reads, and this user is not known to be refused it.
func (f *Facts) Runnable(c command.Command) bool {
	if c.ReadsControlPlane() && (f.Platform.Name != "" || f.Denied(probeset.ControlPlaneLogs)) {
		return false
	}
	reads := c.Reads()
	return reads == "" || !slices.ContainsFunc(f.Sent, func(p evidence.Probe) bool {
		// With --as, only lookups are made as the user who would run the command.
		ours := f.Target.As == "" || !probeset.Has(p.Kind, probeset.TestsPath)
		target := p.Access.URL == reads || p.Access.Resource == reads || p.Access.Resource == reads+"s"
		return target && ours && p.Method == http.MethodGet && Forbidden(p)
	})
}
