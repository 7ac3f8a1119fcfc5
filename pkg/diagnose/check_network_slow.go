package diagnose

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// networkTime is the slowest of the round trip and the steps before it, with its name.
func (v *view) networkTime() (took time.Duration, what string) {
	took, what = v.roundTrip, "a round trip to "+v.server().Host
	steps := v.quickestSteps()
	for _, step := range []struct {
		name string
		took time.Duration
	}{
		{"resolving its name", steps.dns},
		{"a TCP connect", steps.tcp},
		{"opening a tunnel through proxy " + v.Target.Proxy, steps.proxy},
	} {
		// Each of these may take a round trip or two with nothing wrong.
		if step.took-2*v.roundTrip > max(took, v.warnAfter) {
			took, what = step.took, step.name
		}
	}
	return took, what
}

func networkSlow(v *view) []Finding {
	if len(v.dials()) == 0 {
		return nil
	}
	f := Finding{Stage: stage.Network, Culprit: v.server().Host, Evidence: []string{v.dialTimes()}, Next: []string{v.curlServer()}}
	took, what := v.networkTime()
	if behind := v.longest(stage.Network); behind.took > took {
		f.Summary = "probably a proxy in front of the apiserver adds " + text.Duration(behind.took) + " to requests"
		f.Evidence = append(f.Evidence, "the apiserver's own metrics would decide; they need get /metrics")
		if v.measured {
			f.Evidence[1] = "the apiserver's own metrics do not account for the time"
		}
		return v.ownSlowness(behind).finding(f)
	}
	f.Summary = what + " takes " + text.Duration(took)
	return slowness{status: v.grade(took), took: took, basis: FromProbe, impact: slows}.finding(f)
}
