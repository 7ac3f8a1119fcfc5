//go:build linux

package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// cluster is a lab with the engines installed.
type cluster struct {
	*lab.Lab
	kubelet    *kubelet
	kubeconfig string
	// addCertManager installs it for the first incident that needs it, and leaves it running.
	addCertManager func()
}

func (c cluster) with(t lab.T) cluster {
	c.Lab = c.With(t)
	return c
}

func startCluster(t lab.T) cluster {
	l := lab.New(t)
	// envtest would turn the ServiceAccount plugin off.
	l.Flag("disable-admission-plugins", "TaintNodesByCondition")
	l.Start()
	c := cluster{Lab: l, kubelet: newKubelet(l), kubeconfig: l.Kubeconfig(l.Client)}
	fmt.Println("installing the engines; the kubeconfig and the logs are in", l.Dir)
	for _, manifest := range []string{"kyverno.yaml", "gatekeeper.yaml"} {
		c.shell("kubectl create --validate=false -f " + shipped(manifest))
	}
	l.StartControllers("deployment", "replicaset", "endpoint", "endpointslice", "serviceaccount", "resourcequota", "clusterrole-aggregation")
	c.kubelet.run(gatekeeper, kyverno)
	c.addCertManager = sync.OnceFunc(func() {
		c.shell("kubectl create --validate=false -f " + shipped("cert-manager.yaml"))
		c.kubelet.run(certManager)
		c.injectCertManagerCA()
	})
	return c
}

func shipped(name string) string { return filepath.Join(*folder, name) }

func (c cluster) environment() []string {
	path := filepath.Dir(c.Binary("kubectl")) + string(os.PathListSeparator) + os.Getenv("PATH")
	return []string{"KUBECONFIG=" + c.kubeconfig, "HOME=" + c.Dir, "PATH=" + path}
}

func (c cluster) tryShell(line string) (string, error) {
	cmd := exec.Command("sh", "-c", line)
	cmd.Env, cmd.Dir = c.environment(), c.Dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return string(out), fmt.Errorf("%s: %w\n%s", line, err, out)
	}
	return string(out), nil
}

func (c cluster) shell(line string) string {
	out, err := c.tryShell(line)
	c.Must(err)
	return out
}

// install creates objects until the incident ends. It tries again, since a kind may be new, or its webhook not ready.
func (c cluster) install(manifests string) {
	file := c.File("objects-*.yaml", "---\n"+manifests)
	c.T.Cleanup(func() { _, _ = c.tryShell("kubectl delete --ignore-not-found --wait=false -f " + file) })
	c.await("kubectl apply --validate=false -f "+file, "")
}

// await repeats a command until its output has a text, or with none until it succeeds.
func (c cluster) await(line, text string) {
	var out string
	err := lab.Run(func(t lab.T) {
		c.With(t).Eventually(line+" says "+text, func(context.Context) bool {
			var err error
			out, err = c.tryShell(line)
			return text == "" && err == nil || text != "" && strings.Contains(out, text)
		})
	})
	if err != nil {
		c.T.Fatalf("%v\n%s", err, out)
	}
}

// injectCertManagerCA does the work of cert-manager's cainjector.
func (c cluster) injectCertManagerCA() {
	secret, err := c.Admin.CoreV1().Secrets("cert-manager").Get(context.Background(), "cert-manager-webhook-ca", metav1.GetOptions{})
	c.Must(err)
	c.setCertManagerCA("mutating", secret.Data["ca.crt"])
	c.setCertManagerCA("validating", secret.Data["ca.crt"])
}

func (c cluster) setCertManagerCA(phase string, ca []byte) {
	const patch = `'{"webhooks":[{"name":"webhook.cert-manager.io","clientConfig":{"caBundle":"%s"}}]}'`
	c.shell(fmt.Sprintf("kubectl patch %swebhookconfiguration cert-manager-webhook -p "+patch, phase, base64.StdEncoding.EncodeToString(ca)))
}
