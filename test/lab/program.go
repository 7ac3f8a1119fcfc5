package lab

import (
	"context"
	"net"
	"os/exec"
	"path/filepath"
)

// startProgram runs a server until the test ends, and waits for it to be ready.
// Such programs take a port, not a listener, so the port stays reserved until the last moment.
func (l *Lab) startProgram(cmd *exec.Cmd, reserved net.Listener, ready func() bool) {
	l.T.Helper()
	name := filepath.Base(cmd.Path)
	log := l.logFile(name)
	cmd.Stderr = log
	l.Must(reserved.Close())
	l.Must(cmd.Start())
	running, exited := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait()
		exited()
	}()
	l.T.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-running.Done()
	})
	l.Eventually(name+" is ready", func(context.Context) bool { return running.Err() != nil || ready() })
	if running.Err() != nil {
		l.T.Fatalf("lab: %s ended:\n%s", name, tail(log.Name()))
	}
}
