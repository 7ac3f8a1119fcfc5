package test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// client-go reads a fixed path, so the files are laid over /var/run in a mount namespace that only the plugin sees.
// Its home is read-only, as in the image.
const enterPod = `set -e
mount -t tmpfs tmpfs /var/run
mkdir -p /var/run/secrets/kubernetes.io
cp -r "$0" /var/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs -o ro tmpfs "$HOME"
exec "$@"`

func TestCronJob(t *testing.T) {
	t.Parallel()
	const name, user = "reqpath", "system:serviceaccount:reqpath:reqpath"
	l := planes.New(t).Start()
	// The namespace warns of a template that breaks PodSecurity's restricted level.
	if r := kubectl(t, l, l.Kubeconfig(l.Client), "apply", "--warnings-as-errors", "-f", "../deploy/rbac.yaml", "-f",
		"../deploy/cronjob.yaml"); r.code != 0 {
		t.Fatal(r)
	}
	job, err := l.Admin.BatchV1().CronJobs(name).Get(t.Context(), name, metav1.GetOptions{})
	l.Must(err)
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: job.Spec.JobTemplate.Spec.Template.Spec}
	_, err = l.Admin.CoreV1().Pods(name).Create(t.Context(), &pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	l.Must(err)
	l.Bind(user, "default", "reqpath-probe")
	asPod := podCommand(t, l, name, pod.Spec.ServiceAccountName)
	inPod := func(args ...string) result { return finish(t, asPod(args...)) }

	r := inPod(pod.Spec.Containers[0].Args...)
	if shown := strings.Join(strings.Fields(r.stdout), " "); r.code != 0 || r.stderr != "" ||
		!strings.Contains(shown, "as "+user+" in "+name) ||
		!strings.Contains(shown, "dry-run writes pass") || !strings.Contains(shown, "Other clients") || strings.Contains(shown, "needs ") {
		t.Errorf("the CronJob's arguments do not give the full view:\n%s", r)
	}

	const culprit = "check.policy.example.com"
	l.Validating(lab.Webhook{Name: culprit, URL: "https://" + lab.ClosedPort})
	r = inPod(append(pod.Spec.Containers[0].Args, "-n", "default", "--timeout=20s", "--window=0", "-o", "json")...)
	if report := decode[diagnose.Report](t, r); r.code != 1 || report.Run.Namespace != "default" || report.Run.User != user ||
		report.Cause.Culprit != culprit {
		t.Errorf("with -n and --timeout:\n%s", r)
	}
}

// podCommand prepares the plugin with what a kubelet gives a container, and no kubeconfig.
func podCommand(t *testing.T, l *lab.Lab, namespace, serviceAccount string) func(args ...string) *exec.Cmd {
	token, err := l.Admin.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), serviceAccount, &authenticationv1.TokenRequest{},
		metav1.CreateOptions{})
	l.Must(err)
	volume := t.TempDir()
	for file, content := range map[string]string{"token": token.Status.Token, "ca.crt": string(l.CA.PEM), "namespace": namespace} {
		l.Must(os.WriteFile(filepath.Join(volume, file), []byte(content), 0o600))
	}
	host, port, err := net.SplitHostPort(l.Address())
	l.Must(err)
	return func(args ...string) *exec.Cmd {
		cmd := command(t, "", "unshare", append([]string{"--user", "--map-root-user", "--mount", "sh", "-c", enterPod, volume, plugin},
			args...)...)
		cmd.Env = append(cmd.Env, "KUBERNETES_SERVICE_HOST="+host, "KUBERNETES_SERVICE_PORT="+port)
		return cmd
	}
}
