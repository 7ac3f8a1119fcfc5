package repeats

import (
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const ms = time.Millisecond

var settings = evidence.Settings{WarnAfter: 200 * ms, SlowAfter: time.Second}

func try(kind evidence.ProbeKind, code int, took time.Duration) sender.Probe {
	record := evidence.Probe{Kind: kind, Exchange: evidence.Exchange{Code: code, Elapsed: took, FirstByte: took, FromAPIServer: true}}
	return sender.Probe{Probe: record}
}

func TestDue(t *testing.T) {
	create := func(code int, took time.Duration) sender.Probe { return try(evidence.ProbeCreate, code, took) }
	later := func(p sender.Probe) sender.Probe {
		p.Start = p.Start.Add(time.Second)
		return p
	}
	atTimeout := func(p sender.Probe) bool { return p.Elapsed == 7*time.Second }
	for _, c := range []struct {
		name   string
		tries  []sender.Probe
		repeat bool
	}{
		{"as quick as a distant server allows", []sender.Probe{create(201, 300*ms)}, false},
		{"slow once", []sender.Probe{create(201, 600*ms)}, true},
		{"failed once", []sender.Probe{create(500, 260*ms)}, true},
		{"refused by a rule", []sender.Probe{create(403, 260*ms)}, false},
		{"slow twice at once", []sender.Probe{create(201, 600*ms), create(201, 600*ms)}, true},
		{"slow on two occasions", []sender.Probe{create(201, 600*ms), later(create(201, 600*ms))}, false},
		{"two that disagree", []sender.Probe{create(201, 600*ms), create(201, 260*ms)}, true},
		{"one failed and one was slow", []sender.Probe{create(500, 1500*ms), later(create(201, 1500*ms))}, true},
		{"two against one", []sender.Probe{create(201, 600*ms), create(201, 260*ms), create(201, 260*ms)}, false},
		{"a timeout with its error", []sender.Probe{create(500, 10*time.Second)}, false},
		{"a long wait", []sender.Probe{create(201, 6*time.Second)}, true},
		{"a long wait for a webhook that fails open", []sender.Probe{create(201, 7*time.Second)}, false},
		{"no time for another", []sender.Probe{create(201, 18*time.Second)}, false},
		{"a real write", []sender.Probe{try(evidence.ProbeWrite, 201, 600*ms)}, false},
	} {
		sent := append([]sender.Probe{try(evidence.ProbeVersion, 200, 250*ms)}, c.tries...)
		if got := Due(sent, settings, 20*time.Second, atTimeout); (len(got) == 1) != c.repeat {
			t.Errorf("%s: %d repeats", c.name, len(got))
		}
	}
}

func anyHooked(sender.Probe) bool { return true }

func TestResampling(t *testing.T) {
	good, failing, slow := try(evidence.ProbeCreate, 201, 5*ms), try(evidence.ProbeCreate, 500, 5*ms), try(evidence.ProbeCreate, 201, 1500*ms)
	for _, c := range []struct {
		name                 string
		tries                []sender.Probe
		budget               int
		spotChecks, followUp int
	}{
		{"passed once", []sender.Probe{good}, 50, 3, 0},
		{"no room in the budget", []sender.Probe{good}, 2, 0, 0},
		{"passed a whole burst", []sender.Probe{good, good, good, good}, 50, 0, 0},
		{"refused by a rule", []sender.Probe{try(evidence.ProbeCreate, 403, 5*ms)}, 50, 0, 0},
		{"throttled once", []sender.Probe{try(evidence.ProbeCreate, 429, 5*ms), good}, 50, 3, 0},
		{"failed once of three, with its twin", []sender.Probe{failing, good, good}, 50, 0, 2 * burst},
		{"slow once of three, with its twin", []sender.Probe{slow, good, good}, 50, 0, 2 * burst},
		{"always slow, and failed once", []sender.Probe{failing, slow, slow}, 50, 0, 2 * burst},
		{"always failed, so only its twin", []sender.Probe{failing, failing}, 50, 7, 0},
		{"timed out once, so only its twin", []sender.Probe{good, try(evidence.ProbeCreate, 500, 10*time.Second)}, 50, 7, 0},
		{"no time for another wait", []sender.Probe{good, good, try(evidence.ProbeCreate, 201, 18*time.Second)}, 50, 0, 0},
	} {
		all := resampled(append(c.tries, try(evidence.ProbeInvalid, 422, 2*ms)), settings)
		spotChecks, followUp := all.spotChecks(anyHooked, c.budget, 20*time.Second), all.followUp(20*time.Second, false)
		if len(spotChecks) != c.spotChecks || len(followUp) != c.followUp {
			t.Errorf("%s: %d spot checks, and %d to follow up", c.name, len(spotChecks), len(followUp))
		}
	}
}

func TestATwinIsTriedAgainWhileItMayHaveBeenLucky(t *testing.T) {
	create := try(evidence.ProbeCreate, 201, 3*time.Second)
	twin := func(code int, took time.Duration) sender.Probe { return try(evidence.ProbeInvalid, code, took) }
	for name, c := range map[string]struct {
		tries    []sender.Probe
		timeLeft time.Duration
		want     int
	}{
		"slow, but less so":    {[]sender.Probe{twin(422, 1500*ms), twin(422, 1500*ms)}, time.Minute, 6},
		"as slow once":         {[]sender.Probe{twin(422, 3*time.Second), twin(422, ms)}, time.Minute, 6},
		"always as slow":       {[]sender.Probe{twin(422, 3*time.Second), twin(422, 3*time.Second)}, time.Minute, 0},
		"failing":              {[]sender.Probe{twin(500, ms), twin(422, ms)}, time.Minute, 0},
		"with no time for one": {[]sender.Probe{twin(422, 1500*ms)}, time.Second, 0},
	} {
		all := resampled(append(c.tries, create, create, try(evidence.ProbeVersion, 200, ms)), settings)
		if got := all.spotChecks(anyHooked, 50, c.timeLeft); len(got) != c.want {
			t.Errorf("a twin that is %s gets %d more tries, want %d", name, len(got), c.want)
		}
	}
}
