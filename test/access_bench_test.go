package test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/lab"
)

const (
	crowdCRDs       = 200
	crowdNamespaces = 50
	crowdBindings   = 10_000
)

// crowdedLab has 200 CRDs, and 10,000 RoleBindings for as many users in 50 namespaces. Ana is an editor in team-0.
func crowdedLab(b *testing.B) *lab.Lab {
	l := lab.New(b)
	l.Flag("enable-priority-and-fairness", "false")
	l.Start().StartControllers("clusterrole-aggregation")
	ctx, create := b.Context(), metav1.CreateOptions{}
	l.Must(inParallel(crowdNamespaces, func(i int) error {
		_, err := l.Admin.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i)}}, create)
		return err
	}))
	l.Must(inParallel(crowdBindings, func(i int) error {
		return bindMember(l, fmt.Sprint("team-", i%crowdNamespaces), []string{"view", "edit", "admin"}[i%3], i)
	}))
	l.Must(inParallel(crowdCRDs, func(i int) error {
		return l.Admin.RESTClient().Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").SetHeader("Content-Type", "application/yaml").
			Body(fmt.Appendf(nil, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: thing%[1]ds.g%[2]d.example.com},
spec: {group: g%[2]d.example.com, scope: Namespaced, names: {plural: thing%[1]ds, kind: Thing%[1]d},
versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object}}}]}}`, i, i%20)).Do(ctx).Error()
	}))
	l.Grant("ana", "team-0", lab.Rule("get,list,watch", "*", "*"))
	l.Bind("ana", "team-0", "edit")
	l.Eventually("every CRD is served", func(context.Context) bool {
		return strings.Count(reqpath(b, l.Kubeconfig(l.Client), "__complete", "who-can", "get", "thing").stdout, "example.com") == crowdCRDs
	})
	return l
}

func BenchmarkAccessMatrix(b *testing.B) {
	l := crowdedLab(b)
	besideKubectl(b, l, l.Kubeconfig(l.User("ana")), "whoami-can -n team-0", "auth whoami", "auth can-i --list -n team-0")
}

func BenchmarkWhoCan(b *testing.B) {
	l := crowdedLab(b)
	besideKubectl(b, l, l.Kubeconfig(l.Client), "who-can get secrets -A", "get roles,rolebindings,clusterroles,clusterrolebindings -A -o name")
}

// besideKubectl times the plugin and the kubectl commands in turn, with kubectl's discovery cache warm.
func besideKubectl(b *testing.B, l *lab.Lab, kubeconfig, ours string, theirs ...string) {
	cache := " --cache-dir=" + b.TempDir()
	timed := func(program string, lines ...string) (took time.Duration) {
		for _, line := range lines {
			cmd := command(b, kubeconfig, program, strings.Fields(line+cache)...)
			cmd.Stdout = io.Discard
			began := time.Now()
			l.Must(cmd.Run())
			took += time.Since(began)
		}
		return took
	}
	timed(l.Binary("kubectl"), theirs...)
	var reqpathTook, kubectlTook time.Duration
	for b.Loop() {
		reqpathTook += timed(plugin, ours)
		kubectlTook += timed(l.Binary("kubectl"), theirs...)
	}
	b.ReportMetric(float64(reqpathTook.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(kubectlTook.Seconds()/float64(b.N), "kubectl-s")
	b.ReportMetric(reqpathTook.Seconds()/kubectlTook.Seconds(), "ratio")
	b.ReportMetric(residentPeak(b, l, kubeconfig, ours), "peak-MB")
}

// residentPeak watches /proc, because a child's rusage starts from the peak of the process that forked it.
func residentPeak(b *testing.B, l *lab.Lab, kubeconfig, line string) float64 {
	cmd := command(b, kubeconfig, plugin, strings.Fields(line)...)
	l.Must(cmd.Start())
	var kilobytes float64
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		_, peak, running := strings.Cut(string(status), "VmHWM:")
		if !running {
			break
		}
		_, err := fmt.Sscan(peak, &kilobytes)
		l.Must(err)
		time.Sleep(time.Millisecond)
	}
	l.Must(cmd.Wait())
	if kilobytes == 0 {
		b.Fatal("peak memory is read from /proc, which needs Linux")
	}
	return kilobytes * 1024 / 1e6
}
