package checks

import (
	"net/http"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func concurrencyRow(in Input) Row {
	conflicted := func(kind evidence.ProbeKind) bool {
		a := in.Find(kind)
		return a != nil && a.Code == http.StatusConflict
	}
	stale, contested := conflicted(evidence.ProbeStale), conflicted(evidence.ProbeConflict)
	switch list := in.Find(evidence.ProbeList); {
	case stale && contested:
		return works("detects conflicts")
	case stale:
		return works("refuses a stale update")
	case contested:
		return works("refuses a contested field")
	case in.Find(evidence.ProbeStale) != nil || in.Denied(evidence.Access{Verb: "patch", Resource: "configmaps"}):
		return missing(in, evidence.ProbeStale, "patch", "configmaps")
	case list != nil && list.OK():
		return unseen("no ConfigMap here to try it on")
	default:
		return missing(in, evidence.ProbeList, "list")
	}
}
