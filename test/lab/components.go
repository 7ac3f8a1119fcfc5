package lab

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// WorkloadControllers turn workloads into Pods and claims. None of them acts on a Node that sends no heartbeat.
var WorkloadControllers = []string{
	"deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset", "job", "cronjob", "horizontalpodautoscaling",
	"persistentvolume-binder", "pvc-protection", "resourcequota", "serviceaccount", "garbagecollector", "namespace",
}

// Component is a running kube-controller-manager or kube-scheduler.
type Component struct {
	// Name is also that of its Lease in kube-system.
	Name string
	// Kill ends it at once, so it does not release its Lease.
	Kill func()

	lab *Lab
}

// StartControllers runs a real kube-controller-manager with the named controllers, and with no Lease.
func (l *Lab) StartControllers(controllers ...string) {
	l.T.Helper()
	l.startControllerManager(controllers, "--leader-elect=false")
}

// ControllerManager runs a real kube-controller-manager as a cluster does, and waits until it holds its Lease.
// Flags override the lab's own.
func (l *Lab) ControllerManager(controllers []string, flags ...string) *Component {
	l.T.Helper()
	return l.startControllerManager(controllers, flags...).awaitLease()
}

// Scheduler runs a real kube-scheduler, and waits until it holds its Lease. AddWorker gives it a Node.
func (l *Lab) Scheduler(flags ...string) *Component {
	l.T.Helper()
	return l.startComponent("kube-scheduler", flags).awaitLease()
}

func (l *Lab) startControllerManager(controllers []string, flags ...string) *Component {
	l.T.Helper()
	return l.startComponent("kube-controller-manager", append([]string{"--controllers=" + strings.Join(controllers, ",")}, flags...))
}

func (l *Lab) startComponent(name string, flags []string) *Component {
	l.T.Helper()
	binary, err := componentBinary(l.binaries, name)
	l.Must(err)
	common := []string{"--kubeconfig=" + l.Kubeconfig(l.Client), "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"}
	cmd := exec.Command(binary, slices.Concat(common, flags)...)
	cmd.Stderr = l.logFile(name)
	l.Must(cmd.Start())
	kill := sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	l.T.Cleanup(kill)
	return &Component{Name: name, Kill: kill, lab: l}
}

func (c *Component) awaitLease() *Component {
	c.lab.T.Helper()
	started := time.Now()
	c.lab.Eventually(c.Name+" holds its Lease", func(ctx context.Context) bool {
		lease, err := c.lab.Admin.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, c.Name, metav1.GetOptions{})
		return err == nil && lease.Spec.RenewTime != nil && lease.Spec.RenewTime.After(started.Add(-time.Second))
	})
	return c
}

// DiedAgo kills the component and backdates its Lease, which spares a test the wait for that to lapse.
func (c *Component) DiedAgo(ago time.Duration) {
	c.lab.T.Helper()
	c.Kill()
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().Add(-ago).UTC().Format(metav1.RFC3339Micro))
	leases := c.lab.Admin.CoordinationV1().Leases(metav1.NamespaceSystem)
	_, err := leases.Patch(context.Background(), c.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	c.lab.Must(err)
}
