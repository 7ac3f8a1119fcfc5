package test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// healthyRun sends what a default run sends to a healthy cluster, also where a busy machine would pass for a fault.
const healthyRun = "diagnose --warn-after=1m --slow-after=2m --timeout=5m"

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

func residentPeak(b *testing.B, l *lab.Lab, kubeconfig, line string) float64 {
	return runForPeak(b, l, command(b, kubeconfig, plugin, strings.Fields(line)...))
}

// runForPeak returns megabytes. It watches /proc, because a child's rusage starts from the peak of the process that forked it.
func runForPeak(b *testing.B, l *lab.Lab, cmd *exec.Cmd) float64 {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	began := time.Now()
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
		// Less often as it goes on, so that watching does not slow a long run.
		time.Sleep(max(time.Millisecond, time.Since(began)/1000))
	}
	if err := cmd.Wait(); err != nil {
		b.Fatalf("%s: %v\n%.3000s", cmd, err, output.String())
	}
	if kilobytes == 0 {
		b.Fatal("peak memory is read from /proc, which needs Linux")
	}
	return kilobytes * 1024 / 1e6
}
