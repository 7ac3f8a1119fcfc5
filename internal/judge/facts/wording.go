package facts

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// A message is cut to the first length in evidence, and to the second inside a sentence.
const (
	longMessage  = 400
	shortMessage = 160
)

// Quote and Excerpt cut foreign text for a line of evidence, and for a sentence.
func Quote(message string) string   { return text.Shorten(message, longMessage) }
func Excerpt(message string) string { return text.Shorten(text.Inert(message), shortMessage) }

const namesListed = 4

// Few lists the first few distinct names, and counts the rest.
func Few(names []string) string { return text.List(text.Distinct(names), namesListed) }

// Outcome words how a probe ended.
func Outcome(p evidence.Probe) string {
	name, message := probeset.Name(p), Quote(p.Message)
	switch {
	case p.Pending:
		return name + ": " + message
	case p.Code == 0:
		return name + " failed: " + message
	default:
		return strings.TrimSuffix(fmt.Sprintf("%s got %d after %s: %s", name, p.Code, text.Duration(p.Elapsed), message), ": ")
	}
}

// Name is what reports call the probe, and One is the same with its article.
func (a *Attempts) Name() string { return probeset.Name(a.Probe) }
func (a *Attempts) One() string  { return text.Article(a.Name()) }

// Timings words what the first few tries took.
func (a *Attempts) Timings() string {
	if a.Pending {
		return Outcome(a.Probe)
	}
	if a.Affected > 0 {
		return a.Name() + " took about " + text.Duration(a.Elapsed) + a.HowOften() + ", and the others were quicker"
	}
	var took []string
	for _, p := range a.Tries {
		if !p.Pending && len(took) < MinBad {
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

// NotReached is said of a stage that no request got to.
const NotReached = "not reached"

// Forbidden reports a request that this user may not make.
func Forbidden(p evidence.Probe) bool {
	if p.Code != http.StatusForbidden {
		return false
	}
	kind := probeset.FaultOf(p).Kind
	return kind == classify.Forbidden || kind == classify.Anonymous
}

// Obstacle says why a probe shows nothing of the stages after the one that stopped it.
func Obstacle(p *evidence.Probe) string {
	switch {
	case p == nil:
		return NotReached
	case p.Pending:
		return "no answer in time"
	case p.Withheld:
		return p.Message
	case p.Kind == evidence.ProbeScrape && (p.OK() || p.Code != 0 && !p.FromAPIServer):
		return "a gateway answers /metrics"
	case Forbidden(*p):
		return "needs " + Permission(p.Access)
	case probeset.FaultOf(*p).Refusal:
		return "a policy refused our sample"
	default:
		return NotReached
	}
}

// Permission words an access without its group, which adds length and no clarity.
func Permission(access evidence.Access) string {
	access.Group = ""
	return access.String()
}

// DescribeCertificate words a certificate's subject, issuer and dates.
func DescribeCertificate(c evidence.Certificate) string {
	return fmt.Sprintf("%s, issued by %s, valid %s to %s", c.Subject, c.Issuer, c.NotBefore.Format(time.RFC3339), c.NotAfter.Format(time.RFC3339))
}

// Noun is the kind of a sample, as in "pod".
func (a *Attempts) Noun() string { return strings.TrimSuffix(a.Access.Resource, "s") }

// StartedAt names an apiserver by its Interval.Instance. A scrape knows it only by its start time.
func StartedAt(instance string) string {
	if start, err := strconv.ParseFloat(instance, 64); err == nil {
		return "started at " + time.UnixMilli(int64(start*1000)).UTC().Format(time.RFC3339)
	}
	return "at " + instance
}
