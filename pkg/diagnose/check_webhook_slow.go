package diagnose

import (
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// longestCall is the largest share of one webhook or plugin alone.
func (v *view) longestCall(phase evidence.Phase, name string) (share, call) {
	single := &view{}
	for _, s := range v.shares {
		for _, c := range s.calls {
			if s.stage == stageOf(phase) && c.name == name && !broke(s.probe.Probe) {
				single.add(share{stage: s.stage, took: c.took, basis: s.basis, probe: s.probe, reasoning: s.reasoning, calls: []call{c}})
			}
		}
	}
	if longest := single.longest(stageOf(phase)); longest.probe != nil {
		return longest, longest.calls[0]
	}
	return share{}, call{}
}

func (v *view) webhookSlowness(phase evidence.Phase, name string) slowness {
	own, _ := v.longestCall(phase, name)
	return worse(v.ownSlowness(own), v.othersSlowness(v.webhookCalls(phase, name).histogram(), "calls", func(p evidence.Probe) bool {
		return meets(p, phase, name) || !v.webhooksKnown(phase) && p.Method != "GET"
	}))
}

// timedWebhooks are the webhooks of a phase that were measured or are suspected.
func (v *view) timedWebhooks(phase evidence.Phase) []string {
	names := v.during.of(evidence.WebhookTime).in(phase).names()
	for _, s := range v.shares {
		for _, c := range s.calls {
			if s.stage == stageOf(phase) && !c.plugin {
				names = append(names, c.name)
			}
		}
	}
	return distinct(names)
}

func webhookSlow(v *view) (findings []Finding) {
	for _, phase := range phases {
		for _, name := range v.timedWebhooks(phase) {
			s := v.webhookSlowness(phase, name)
			if s.status == OK {
				continue
			}
			f := Finding{Summary: "webhook " + name + " takes " + s.phrase()}
			if calls := v.webhookCalls(phase, name).histogram(); calls.count > 0 && s.probe != nil {
				f.Evidence = []string{fmt.Sprintf("the apiserver measured %s a call over %s", text.Duration(calls.mean()), text.Count(int(calls.count), "call"))}
				if slow := v.slowTail(v.webhookCalls(phase, name)); slow.count < int(calls.count) {
					f.Evidence[0] = fmt.Sprintf("the apiserver measured %s among %d, counting other clients'", text.Count(slow.count, "slow call"), int(calls.count))
				}
			}
			if _, c := v.longestCall(phase, name); c.twice {
				f.Evidence = append(f.Evidence, "each request calls it twice, because of reinvocationPolicy IfNeeded")
			} else if s.basis == Inferred {
				f = v.withSuspects(f, c, s.phrase())
				if w := v.webhook(phase, name); timedOut(w, s.took) && w.FailOpen {
					f.Evidence = append(f.Evidence, "that is its timeout, so it probably fails open and checks nothing")
				}
			}
			f.Evidence = append(f.Evidence, v.handlerVerdict(name, s.took))
			findings = append(findings, s.finding(v.aboutWebhook(f, phase, name))...)
		}
	}
	return findings
}

func (v *view) withSuspects(f Finding, c call, phrase string) Finding {
	if len(c.suspects) == 1 {
		f.Evidence = append(f.Evidence, "it is the only matching webhook that no quick probe met")
		return f
	}
	f.Summary = fmt.Sprintf("one or more of the webhooks %s take %s", text.List(c.suspects, 4), phrase)
	f.Evidence = append(f.Evidence, v.whyUnnamed())
	return f
}

func (v *view) whyUnnamed() string {
	if v.measured {
		return "the metrics that we read do not account for the time; another apiserver may have served the request"
	}
	return "the apiserver's metrics would name the culprit, but were not read"
}

func webhooksAddUp(v *view) []Finding {
	longest := v.longest(stage.Mutating)
	s := v.ownSlowness(longest)
	if len(longest.calls) < 2 || v.grade(longest.calls[0].took) == s.status || longest.calls[0].plugin {
		return nil
	}
	var parts []string
	for _, c := range longest.calls {
		if c.took >= longest.took/20 {
			parts = append(parts, c.name+" "+text.Duration(c.took))
		}
	}
	slowest := longest.calls[0]
	return s.finding(v.aboutWebhook(Finding{
		Summary:  fmt.Sprintf("%s add up to %s; the slowest is %s", text.Count(len(parts), "mutating webhook"), s.phrase(), slowest.name),
		Evidence: []string{"they run one after another: " + text.List(parts, 8)},
	}, evidence.Mutating, slowest.name))
}

// admissionSlow reports a built-in plugin, or a phase in which nothing could be named.
func admissionSlow(v *view) (findings []Finding) {
	for _, phase := range phases {
		plugins := v.during.of(evidence.PluginTime).in(phase)
		for _, name := range plugins.names() {
			own, _ := v.longestCall(phase, name)
			s := worse(v.ownSlowness(own), v.othersSlowness(plugins.named(name).histogram(), "runs", anyProbe))
			f := Finding{Stage: stageOf(phase), Culprit: name, Summary: "admission plugin " + name + " takes " + s.phrase(), Next: []string{watchLonger}}
			if slices.Contains([]string{"ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"}, name) {
				f.Next = []string{text.Kubectl("get", string(phase)+"admissionpolicies")}
			}
			findings = append(findings, s.finding(f)...)
		}
		unnamed, _ := v.longestCall(phase, "")
		s := v.ownSlowness(unnamed)
		f := Finding{
			Stage: stageOf(phase), Culprit: string(phase) + " admission",
			Evidence: []string{v.whyUnnamed()},
			Next:     []string{"kubectl get " + string(phase) + "webhookconfigurations"},
		}
		if s.status != OK {
			f.Summary = fmt.Sprintf("a %s webhook or plugin takes %s", phase, s.phrase())
			findings = append(findings, s.finding(f)...)
		}
	}
	return findings
}
