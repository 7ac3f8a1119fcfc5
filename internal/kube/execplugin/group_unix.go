//go:build !windows

package execplugin

import (
	"os/exec"
	"syscall"
)

// setOwnGroup lets signal reach the plugin's children too: many plugins are scripts around a cloud CLI.
func setOwnGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func signal(cmd *exec.Cmd, sig syscall.Signal) {
	if cmd.SysProcAttr == nil {
		_ = cmd.Process.Signal(sig)
		return
	}
	_ = syscall.Kill(-cmd.Process.Pid, sig)
}
