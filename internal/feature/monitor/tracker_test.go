package monitor

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func ofWebhook(id string, status diagnose.Status) diagnose.Finding {
	return diagnose.Finding{ID: id, Stage: stage.Validating, Status: status, Culprit: "policy.example.com", Basis: diagnose.FromProbe}
}

// resultOf reads one letter of a script.
func resultOf(letter rune, full bool) result {
	report := &diagnose.Report{Status: diagnose.OK, Stages: []diagnose.Row{{ID: stage.Validating, Status: diagnose.OK}}}
	f := ofWebhook("webhook-timeout", diagnose.Fail)
	run := &evidence.Run{}
	switch letter {
	case '.':
		return newResult(run, report, full)
	case 'S':
		f = ofWebhook("webhook-slow", diagnose.Slow)
	case 'w':
		f = ofWebhook("webhook-slow", diagnose.Warn)
	case 'i':
		f = ofWebhook(strayCheck, diagnose.Warn)
	case 'h':
		f = ofWebhook("webhook-lockout", diagnose.Warn)
		f.Hazard = true
	case 'B', 'R':
		// Some tries were good: after the bad ones in a burst, and between them in a recurring fault.
		for i, code := range map[rune][]int{'B': {500, 500, 500, 201}, 'R': {500, 201, 500, 500}}[letter] {
			try := evidence.Probe{Kind: evidence.ProbeCreate}
			try.Code, try.FromAPIServer, try.Start = code, true, time.Unix(int64(i), 0)
			run.Probes = append(run.Probes, try)
		}
	case 'L', 'D':
		// The webhook is listed, or has been deleted. Either way the metrics show its failures.
		for _, phase := range []string{"mutating", "validating"} {
			list := evidence.Probe{Kind: evidence.ProbeLookup}
			list.Code, list.Access = 200, evidence.Access{Verb: "list", Resource: phase + "webhookconfigurations"}
			list.FromAPIServer = true
			run.Probes = append(run.Probes, list)
		}
		if letter == 'L' {
			run.Webhooks = []evidence.Webhook{{WebhookRef: evidence.WebhookRef{Name: f.Culprit}}}
		}
	case 'x':
		f.Ignored = true
	case 'y':
		f.SymptomOf = "etcd-unavailable"
	case 'U':
		f = diagnose.Finding{ID: "server-unreachable", Stage: stage.Network, Status: diagnose.Fail, Culprit: "api"}
		report.Cause, report.Stages[0].Status = &f, diagnose.Unknown
	}
	f.Intermittent = strings.ContainsRune("iBR", letter)
	report.Findings = []diagnose.Finding{f}
	return newResult(run, report, full)
}

// play gives each cycle's light result a letter of light, and any full result the same letter of full.
// It returns a letter for each cycle: b, c or e for a change, + for several, and a dot for none.
func play(light, full string) (heard string) {
	tr := tracker{}
	for i, letter := range light {
		results := []result{resultOf(letter, i == 0)}
		if tr.wantsFullRun(results[0]) {
			results = append(results, resultOf(rune(full[i]), true))
		}
		switch changes := tr.observe(time.Time{}, results, result{}); len(changes) {
		case 0:
			heard += "."
		case 1:
			heard += string(changes[0].Step[0])
		default:
			heard += "+"
		}
	}
	return heard
}

func TestWhatIsAnnounced(t *testing.T) {
	for name, c := range map[string]struct{ light, full, want string }{
		"a fault begins at once, and ends after two cycles": {"..FFFF....", "", "..b....e.."},
		"one that begins and ends inside a cycle":           {".iFFFi....", "", "..b....e.."},
		"a stall that ends inside its cycle":                {"..B....", "", "..b.e.."},
		"a stall between two strays":                        {".iiBi....", "", "...b..e.."},
		"failures among good tries are held":                {"..R.......", "", "..b......."},
		"a deleted webhook's fault is not held":             {".L.L.LD...", "", ".b....e..."},
		"a webhook that was never listed":                   {".DDD...", "", ".b...e."},
		"a stray timeout":                                   {"..F.......", "..........", ".........."},
		"two strays, cycles apart":                          {"..F....F..", "..........", ".........."},
		"three are a fault, which is held":                  {".F..F..F......", "..............", ".......b......"},
		"only other clients meet it":                        {"..FFF...", "........", "...b..e."},
		"an old stray does not delay the end":               {".F.....FFF...", ".......FFF...", ".......b...e."},
		"a quiet cycle is no end":                           {".FFF.FFF...", "", ".b........."},
		"slow becomes failing":                              {".SSSFFF...", "", ".b...c..e."},
		"one timeout of a slow webhook":                     {".SSSFSS...", "", ".b......e."},
		"a warning needs two cycles":                        {".w..www...", "", ".....b..e."},
		"a delay at the threshold settles":                  {".SSwwSSwwSSwwSSww", "", ".b..c.c.........."},
		"a fault that comes and goes is held":               {".FF..FF..FF..FF..FF", "", ".b..eb............."},
		"a second outage is one of its own":                 {".FF.......FF...", "", ".b..e.....b..e."},
		"only full runs show it":                            {"S.....", ".SSS..", ".b...e"},
		"what is unseen does not end":                       {".FFUUUUFF...", "", ".b.b....e.e."},
		"a symptom is not announced":                        {".yyyy.", "", "......"},
		"nor does a finding end by becoming one":            {".FFyyy...", "", ".b.....e."},
		"an accepted finding":                               {".xxxx.", "", "......"},
		"light runs do not end a hazard":                    {"h.........", "hhhhhhhhhh", "b........."},
		"the full run explains what a light one saw":        {".UUUU", ".FFFF", "..b.."},
	} {
		if c.full == "" {
			c.full = c.light
		}
		if got := play(c.light, c.full); got != c.want {
			t.Errorf("%s:\nlight %s\nfull  %s\ngot   %s\nwant  %s", name, c.light, c.full, got, c.want)
		}
	}
}

func TestTheChecksThatAreNamedHereExist(t *testing.T) {
	for _, id := range []string{strayCheck} {
		if !slices.Contains(checks.IDs(), id) {
			t.Errorf("there is no check %s", id)
		}
	}
}

// A timeout is the hardest kind of rare fault: the run that meets one cannot tell it from an outage.
func TestAFaultThatComesAtTimesSeldomFlaps(t *testing.T) {
	const draws, cycles = 30, 300
	for _, chance := range []float64{0.15, 0.3, 0.6} {
		flaps := 0
		for seed := range uint64(draws) {
			random := rand.New(rand.NewPCG(seed, 0))
			script := func() (letters string) {
				for range cycles {
					letters += map[bool]string{true: "F", false: "."}[random.Float64() < chance]
				}
				return letters + strings.Repeat(".", windowCycles+1)
			}
			heard := play(script(), script())
			began, ended := strings.Count(heard, "b"), strings.Count(heard, "e")
			if began == 0 || began != ended || began > 4 {
				t.Fatalf("chance %v, seed %d: %s", chance, seed, heard)
			}
			flaps += began - 1
		}
		t.Logf("chance %v: %d flaps in %d cycles", chance, flaps, draws*cycles)
		if flaps > draws {
			t.Errorf("chance %v: %d flaps", chance, flaps)
		}
	}
}
