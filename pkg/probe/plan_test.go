package probe

import (
	"reflect"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const ms = time.Millisecond

func try(kind evidence.ProbeKind, code int, took time.Duration) sentProbe {
	record := evidence.Probe{Kind: kind, Exchange: evidence.Exchange{Code: code, Elapsed: took, FromAPIServer: true}}
	return sentProbe{probe: probe{Probe: record}, record: record}
}

func TestToRepeat(t *testing.T) {
	create := func(code int, took time.Duration) sentProbe { return try(evidence.ProbeCreate, code, took) }
	for _, c := range []struct {
		name   string
		tries  []sentProbe
		repeat bool
	}{
		{"as quick as a distant server allows", []sentProbe{create(201, 300*ms)}, false},
		{"slow once", []sentProbe{create(201, 600*ms)}, true},
		{"failed once", []sentProbe{create(500, 260*ms)}, true},
		{"refused by a rule", []sentProbe{create(403, 260*ms)}, false},
		{"slow twice", []sentProbe{create(201, 600*ms), create(201, 600*ms)}, false},
		{"two that disagree", []sentProbe{create(201, 600*ms), create(201, 260*ms)}, true},
		{"two against one", []sentProbe{create(201, 600*ms), create(201, 260*ms), create(201, 260*ms)}, false},
		{"a timeout with its error", []sentProbe{create(500, 10*time.Second)}, false},
		{"no time for another", []sentProbe{create(201, 18*time.Second)}, false},
		{"a real write", []sentProbe{try(evidence.ProbeWrite, 201, 600*ms)}, false},
	} {
		sent := append([]sentProbe{try(evidence.ProbeVersion, 200, 250*ms)}, c.tries...)
		if got := toRepeat(sent, Options{}.withDefaults().Settings, 20*time.Second); (len(got) == 1) != c.repeat {
			t.Errorf("%s: %d repeats", c.name, len(got))
		}
	}
}

func TestResampling(t *testing.T) {
	good, failing, slow := try(evidence.ProbeCreate, 201, 5*ms), try(evidence.ProbeCreate, 500, 5*ms), try(evidence.ProbeCreate, 201, 1500*ms)
	for _, c := range []struct {
		name                string
		tries               []sentProbe
		room                int
		spotChecks, pursuit int
	}{
		{"passed once", []sentProbe{good}, 50, 3, 0},
		{"no room in the budget", []sentProbe{good}, 2, 0, 0},
		{"passed a whole burst", []sentProbe{good, good, good, good}, 50, 0, 0},
		{"refused by a rule", []sentProbe{try(evidence.ProbeCreate, 403, 5*ms)}, 50, 0, 0},
		{"throttled once", []sentProbe{try(evidence.ProbeCreate, 429, 5*ms), good}, 50, 3, 0},
		{"failed once of three, with its twin", []sentProbe{failing, good, good}, 50, 0, 2 * burst},
		{"slow once of three, with its twin", []sentProbe{slow, good, good}, 50, 0, 2 * burst},
		{"always failed, so only its twin", []sentProbe{failing, failing}, 50, 3, 0},
		{"timed out once, so only its twin", []sentProbe{good, try(evidence.ProbeCreate, 500, 10*time.Second)}, 50, 3, 0},
		{"no time for another wait", []sentProbe{good, good, try(evidence.ProbeCreate, 201, 18*time.Second)}, 50, 0, 0},
	} {
		all := tallySamples(append(c.tries, try(evidence.ProbeInvalid, 422, 2*ms)), time.Second)
		spotChecks, pursuit := all.spotChecks(func(probe) bool { return true }, c.room), all.pursuit(20*time.Second)
		if len(spotChecks) != c.spotChecks || len(pursuit) != c.pursuit {
			t.Errorf("%s: %d spot checks, and a pursuit of %d", c.name, len(spotChecks), len(pursuit))
		}
	}
}

func TestSystemNamespacesAreProbedOnlyOnRequest(t *testing.T) {
	for _, c := range []struct {
		options Options
		want    string
	}{
		{Options{Namespace: "kube-system"}, "default"},
		{Options{Namespace: "kube-system", NamespaceChosen: true}, "kube-system"},
		{Options{Namespace: "kube-system", Settings: evidence.Settings{Deep: true}}, "kube-system"},
	} {
		if got := c.options.withDefaults().Namespace; got != c.want {
			t.Errorf("%+v probes %s", c.options, got)
		}
	}
}

func TestParseOccupants(t *testing.T) {
	got := parseOccupants([]byte(`PriorityLevelName, FlowSchemaName, UserName, Verb
exempt,            <none>,         <none>,   <none>
narrow,            tenants,        ana,      get
narrow,            tenants,        job,      list
narrow,            tenants,        job,      list
`))
	if want := []evidence.Occupant{{PriorityLevel: "narrow", User: "job", Requests: 2}, {PriorityLevel: "narrow", User: "ana", Requests: 1}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
