package rbac

import (
	"math/rand/v2"
	"strings"
	"testing"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/output/command/commandtest"
)

func served(kind, plural string, scope discoveryv2.ResourceScope, short string, subresources ...string) discoveryv2.APIResourceDiscovery {
	resource := discoveryv2.APIResourceDiscovery{
		Resource: plural, SingularResource: strings.ToLower(kind), ResponseKind: &metav1.GroupVersionKind{Kind: kind},
		Scope: scope, ShortNames: strings.Fields(short), Verbs: catalog.Verbs,
	}
	for _, name := range subresources {
		resource.Subresources = append(resource.Subresources, discoveryv2.APISubresourceDiscovery{Subresource: name, Verbs: []string{"get", "create"}})
	}
	return resource
}

func testAPI() *API {
	const namespaced, cluster = discoveryv2.ScopeNamespace, discoveryv2.ScopeCluster
	group := func(name string, resources ...discoveryv2.APIResourceDiscovery) discoveryv2.APIGroupDiscovery {
		version := discoveryv2.APIVersionDiscovery{Version: "v1", Resources: resources}
		if resources == nil {
			version.Freshness = discoveryv2.DiscoveryFreshnessStale
		}
		return discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: name}, Versions: []discoveryv2.APIVersionDiscovery{version}}
	}
	return NewAPI(catalog.New([]discoveryv2.APIGroupDiscovery{
		group("", served("Pod", "pods", namespaced, "po", "exec", "log"), served("Secret", "secrets", namespaced, ""),
			served("Node", "nodes", cluster, "no", "proxy"), served("Namespace", "namespaces", cluster, "ns")),
		group("apps", served("Deployment", "deployments", namespaced, "deploy", "scale")),
		group("cert-manager.io", served("Certificate", "certificates", namespaced, "")),
		group("example.com", served("Certificate", "certificates", cluster, ""), served("User", "users", namespaced, "")),
		group("metrics.k8s.io"),
	}))
}

// ask reads "VERB TARGET [SUBRESOURCE]" as typed in the namespace shop.
func ask(line string) Resolved {
	words := append(strings.Fields(line), "")
	return testAPI().Resolve(Typed{Verb: words[0], Target: words[1], Subresource: words[2], Namespace: "shop"})
}

func TestResolve(t *testing.T) {
	for _, c := range []struct{ typed, want, namespace, remark string }{
		{"get po", "get pods", "shop", ""},
		{"get Deployment/web", `get deployments.apps "web"`, "shop", ""},
		{"get deploy.v1.apps scale", "get deployments.apps/scale", "shop", ""},
		{"get pods.v1.", "get pods", "shop", ""},
		{"get certificates.example", "get certificates.example.com", "", ""},
		{"get certificates", "get certificates.cert-manager.io", "shop", "can also mean certificates.example.com"},
		{"get no metrics", "get nodes/metrics", "", ""},
		{"delete ns/qa", `delete namespaces "qa"`, "qa", ""},
		{"list ns", "list namespaces", "", ""},
		{"get users", "get users.example.com", "shop", "can also mean users"},
		{"impersonate users", "impersonate users", "", ""},
		{"bind clusterroles", "bind clusterroles.rbac.authorization.k8s.io", "", ""},
		{"approve signers/kubernetes.io/legacy-unknown", `approve signers.certificates.k8s.io "kubernetes.io/legacy-unknown"`, "", ""},
		{"* *", "* *", "shop", ""},
		{"get *.apps", "get *.apps", "shop", ""},
		{"create pods/web", `create pods "web"`, "shop", "carries no name"},
		{"create pods/web/exec", `create pods "web/exec"`, "shop", "create pods/web --subresource exec"},
		{"get pods logs", "get pods/logs", "shop", "did you mean log?"},
		{"get deployments.extensions", "get deployments.extensions", "shop", "did you mean deployments.apps?"},
		{"get pods.metrics.k8s.io", "get pods.metrics.k8s.io", "shop", "discovery could not confirm"},
		{"get gadgets", "get gadgets", "shop", "unless it is in metrics.k8s.io"},
		{"GET pods", "GET pods", "shop", "did you mean get?"},
		{"exec pods", "exec pods", "shop", "create with --subresource exec"},
		{"list /healthz", "list /healthz", "", "not a verb for a URL"},
	} {
		got := ask(c.typed)
		remarks := strings.Join(append(got.Hints, got.Notes...), "; ")
		if got.Question.Action() != c.want || got.Question.Namespace != c.namespace || !strings.Contains(remarks, c.remark) || c.remark == "" && remarks != "" {
			t.Errorf("%s: got %s in %q, remarks %q", c.typed, got.Question.Action(), got.Question.Namespace, remarks)
		}
	}
}

func TestValidateRefusesNonsense(t *testing.T) {
	for _, typed := range []Typed{
		{Verb: "", Target: "pods"}, {Verb: "get", Target: " "}, {Verb: "get,list", Target: "pods"},
		{Verb: "get", Target: "pods/"}, {Verb: "get", Target: ".apps"}, {Verb: "get", Target: "/x", Subresource: "y"},
	} {
		if typed.Validate() == nil {
			t.Errorf("%+v was accepted", typed)
		}
	}
}

func TestAHintTakesHostileTextAsValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var lines []string
	for range 200 {
		hostile := commandtest.Hostile(random)
		hints := testAPI().Resolve(Typed{Verb: hostile, Target: "pods/" + hostile + "/exec"}).Hints
		_, meant, _ := strings.Cut(hints[len(hints)-1], "did you mean: ")
		lines = append(lines, "kubectl reqpath whoami-can "+meant)
	}
	if !strings.Contains(strings.Join(lines, "\n"), commandtest.Mark) {
		t.Fatal("no hint repeats the question")
	}
	commandtest.OnlyValues(t, lines)
}
