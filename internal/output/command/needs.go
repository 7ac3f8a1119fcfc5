package command

import (
	"slices"
	"strings"
)

// Needs is what it takes to run a command, so that one which cannot work for this user is not suggested.
type Needs struct {
	// ControlPlane is true for etcdctl, and for a read of the control plane's own Pods.
	ControlPlane bool
	// ClusterAccess is true for what reads or changes more than an ordinary namespace.
	ClusterAccess bool
	// Read is the resource, as it was written, or the URL that the command reads. It is empty for other commands.
	Read string
}

// needsOf takes a command's arguments before they are quoted.
func needsOf(args []string) (needs Needs) {
	selectsComponent := func(arg string) bool { return strings.HasPrefix(arg, "component=kube-") || arg == "component=etcd" }
	needs.ControlPlane = args[0] == "etcdctl" || slices.ContainsFunc(args, selectsComponent)
	needs.ClusterAccess = needs.ControlPlane || args[0] == "kubectl" && len(args) > 2 && beyondNamespaces(args[1:])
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

// beyondNamespaces takes kubectl's arguments. We give -n wherever it applies, so a command without it is at cluster scope.
func beyondNamespaces(args []string) bool {
	if at := slices.Index(args, "-n"); at >= 0 && at+1 < len(args) && args[0] != "reqpath" {
		return strings.HasPrefix(args[at+1], "kube-")
	}
	switch args[0] {
	case "reqpath":
		return args[1] == "top" || args[1] == "who-can"
	case "config", "explain", "auth":
		return false
	default:
		// Everyone may read /readyz.
		return !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "/readyz") })
	}
}
