package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl knows
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// cluster is where the kubeconfig and flags point.
type cluster struct {
	config    *rest.Config
	context   string
	namespace string
	// namespaceGiven is true for -n, as opposed to the context's namespace.
	namespaceGiven bool
	// flags lead a suggested command to the same cluster; see command.Lines.
	flags []string
}

// flagsFor are the flags for the reader of an output format.
func (c cluster) flagsFor(output *choice) []string {
	if forOthers(output) {
		return command.ForSharing(c.flags, c.context)
	}
	return c.flags
}

var errNoCluster = errors.New("no cluster is configured: set KUBECONFIG, or pass --kubeconfig, --context or --server")

// What client-go dials, without a word, when nothing is configured.
const fallbackServer = "http://localhost:8080"

// cluster resolves the kubeconfig and dials nothing.
func (a *app) cluster() (cluster, error) {
	return a.resolve(a.kube.ToRawKubeConfigLoader(), *a.kube.Context)
}

func errNoServer(context string) error {
	return fmt.Errorf("kubeconfig: context %q names no cluster with a server", context)
}

// resolve takes the context that the user chose, or "" for the current one.
func (a *app) resolve(loader clientcmd.ClientConfig, chosen string) (cluster, error) {
	raw, err := loader.RawConfig()
	if err != nil {
		return cluster{}, kubeconfigError(err)
	}
	config, err := loader.ClientConfig()
	if err != nil {
		return cluster{}, kubeconfigError(err)
	}
	c := cluster{config: config, context: cmp.Or(chosen, raw.CurrentContext), flags: a.flagsFor(chosen)}

	clusterName := *a.kube.ClusterName
	if context := raw.Contexts[c.context]; context != nil {
		clusterName = cmp.Or(clusterName, context.Cluster)
		keepImpersonation(config, raw.AuthInfos[cmp.Or(*a.kube.AuthInfoName, context.AuthInfo)])
	}
	named := raw.Clusters[clusterName]
	if config.Host == fallbackServer && *a.kube.APIServer == "" && (named == nil || named.Server == "") {
		if c.context != "" {
			return cluster{}, errNoServer(c.context)
		}
		return cluster{}, errNoCluster
	}

	if c.namespace, c.namespaceGiven, err = loader.Namespace(); err != nil {
		return cluster{}, kubeconfigError(err)
	}
	if problems := validation.IsDNS1123Label(c.namespace); len(problems) > 0 {
		return cluster{}, fmt.Errorf("%q is not a valid namespace name", c.namespace)
	}
	if config.ExecProvider != nil {
		if config.ExecProvider.PluginPolicy, err = a.pluginPolicy(); err != nil {
			return cluster{}, err
		}
	}
	config.UserAgent = "kubectl-reqpath/" + version()
	return c, nil
}

// keepImpersonation makes the kubeconfig's own "as:" the caller, for the requests that leave --as out.
func keepImpersonation(config *rest.Config, user *clientcmdapi.AuthInfo) {
	if user == nil || user.Impersonate == "" {
		return
	}
	as := transport.ImpersonationConfig{
		UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
	}
	// This wrapper leaves a request alone if it already names a user.
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport.NewImpersonatingRoundTripper(as, next)
	})
}

func kubeconfigError(err error) error {
	if clientcmd.IsEmptyConfig(err) {
		return errNoCluster
	}
	// The YAML decoder may go on to quote the file, which holds credentials.
	message, _, _ := strings.Cut(err.Error(), ", key: ")
	// client-go quotes such a URL and the part of it that is wrong, and either may hold a password.
	if strings.Contains(message, "'proxy-url'") {
		message = "the cluster's proxy-url is not a valid http, https or socks5 URL"
	}
	return fmt.Errorf("kubeconfig: %s", message)
}

func (a *app) clusterFlags() []string { return a.flagsFor(*a.kube.Context) }

func (a *app) flagsFor(context string) []string {
	var flags []string
	for _, f := range []struct{ name, value string }{
		{"kubeconfig", *a.kube.KubeConfig}, {"context", context},
		{"server", text.WithoutUserinfo(*a.kube.APIServer)}, {"cluster", *a.kube.ClusterName}, {"user", *a.kube.AuthInfoName},
	} {
		if f.value != "" {
			flags = append(flags, "--"+f.name+"="+f.value)
		}
	}
	return flags
}
