package command

import (
	"regexp"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// ReadsControlPlane reports a command that needs etcdctl, or the control plane's own Pods.
func (c Command) ReadsControlPlane() bool {
	return strings.HasPrefix(c.line, "etcdctl ") || text.ContainsAny(c.line, "-l component=kube-apiserver", "-l component=etcd")
}

var reading = regexp.MustCompile(`^kubectl (?:-n \S+ )?(?:get|describe) (?:--raw )?'?(/[^\s?']*|[a-z]+)`)

// Reads is the resource, as it was written, or the URL that a command reads. It is empty if that cannot be told.
func (c Command) Reads() string {
	if strings.HasPrefix(c.line, "kubectl reqpath diagnose --window") {
		return "/metrics"
	}
	if found := reading.FindStringSubmatch(c.line); found != nil {
		return found[1]
	}
	return ""
}
