//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// engine says how to run the Pods of one Deployment as plain processes.
type engine struct {
	program, namespace, selector string
	replicas                     int
	// portFlags move a container's ports, by their names, so that replicas do not collide. Each has %d for the port.
	portFlags map[string]string
	// flags has $DIR for the Pod's own folder.
	flags []string
	// secret is copied into that folder, as its volume would be.
	secret string
}

var (
	gatekeeper = engine{
		program: "gatekeeper", namespace: "gatekeeper-system", selector: "gatekeeper.sh/operation=webhook", replicas: 3,
		portFlags: map[string]string{"webhook-server": "--port=%d", "metrics": "--prometheus-port=%d", "healthz": "--health-addr=:%d"},
		// The operations are those of the audit Pod, which is not run: constraints need their CRDs and their status.
		flags: []string{"--cert-dir=$DIR", "--operation=generate", "--operation=status"}, secret: "gatekeeper-webhook-server-cert",
	}
	kyverno = engine{
		program: "kyverno", namespace: "kyverno", selector: "app.kubernetes.io/component=admission-controller", replicas: 1,
		flags: []string{"--kubeconfig=$KUBECONFIG", "--registryCredentialHelpers="},
	}
	certManager = engine{
		program: "cert-manager-webhook", namespace: "cert-manager", selector: "app.kubernetes.io/component=webhook", replicas: 1,
		flags: []string{"--kubeconfig=$KUBECONFIG"},
	}
)

const (
	nodeName = "node"
	// Gatekeeper needs minutes on a busy machine.
	startTimeout = 8 * time.Minute
	tokenLife    = 24 * 60 * 60
)

// kubelet runs Pods that the real controllers have created, and reports their state.
type kubelet struct {
	*lab.Lab
	lastHost, lastPort int
	running            map[string][]*process
}

type process struct {
	*exec.Cmd
	pod          corev1.Pod
	address, dir string
}

func newKubelet(l *lab.Lab) *kubelet {
	l.Apply("{\"apiVersion\": \"v1\", \"kind\": \"Node\", \"metadata\": {\"name\": \"" + nodeName + "\"}}")
	return &kubelet{Lab: l, lastHost: 20, lastPort: 20000, running: map[string][]*process{}}
}

// run starts the engines side by side, and waits until all are ready.
func (k *kubelet) run(engines ...engine) {
	for _, e := range engines {
		for _, pod := range k.pods(e) {
			k.running[e.program] = append(k.running[e.program], k.start(e, pod))
		}
	}
	for _, e := range engines {
		for _, p := range k.running[e.program] {
			err := wait.PollUntilContextTimeout(context.Background(), time.Second, startTimeout, true, func(ctx context.Context) (bool, error) {
				k.mountSecret(ctx, e, p)
				return p.ready(), nil
			})
			if err != nil {
				log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
				k.T.Fatalf("%s did not get ready: %v\n%s", p.pod.Name, err, log[max(len(log)-4000, 0):])
			}
			k.report(p, corev1.ConditionTrue, corev1.ContainerStatus{Ready: true})
		}
	}
}

func (k *kubelet) pods(e engine) (pods []corev1.Pod) {
	k.Eventually(e.program+" has its Pods", func(ctx context.Context) bool {
		list, err := k.Admin.CoreV1().Pods(e.namespace).List(ctx, metav1.ListOptions{LabelSelector: e.selector})
		pods = list.Items
		return err == nil && len(pods) == e.replicas
	})
	return pods
}

func (k *kubelet) start(e engine, pod corev1.Pod) *process {
	ctx, core := context.Background(), k.Admin.CoreV1()
	if pod.Spec.NodeName == "" {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: nodeName}}
		k.Must(core.Pods(pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{}))
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLife))}}
	token, err := core.ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	k.Must(err)
	client := k.Client
	client.Pair, client.Token = lab.KeyPair{}, token.Status.Token

	k.lastHost++
	p := &process{pod: pod, address: fmt.Sprintf("192.0.2.%d", k.lastHost), dir: filepath.Join(k.Dir, pod.Name)}
	k.Must(os.MkdirAll(p.dir, 0o700))
	container := pod.Spec.Containers[0]
	variables := map[string]string{"KUBECONFIG": k.Kubeconfig(client), "HOME": p.dir, "DIR": p.dir}
	fields := map[string]string{"metadata.namespace": pod.Namespace, "metadata.name": pod.Name}
	for _, variable := range container.Env {
		variables[variable.Name] = variable.Value
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			variables[variable.Name] = fields[from.FieldRef.FieldPath]
		}
	}
	p.Cmd = exec.Command(shipped(e.program))
	var references []string
	for name, value := range variables {
		p.Env = append(p.Env, name+"="+value)
		references = append(references, "$("+name+")", value, "$"+name, value)
	}
	for _, arg := range append(container.Args, e.flags...) {
		p.Args = append(p.Args, strings.NewReplacer(references...).Replace(arg))
	}
	for _, port := range container.Ports {
		if flag, moved := e.portFlags[port.Name]; moved {
			k.lastPort++
			p.Args = append(p.Args, fmt.Sprintf(flag, k.lastPort))
			k.RelayAt(fmt.Sprintf("%s:%d", p.address, port.ContainerPort), fmt.Sprintf("127.0.0.1:%d", k.lastPort))
		}
	}
	log, err := os.Create(filepath.Join(p.dir, "log"))
	k.Must(err)
	defer log.Close()
	p.Stdout, p.Stderr = log, log
	k.Must(p.Start())
	k.T.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func (k *kubelet) mountSecret(ctx context.Context, e engine, p *process) {
	if secret, err := k.Admin.CoreV1().Secrets(e.namespace).Get(ctx, e.secret, metav1.GetOptions{}); err == nil {
		for name, content := range secret.Data {
			// Renamed into place, so that the engine never reads half a file.
			k.Must(os.Rename(k.File("secret-*", string(content)), filepath.Join(p.dir, name)))
		}
	}
}

// ready runs the readiness probe. Like a kubelet's, it verifies no certificate.
func (p *process) ready() bool {
	container := p.pod.Spec.Containers[0]
	get := container.ReadinessProbe.HTTPGet
	port := get.Port.IntValue()
	for _, named := range container.Ports {
		if named.Name == get.Port.StrVal {
			port = int(named.ContainerPort)
		}
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	client := http.Client{Transport: transport, Timeout: 5 * time.Second}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	response, err := client.Get(scheme + "://" + net.JoinHostPort(p.address, strconv.Itoa(port)) + get.Path)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (k *kubelet) report(p *process, ready corev1.ConditionStatus, container corev1.ContainerStatus) {
	container.Name = p.pod.Spec.Containers[0].Name
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: p.address, PodIPs: []corev1.PodIP{{IP: p.address}},
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}, ContainerStatuses: []corev1.ContainerStatus{container},
	}
	patch := apiclient.Encode(map[string]corev1.PodStatus{"status": status})
	_, err := k.Admin.CoreV1().Pods(p.pod.Namespace).Patch(context.Background(), p.pod.Name, types.MergePatchType, patch,
		metav1.PatchOptions{}, "status")
	k.Must(err)
}

// crash ends an engine's processes, and reports them as a kubelet does after repeated kills for want of memory.
func (k *kubelet) crash(e engine) {
	for _, p := range k.running[e.program] {
		p.kill()
		k.report(p, corev1.ConditionFalse, corev1.ContainerStatus{
			RestartCount:         7,
			State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137}},
		})
	}
	delete(k.running, e.program)
}
