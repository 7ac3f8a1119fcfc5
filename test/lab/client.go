package lab

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Client is the content of a kubeconfig.
type Client struct {
	Server, ServerName, Proxy string
	CA                        []byte
	Namespace                 string
	Pair                      KeyPair
	Token                     string
	// As is the user that the kubeconfig itself impersonates.
	As string
	// Plugin is the command of a credential plugin.
	Plugin string
}

func (c Client) kubeconfig() clientcmdapi.Config {
	user := &clientcmdapi.AuthInfo{ClientCertificateData: c.Pair.Cert, ClientKeyData: c.Pair.Key, Token: c.Token, Impersonate: c.As}
	if c.Plugin != "" {
		user.Exec = &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", Command: c.Plugin, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}
	}
	return clientcmdapi.Config{
		CurrentContext: "lab",
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab", Namespace: c.Namespace}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": user},
		Clusters: map[string]*clientcmdapi.Cluster{"lab": {
			Server: c.Server, TLSServerName: c.ServerName, ProxyURL: c.Proxy, CertificateAuthorityData: c.CA,
		}},
	}
}

// Kubeconfig writes the client to a file and returns its path.
func (l *Lab) Kubeconfig(c Client) string {
	l.T.Helper()
	content, err := clientcmd.Write(c.kubeconfig())
	l.Must(err)
	return l.File("kubeconfig-*", string(content))
}

// Contexts writes a kubeconfig with a context for each client, and returns its path. None is current.
func (l *Lab) Contexts(clients map[string]Client) string {
	l.T.Helper()
	all := clientcmdapi.NewConfig()
	for name, c := range clients {
		one := c.kubeconfig()
		all.Clusters[name], all.AuthInfos[name] = one.Clusters["lab"], one.AuthInfos["lab"]
		all.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: c.Namespace}
	}
	content, err := clientcmd.Write(*all)
	l.Must(err)
	return l.File("kubeconfig-*", string(content))
}

// RESTConfig is the client for client-go, without a rate limit.
func (l *Lab) RESTConfig(c Client) *rest.Config {
	l.T.Helper()
	config, err := clientcmd.NewDefaultClientConfig(c.kubeconfig(), nil).ClientConfig()
	l.Must(err)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return config
}

// User is the lab's client with the certificate of an ordinary user, who has no bindings yet.
func (l *Lab) User(name string, groups ...string) Client {
	c := l.Client
	c.Pair, c.Token, c.Plugin = l.CA.Issue(Validity{}, name, groups...), "", ""
	return c
}

// Rule is an RBAC rule from comma-separated lists; a resource that starts with "/" is a URL.
func Rule(verbs, groups, resources string) rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{Verbs: strings.Split(verbs, ",")}
	if strings.HasPrefix(resources, "/") {
		rule.NonResourceURLs = strings.Split(resources, ",")
	} else {
		rule.APIGroups, rule.Resources = strings.Split(groups, ","), strings.Split(resources, ",")
	}
	return rule
}

// Grant gives a user rules in a namespace, or everywhere if it is empty, and waits until they hold.
func (l *Lab) Grant(user, namespace string, rules ...rbacv1.PolicyRule) {
	l.T.Helper()
	role, err := l.Admin.RbacV1().ClusterRoles().Create(context.Background(),
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: "lab-"}, Rules: rules}, metav1.CreateOptions{})
	l.Must(err)
	l.Bind(user, namespace, role.Name)
}

// Bind gives a user a ClusterRole in a namespace, or everywhere if it is empty, and waits until it holds.
func (l *Lab) Bind(user, namespace, clusterRole string) {
	l.T.Helper()
	ctx, rbac := context.Background(), l.Admin.RbacV1()
	meta := metav1.ObjectMeta{GenerateName: "lab-"}
	ref := rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	role, err := rbac.ClusterRoles().Get(ctx, clusterRole, metav1.GetOptions{})
	l.Must(err)
	if namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects},
			metav1.CreateOptions{})
	} else {
		_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects},
			metav1.CreateOptions{})
	}
	l.Must(err)

	question, rule := authorizationv1.SubjectAccessReviewSpec{User: user}, role.Rules[0]
	if len(rule.NonResourceURLs) > 0 {
		question.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: rule.Verbs[0], Path: rule.NonResourceURLs[0]}
	} else {
		question.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0], Namespace: namespace,
		}
	}
	l.Eventually(fmt.Sprintf("%s holds %s", user, clusterRole), func(ctx context.Context) bool {
		review, err := l.Admin.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: question},
			metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
}
