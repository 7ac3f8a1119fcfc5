package command

import (
	"slices"
	"strings"
)

// Needs is what it takes to run a command, so that one which cannot work for this user is not suggested.
type Needs struct {
	// ControlPlane is true for etcdctl, and for a read of the control plane's own Pods.
	ControlPlane bool
	// Read is the resource, as it was written, or the URL that the command reads. It is empty for other commands.
	Read string
}

// needsOf takes a command's arguments before they are quoted.
func needsOf(args []string) (needs Needs) {
	selectsComponent := func(arg string) bool { return strings.HasPrefix(arg, "component=kube-") || arg == "component=etcd" }
	needs.ControlPlane = args[0] == "etcdctl" || slices.ContainsFunc(args, selectsComponent)
	if len(args) > 3 && args[1] == "-n" {
		args = args[2:]
	}
	switch {
	case len(args) < 3:
	case len(args) > 3 && args[2] == "diagnose" && strings.HasPrefix(args[3], "--window"):
		needs.Read = "/metrics"
	case len(args) > 3 && args[2] == "--raw":
		needs.Read, _, _ = strings.Cut(args[3], "?")
	case args[1] == "get" || args[1] == "describe":
		needs.Read, _, _ = strings.Cut(args[2], ".")
	}
	return needs
}
