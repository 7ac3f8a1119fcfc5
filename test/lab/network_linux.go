package lab

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// InOwnNetwork makes a command start in a new network namespace, which has no way out. It needs unprivileged user namespaces.
func InOwnNetwork(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
}

// BringUpLoopback prepares such a namespace from inside. All of 192.0.2.0/24 is then local, for Pods: endpoints may not be in 127.0.0.0/8.
func BringUpLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	// These fail only for a name that is too long.
	device, _ := unix.NewIfreq("lo")
	alias, _ := unix.NewIfreq("lo:1")
	if err := unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, device); err != nil || device.Uint16()&unix.IFF_UP != 0 {
		return errors.Join(err, errors.New("this is not a new network namespace"))
	}
	device.SetUint16(unix.IFF_UP)
	return errors.Join(
		unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, device),
		alias.SetInet4Addr([]byte{192, 0, 2, 10}),
		unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias),
	)
}
