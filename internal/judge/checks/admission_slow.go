package checks

import (
	"fmt"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func webhookSlowness(in Input, phase evidence.Phase, name string) slowness {
	others := othersSlowness(in, in.WebhookCalls(phase, name), "calls", mayMeet(in, phase, name))
	return ownSlowness(in, in.Shares.OfCall(phase, name)).or(others)
}

// timedWebhooks are the webhooks of a phase that were measured or are suspected.
func timedWebhooks(in Input, phase evidence.Phase) []string {
	names := in.During.Of(evidence.WebhookTime).In(phase).Names()
	for _, s := range in.Shares {
		for _, c := range s.Calls {
			if s.Stage == facts.StageOf(phase) && !c.Plugin {
				names = append(names, c.Name)
			}
		}
	}
	return text.Distinct(names)
}

func webhookSlow(in Input) (findings []Finding) {
	for _, phase := range facts.Phases {
		for _, name := range timedWebhooks(in, phase) {
			if s := webhookSlowness(in, phase, name); s.matters() {
				findings = append(findings, s.report(slowWebhook(in, s, phase, name))...)
			}
		}
	}
	return findings
}

func slowWebhook(in Input, s slowness, phase evidence.Phase, name string) Finding {
	f, names := Finding{Summary: "webhook " + name + " takes " + s.phrase(in), Basis: s.basis}, []string{name}
	note := func(line string) { f.Evidence = append(f.Evidence, line) }
	if s.probe != nil {
		timer := in.WebhookCalls(phase, name)
		if calls, slow := timer.Histogram(), in.SlowTail(timer); slow.Count < calls.Count {
			note(fmt.Sprintf("the apiserver measured %s among %.0f, counting other clients'", text.Count(slow.Count, "slow call"), calls.Count))
		} else if calls.Count > 0 {
			note("the apiserver measured " + text.Duration(calls.Mean()) + " a call over " + text.Count(calls.Count, "call"))
		}
		switch c := in.Shares.OfCall(phase, name).Calls[0]; {
		case c.Twice:
			note("each request calls it twice, because of reinvocationPolicy IfNeeded")
		case len(c.Suspects) == 1:
			note("of the listed webhooks that match, it is the only one that no quick probe met")
		case len(c.Suspects) > 1:
			f.Summary = "one or more of the webhooks " + wording.Few(c.Suspects) + " take " + s.phrase(in)
			names = c.Suspects
			note(whyNoCulprit(in))
		}
		if w := in.Webhook(phase, name); s.basis == finding.Inferred && attribution.TimedOut(w, s.took) && w.FailOpen {
			note("that is its timeout, so it probably fails open and checks nothing")
		}
	}
	note(handlerVerdict(in, phase, name, s.took))
	return aboutSuspects(in, f, phase, names)
}

func whyNoCulprit(in Input) string {
	if in.Measured {
		return "the metrics that we read do not account for the time; another apiserver may have served the request"
	}
	return "the apiserver's metrics would name the culprit, but were not read"
}

// A webhook with less than a twentieth of the time is not worth naming.
const negligibleDivisor = 20

func webhooksAddUp(in Input) []Finding {
	longest := in.Shares.Of(stage.Mutating)
	s := ownSlowness(in, longest)
	var parts []string
	for _, c := range longest.Calls {
		if c.Took >= longest.Took/negligibleDivisor {
			parts = append(parts, c.Name+" "+text.Duration(c.Took))
		}
	}
	if len(parts) < 2 || in.Grade(longest.Calls[0].Took) == s.status || longest.Calls[0].Plugin {
		return nil
	}
	return s.report(advice.AboutWebhook(in.Facts, Finding{
		Summary:  text.Count(len(parts), "mutating webhook") + " add up to " + s.phrase(in) + "; the slowest is " + longest.Culprit(),
		Evidence: []string{"they run one after another: " + strings.Join(parts, ", ")},
		Causes: func(part Finding) bool {
			return part.Stage == stage.Mutating && part.Status == finding.Warn && part.Took > 0
		},
	}, evidence.Mutating, longest.Culprit()))
}

// admissionSlow reports a built-in plugin, or a phase in which nothing could be named.
func admissionSlow(in Input) (findings []Finding) {
	for _, phase := range facts.Phases {
		id, plugins := facts.StageOf(phase), in.During.Of(evidence.PluginTime).In(phase)
		for _, name := range plugins.Names() {
			s := ownSlowness(in, in.Shares.OfCall(phase, name)).or(othersSlowness(in, plugins.Named(name), "runs", anyProbe))
			f := Finding{Stage: id, Culprit: name, Summary: "admission plugin " + name + " takes " + s.phrase(in), Next: next(WatchLonger)}
			// Built-in plugins wait for etcd.
			f.Follows = []stage.ID{stage.Etcd}
			if name == facts.PolicyPlugins[phase] {
				f.Next = next(command.New("kubectl get %sadmissionpolicies", string(phase)))
			}
			findings = append(findings, s.report(f)...)
		}
		s := ownSlowness(in, in.Shares.OfCall(phase, ""))
		findings = append(findings, s.report(Finding{
			Stage: id, Culprit: id.Name(), Summary: "a " + string(phase) + " webhook or plugin takes " + s.phrase(in),
			Evidence: []string{whyNoCulprit(in)}, Next: next(advice.ListWebhooks(phase)),
		})...)
	}
	return findings
}
