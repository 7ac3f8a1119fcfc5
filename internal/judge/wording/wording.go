// Package wording has the phrases that several checks share. It knows the evidence, and nothing of what is concluded from it.
package wording

import (
	"fmt"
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

// NotReached is said of a stage that no request got to.
const NotReached = "not reached"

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
	case probeset.Forbidden(*p):
		return "needs " + Permission(p.Access)
	case probeset.FaultOf(*p).Refusal:
		return "our test object was refused"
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

// StartedAt names an apiserver by its Interval.Instance. A scrape knows it only by its start time.
func StartedAt(instance string) string {
	if start, err := strconv.ParseFloat(instance, 64); err == nil {
		return "started at " + time.UnixMilli(int64(start*1000)).UTC().Format(time.RFC3339)
	}
	return "at " + instance
}

// FailurePolicy is the value of a webhook's failurePolicy field.
func FailurePolicy(failOpen bool) string {
	if failOpen {
		return "Ignore"
	}
	return "Fail"
}

// ReasonOfDenial continues a fault's summary with the denier's own words. Several policies have too many for a sentence.
func ReasonOfDenial(denial classify.Fault, message string) string {
	_, reason, _ := strings.Cut(message, "request: ")
	if len(denial.Policies) > 0 {
		reason = denial.Policies[0].Message
	}
	if reason == "" || len(denial.Policies) > 1 {
		return ""
	}
	return ": " + Excerpt(reason)
}

// DialTimes words the quickest of some connections, step by step.
func DialTimes(quickest evidence.Dial, connections int) string {
	var taken []string
	for i, took := range []time.Duration{quickest.DNS, quickest.TCP, quickest.Proxy, quickest.TLS} {
		if took > 0 {
			taken = append(taken, []string{"DNS", "TCP", "proxy", "TLS"}[i]+" "+text.Duration(took))
		}
	}
	return fmt.Sprintf("quickest of %s: %s", text.Count(connections, "connection"), strings.Join(taken, ", "))
}

// Service names a webhook's Service, and its state if backend was read.
func Service(service evidence.ServicePort, backend *evidence.Backend) string {
	name := "Service " + service.Namespace + "/" + service.Name
	switch {
	case backend == nil:
		return name
	case backend.Missing:
		return name + " does not exist"
	case backend.Endpoints == 0:
		return name + " has no endpoints"
	default:
		return fmt.Sprintf("%s has %d of %s ready", name, backend.Ready, text.Count(backend.Endpoints, "endpoint"))
	}
}
