package diagnose

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/identity"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func (v *view) sightClient() sighting {
	if plugin := v.Credential.Plugin; plugin != nil && plugin.Pending {
		return unseen("the plugin had not finished")
	}
	method := identity.Method(v.Credential)
	if left := identity.Expiry(v.Credential).Sub(v.now); left > 0 {
		return works("%s, %s left", strings.TrimPrefix(method, "client "), text.Span(left))
	}
	return works("%s", method)
}

func (v *view) sightNetwork() sighting {
	switch dial := v.first.Dial; {
	case v.roundTrip > 0 && v.Target.Proxy != "":
		return works("round trip, through a proxy")
	case v.roundTrip > 0:
		return works("one round trip")
	case dial != nil && dial.TLSProblem != "":
		return works("connected in %s", text.Duration(dial.DNS+dial.TCP+dial.Proxy))
	default:
		return unseen(notReached)
	}
}

func (v *view) sightTLS() sighting {
	switch dials := v.dials(); {
	case len(dials) == 0:
		return unseen(notReached)
	case len(dials[0].Chain) == 0:
		return unseen("not used: plain http")
	case v.Target.Insecure:
		return unseen("certificate not verified")
	default:
		return works("%s, %s left", dials[0].TLSVersion, text.Span(dials[0].Chain[0].NotAfter.Sub(v.now)))
	}
}

func (v *view) sightAuthn() sighting {
	if len(v.Credential.Certificates) == 0 && v.Credential.Token == nil && v.User != nil {
		return works("by a proxy's credentials")
	}
	return works("by %s", identity.Method(v.Credential))
}

func (v *view) sightFlowControl() sighting {
	a := cmp.Or(v.find(evidence.ProbeCachedRead, ""), v.find(evidence.ProbeVersion, ""))
	if a == nil || a.FlowSchemaUID == "" {
		return unseen("no sign of it in the answers")
	}
	switch level := v.flowSchema(a.Probe).PriorityLevel; {
	case level == "exempt" && !v.measured:
		return unseen("you are exempt from it")
	case level == "exempt":
		return works("no 429s seen; you are exempt")
	case level == "":
		return works("no waiting")
	default:
		return works("level %s", level)
	}
}

func (v *view) sightAuthz() sighting {
	asked := slices.DeleteFunc(slices.Clone(v.Permissions), func(p evidence.Permission) bool { return p.Optional })
	allowed := len(slices.DeleteFunc(slices.Clone(asked), func(p evidence.Permission) bool { return !p.Allowed }))
	switch version := v.find(evidence.ProbeVersion, ""); {
	case len(asked) > 0:
		return works("%d of %d reviews say yes", allowed, len(asked))
	case version != nil && version.OK():
		return works("reads are allowed")
	default:
		return unseen(notReached)
	}
}

// obstacle says why a probe shows nothing of the stages after the one that stopped it.
func obstacle(p *evidence.Probe) string {
	switch {
	case p == nil:
		return notReached
	case p.Pending:
		return "no answer in time"
	case p.Withheld:
		return p.Message
	case p.Code == http.StatusForbidden && (faultOf(*p).Kind == classify.Forbidden || faultOf(*p).Kind == classify.Anonymous):
		return "needs " + p.Needs
	case faultOf(*p).Refusal:
		return "a policy refused our sample"
	default:
		return notReached
	}
}

// missing says why there is no usable probe of a kind.
func (v *view) missing(kind evidence.ProbeKind, permissions ...string) sighting {
	if a := v.find(kind, ""); a != nil {
		return unseen(obstacle(&a.Probe))
	}
	for _, needed := range permissions {
		if v.denied(needed) {
			return unseen("needs " + needed)
		}
	}
	return unseen(notReached)
}

func (v *view) sightAggregation() sighting {
	switch {
	case v.read("apiservices") && len(v.APIServices) == 0:
		return works("no aggregated APIs")
	case v.read("apiservices"):
		return works("%s available", text.Count(len(v.APIServices), "APIService"))
	case len(v.history.of(evidence.APIServiceDown)) > 0:
		return works("no APIService is down")
	default:
		return unseen(strings.TrimSuffix(obstacle(v.lookup("apiservices")), ".apiregistration.k8s.io"))
	}
}
