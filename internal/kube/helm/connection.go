package helm

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// connectionFlags pair Helm's flags and variables with kubectl's flags.
var connectionFlags = []struct{ helm, variable, kubectl string }{
	{"namespace", "HELM_NAMESPACE", "namespace"},
	{"kubeconfig", "", "kubeconfig"},
	{"kube-context", "HELM_KUBECONTEXT", "context"},
	{"kube-token", "HELM_KUBETOKEN", "token"},
	{"kube-as-user", "HELM_KUBEASUSER", "as"},
	{"kube-as-group", "HELM_KUBEASGROUPS", "as-group"},
	{"kube-apiserver", "HELM_KUBEAPISERVER", "server"},
	{"kube-ca-file", "HELM_KUBECAFILE", "certificate-authority"},
	{"kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME", "tls-server-name"},
	{"kube-insecure-skip-tls-verify", "HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "insecure-skip-tls-verify"},
}

// kubectlOnly would lead us to another cluster or user than Helm.
var kubectlOnly = []string{"cluster", "user", "client-certificate", "client-key", "as-uid", "as-user-extra"}

// ShareConnection makes Helm and kubectl's flags agree on the cluster, the user and the namespace, whichever was told.
func (c *Command) ShareConnection(kubectl *pflag.FlagSet) error {
	if at := slices.IndexFunc(kubectlOnly, kubectl.Changed); at >= 0 {
		return fmt.Errorf("--%s cannot be passed on to Helm: use a context", kubectlOnly[at])
	}
	for _, pair := range connectionFlags {
		helms := c.values(pair.helm)
		if kubectl.Changed(pair.kubectl) {
			ours := valuesOf(kubectl.Lookup(pair.kubectl))
			if helms != nil && !slices.Equal(helms, ours) {
				return fmt.Errorf("--%s and Helm's --%s differ: give only one", pair.kubectl, pair.helm)
			}
			for _, value := range ours[len(helms):] {
				c.flags = append(c.flags, flag{pair.helm, value})
			}
			continue
		}
		if variable := os.Getenv(pair.variable); helms == nil && variable != "" {
			helms = []string{variable}
			if pair.kubectl == "as-group" {
				helms = strings.Split(strings.Trim(variable, ", "), ",")
			}
		}
		for _, value := range helms {
			if err := kubectl.Set(pair.kubectl, value); err != nil {
				return fmt.Errorf("helm --%s: %w", pair.helm, err)
			}
		}
	}
	return nil
}

func valuesOf(f *pflag.Flag) []string {
	if list, ok := f.Value.(pflag.SliceValue); ok {
		return list.GetSlice()
	}
	return []string{f.Value.String()}
}
