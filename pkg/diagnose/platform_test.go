package diagnose

import (
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func etcdSized(s *sketch, gibibytes float64) {
	s.Metrics = &evidence.Metrics{SinceStart: []evidence.Series{{Labels: evidence.Labels{Family: evidence.EtcdSize}, Value: gibibytes * (1 << 30)}}}
}

func suggestions(report *Report) string {
	var lines []string
	for _, f := range report.Findings {
		lines = append(lines, f.Next...)
	}
	return strings.Join(lines, "\n")
}

func TestAPlatformHasItsOwnQuotaAndCommands(t *testing.T) {
	for platform, become := range map[string]func(*sketch){
		"EKS":       func(s *sketch) { s.Version = "v1.33.4-eks-e386d34" },
		"GKE":       func(s *sketch) { s.Version = "v1.33.4-gke.1245000" },
		"AKS":       func(s *sketch) { s.Target.Server = "https://shop-1a2b3c.hcp.westeurope.azmk8s.io:443" },
		"OpenShift": func(s *sketch) { s.APIServices = []evidence.APIService{{Name: "v1.route.openshift.io"}} },
		"k3s":       func(s *sketch) { s.Version = "v1.33.4+k3s1" },
		"":          func(*sketch) {},
	} {
		t.Run(platform, func(t *testing.T) {
			s := healthyRun()
			become(s)
			etcdSized(s, 1.9)
			report := Judge(&s.Run)
			largerQuota := slices.Contains([]string{"EKS", "GKE", "AKS", "OpenShift"}, platform)
			if report.Run.Platform != platform || (len(report.Findings) == 0) != largerQuota {
				t.Errorf("taken for %q, with 1.9 GiB: %s", report.Run.Platform, report.Summary)
			}
			s.Probes[2].Elapsed = 1500 * ms
			next := suggestions(Judge(&s.Run))
			if next == "" || text.ContainsAny(next, "etcdctl", "component=") != (platform == "") {
				t.Errorf("with a slow etcd, it suggests %q", next)
			}
		})
	}
}

func TestNothingIsSuggestedThatThisUserMayNotRun(t *testing.T) {
	s := healthyRun()
	s.Probes[2].Elapsed = 1500 * ms
	s.Permissions = []evidence.Permission{{Access: probeset.ControlPlaneLogs}}
	scrape := s.probe(evidence.ProbeScrape, "/metrics", 403, ms)
	scrape.Method, scrape.Access = "GET", evidence.Access{Verb: "get", URL: "/metrics"}
	scrape.Message = `forbidden: User "ana" cannot get path "/metrics"`
	if next := suggestions(Judge(&s.Run)); next == "" || text.ContainsAny(next, "etcdctl", "kube-system", "/metrics", "--window") {
		t.Errorf("it suggests %q", next)
	}
}

func TestTheOnlyListedWebhookMayNotBeTheOnlyOne(t *testing.T) {
	hook := evidence.WebhookRef{Phase: evidence.Validating, Configuration: "hook", Name: "hook.example.com"}
	for version, culprit := range map[string]string{"v1.36.1": hook.Name, "v1.37.0": ""} {
		s := healthyRun()
		s.Version, s.Webhooks = version, []evidence.Webhook{{WebhookRef: hook}}
		s.creates(1500*ms, 1500*ms)
		for i := range s.Probes[3:] {
			s.Probes[3+i].Matches = []evidence.WebhookRef{hook}
		}
		s.probe(evidence.ProbeInvalid, "pod create", 422, ms)
		cause := Judge(&s.Run).Cause
		if cause == nil || cause.Culprit != culprit || slices.Contains(cause.Candidates, hook.Name) != (culprit == "") {
			t.Errorf("on %s: %+v", version, cause)
		}
	}
}

func TestImpersonationForSomeVerbsOnlyIsNoFault(t *testing.T) {
	s := healthyRun()
	s.Version, s.Target.As = "v1.36.1", "bob"
	review := s.probe(evidence.ProbeWhoAmI, "identity review", 403, ms)
	review.Message = `users "bob" is forbidden: User "ana" cannot impersonate resource "users" in API group "" at the cluster scope`
	if report := Judge(&s.Run); report.Cause == nil || report.Cause.ID != "impersonation-denied" {
		t.Errorf("with every request refused: %s", report.Summary)
	}
	s.creates(5 * ms)
	if report := Judge(&s.Run); report.Status != OK {
		t.Errorf("with only reviews refused: %s", report.Summary)
	}
}
