package facts

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Attempts is every try at one probe, and the error of the one that stands for them.
type Attempts struct {
	tries.Summary
	Fault classify.Fault
}

func newAttempts(s tries.Summary) *Attempts { return &Attempts{s, probeset.FaultOf(s.Probe)} }

// Has reports whether the probe has any of the traits.
func (a *Attempts) Has(traits probeset.Trait) bool { return probeset.Has(a.Kind, traits) }

// Failed reports a malfunction.
func (a *Attempts) Failed() bool { return probeset.Failed(a.Probe) }

// OnPath tells the usual requests from those that go looking for trouble elsewhere, such as a review of another user.
func (a *Attempts) OnPath() bool {
	return a.Has(probeset.TestsPath) && !a.Has(probeset.OffPath) && a.Access.Resource != "subjectaccessreviews"
}

// ReadEtcd reports whether a read got as far as etcd. It takes nil for none.
func (a *Attempts) ReadEtcd() bool {
	return a != nil && a.Answered() && (a.OK() || a.Code == http.StatusNotFound)
}

// Resource is what a probe is about as kubectl takes it, which is also the name of its CRD.
func (a *Attempts) Resource() string {
	return strings.TrimSuffix(a.Access.Resource+"."+a.Access.Group, ".")
}

// Name is what reports call the probe, and One is the same with its article.
func (a *Attempts) Name() string { return probeset.Name(a.Probe) }
func (a *Attempts) One() string  { return text.Article(a.Name()) }

// Timings words what the first few tries took.
func (a *Attempts) Timings() string {
	if a.Pending {
		return wording.Outcome(a.Probe)
	}
	if a.Affected > 0 {
		return a.Name() + " took about " + text.Duration(a.Elapsed) + a.HowOften() + ", and the others were quicker"
	}
	var took []string
	for _, p := range a.Tries {
		if !p.Pending && len(took) < tries.MinBad {
			took = append(took, text.Duration(p.Elapsed))
		}
	}
	return a.Name() + " took " + strings.Join(took, ", then ")
}

// HowOften ends a sentence about a probe that was bad only at times, and is empty for any other.
func (a *Attempts) HowOften() string {
	if a.Affected == 0 {
		return ""
	}
	return fmt.Sprintf(" in %d of %d attempts", a.Affected, len(a.Tries))
}

// Noun is the kind of a sample, as in "pod".
func (a *Attempts) Noun() string { return strings.TrimSuffix(a.Access.Resource, "s") }

// Purposes lists what some probes were sent for.
func Purposes(probes ...*Attempts) (purposes []probeset.Purpose) {
	for _, a := range probes {
		purposes = append(purposes, probeset.PurposeOf(a.Probe))
	}
	return purposes
}
