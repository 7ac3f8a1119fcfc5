package cli

import (
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/plugin/pkg/client/auth/exec"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/kubectl/pkg/kuberc"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// pluginPolicy reads which credential plugins the user's kuberc allows. execplugin enforces it.
// kubectl applies a kuberc only to its own commands, so a plugin has to read the file itself.
func (a *app) pluginPolicy() (policy clientcmdapi.PluginPolicy, err error) {
	if strings.EqualFold(os.Getenv("KUBECTL_KUBERC"), "false") {
		return policy, nil
	}
	var warning strings.Builder
	preferences, err := kuberc.DefaultGetPreferences(a.kuberc, &warning)
	if warning.Len() > 0 {
		fmt.Fprintln(a.ErrOut, "warning:", text.Inert(warning.String()))
	}
	if preferences == nil {
		return policy, err
	}
	policy.PolicyType = clientcmdapi.PolicyType(preferences.CredentialPluginPolicy)
	for _, entry := range preferences.CredentialPluginAllowlist {
		policy.Allowlist = append(policy.Allowlist, clientcmdapi.AllowlistEntry(entry))
	}
	if err := exec.ValidatePluginPolicy(policy); err != nil {
		return policy, fmt.Errorf("kuberc: %w", err)
	}
	return policy, nil
}
