package explain

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// requestCode is where the Kubernetes clients send requests. Their frameworks are left out: those call the user's code too.
var requestCode = []string{
	"/kubernetes/client/", "/kubernetes/watch/", "/kubernetes/stream/", "/kubernetes/dynamic/", "/kubernetes_asyncio/",
	"/kopf/_cogs/clients/", "/pykube/", "/kr8s/", "/lightkube/",
	"io.fabric8.kubernetes.client.dsl.base.", "io.fabric8.kubernetes.client.dsl.internal.OperationSupport", "io.kubernetes.client.openapi.",
	"at k8s.", "/@kubernetes/client-node/", "/lib/kubeclient",
}

var exceptionLine = text.Lazy(`^(?:Caused by: |Unhandled [Ee]xception[.:] |Exception in thread "[^"]*" |---> )?` +
	`[\w.:]*(?:Error|Exception|IncompleteRead|RemoteDisconnected|\.timeout|\.gaierror)\b`)

// stackTraces tells which exceptions came out of a Kubernetes client. Their words alone may be any program's.
type stackTraces struct {
	// awaitsException is set within a Python traceback, where the exception follows the frames.
	awaitsException bool
}

// concernsClient reports whether a line shows that its entry is a Kubernetes client's exception.
func (s *stackTraces) concernsClient(l line) bool {
	python := strings.HasPrefix(l.text, `File "`)
	switch {
	case python || strings.HasPrefix(l.text, "at ") || strings.HasPrefix(l.text, "from /"):
		inClient := text.ContainsAny(l.lead(), requestCode...)
		s.awaitsException = s.awaitsException || python && inClient
		return inClient
	case s.awaitsException && l.indent == 0:
		s.awaitsException = false
		return true
	}
	return false
}

// clientException classifies the exceptions of such an entry, the innermost cause first.
func clientException(lines []line) []classify.Fault {
	for _, l := range slices.Backward(lines) {
		if !exceptionLine().MatchString(l.lead()) {
			continue
		}
		if fault, ok := classify.Message(l.text); ok {
			return []classify.Fault{fault}
		}
	}
	return nil
}
