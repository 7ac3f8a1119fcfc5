package facts

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// route is what two writes must share to count as tries of one probe: the same request and webhooks, with the same outcome.
type route struct {
	access            evidence.Access
	webhooks          string
	fault             classify.Kind
	culprit           string
	ok, pending, slow bool
}

// addObjectWrites adds the dry runs of the user's objects to Sent, so that every check of time or failure covers them.
func (f *Facts) addObjectWrites() {
	if f.Manifest == nil {
		return
	}
	f.writes = map[*evidence.Write]probeset.Purpose{}
	subjects, titles := map[route]string{}, map[string]int{}
	for _, o := range f.Manifest.Objects {
		title := o.Kind + "/" + o.Name
		titles[title]++
		if titles[title] > 1 {
			title += " (" + o.Source + ")"
		}
		switch {
		case o.Write == nil || f.HelmSkips(&o):
		case o.Action == evidence.ActionDelete:
			f.addWrite(o.Write, subjects, "delete of "+title, o.Resource)
		default:
			f.addWrite(o.Write, subjects, "apply of "+title, o.Resource)
		}
		if o.Pods != nil {
			f.addWrite(&o.Pods.Write, subjects, "Pod of "+title, "pods")
		}
	}
}

// HelmSkips reports a failed delete of an object that the chart drops, which Helm 3 only logs.
func (f *Facts) HelmSkips(o *evidence.Object) bool {
	release := f.Manifest.Release
	return release != nil && release.Major == 3 && o.Part == evidence.PartRemoval && o.Write != nil && o.Write.Answered() && !o.Write.OK()
}

var writeVerbs = map[string]string{http.MethodPatch: "patch", http.MethodPut: "update", http.MethodDelete: "delete"}

func (f *Facts) addWrite(w *evidence.Write, subjects map[route]string, subject, resource string) {
	if w.StandIn != nil && w.StandIn.Foreign {
		return
	}
	p := evidence.Probe{Kind: evidence.ProbeObjectWrite, Access: evidence.Access{Verb: cmp.Or(writeVerbs[w.Method], "create")}, Exchange: w.Exchange}
	p.Access.Resource, p.Access.Group, _ = strings.Cut(resource, ".")
	for _, link := range w.Chain {
		if !link.Policy && link.Match != string(match.No) {
			p.Matches = append(p.Matches, link.WebhookRef)
		}
	}
	tries, quickest := []evidence.Exchange{w.Exchange}, w.Elapsed
	if w.Earlier != nil {
		tries = []evidence.Exchange{*w.Earlier, w.Exchange}
		if w.Earlier.OK() {
			quickest = min(quickest, w.Earlier.Elapsed)
		}
	}
	fault := probeset.FaultOf(p)
	way := route{p.Access, fmt.Sprint(p.Matches), fault.Kind, fault.Culprit, w.OK(), w.Pending, quickest >= f.SlowAfter}
	subjects[way] = cmp.Or(subjects[way], subject)
	p.Subject = subjects[way]
	f.writes[w] = probeset.PurposeOf(p)
	for i, try := range tries {
		p.Exchange, p.Alone = try, i > 0
		f.Sent = append(f.Sent, p)
	}
	if w.Twin != nil {
		p.Kind, p.Exchange = evidence.ProbeObjectInvalid, *w.Twin
		f.Sent = append(f.Sent, p)
	}
}

// AttemptsOf is the probe that an object's write counts toward, or nil.
func (f *Facts) AttemptsOf(w *evidence.Write) *Attempts {
	purpose := f.writes[w]
	return f.first(func(a *Attempts) bool { return probeset.PurposeOf(a.Probe) == purpose })
}
