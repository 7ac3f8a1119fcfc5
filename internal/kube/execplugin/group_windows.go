package execplugin

import (
	"os/exec"
	"syscall"
)

func setOwnGroup(*exec.Cmd) {}

func signal(cmd *exec.Cmd, _ syscall.Signal) { _ = cmd.Process.Kill() }
