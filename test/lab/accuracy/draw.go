package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// draw is one incident. It is kept beside the saved run, as the truth to score against.
type draw struct {
	Seed   uint64
	User   user
	Path   path
	Faults []fault
	// Token is false for a user with a client certificate.
	Token bool
	// Busy adds the traffic of other clients.
	Busy bool
	// Write adds --write.
	Write bool
	Audit auditPolicy
	// Innocents is the number of healthy webhooks.
	Innocents int
}

// fault is something that was broken, and what diagnose should blame for it.
type fault struct {
	Name  string
	Stage stage.ID
	// Webhook is the culprit, where an admission webhook is to blame. Resource is what it matches.
	Webhook, Resource string `json:",omitempty"`
	// Delay is 0 for an error that comes at once.
	Delay time.Duration
}

type user string

const (
	admin     user = "admin"
	developer user = "one-namespace"
)

// auditPolicy is also a group: the apiserver's one policy picks its rules by that.
type auditPolicy string

const (
	auditNothing    auditPolicy = "audit-nothing"
	auditEverything auditPolicy = "audit-everything"
	// auditUsual leaves out RequestReceived and non-resource URLs, as most real policies do.
	auditUsual auditPolicy = "audit-usual"
)

// Delays run from just above the 200ms of a warning to well past any patience. From surelySlow a stage must be slow, and not only warn.
const (
	leastDelay = 300 * time.Millisecond
	surelySlow = 1200 * time.Millisecond
	longDelay  = 2500 * time.Millisecond
	mostDelay  = 8 * time.Second
)

// drawDelay leaves out the delays that a noisy path would hide.
func drawDelay(r *rand.Rand, over path) time.Duration {
	usual := [2]time.Duration{surelySlow, longDelay}
	span := pick(r, [2]time.Duration{leastDelay, surelySlow}, usual, usual, usual, [2]time.Duration{longDelay, mostDelay})
	if span[0] < surelySlow && over.isNoisy() {
		span = usual
	}
	return (span[0] + time.Duration(r.Int64N(int64(span[1]-span[0])))).Round(10 * time.Millisecond)
}

// isMild reports a delay for which a warning will do.
func (f fault) isMild() bool { return f.Delay > 0 && f.Delay < surelySlow }

// isBlocked reports a draw in which no request of the user's gets in.
func (d draw) isBlocked() bool {
	return slices.ContainsFunc(faultKinds, func(kind faultKind) bool {
		return kind.blocks && slices.ContainsFunc(d.Faults, func(f fault) bool { return f.Name == kind.name })
	})
}

// timeBound is when a run should have ended.
func (d draw) timeBound() time.Duration {
	var delays time.Duration
	for _, f := range d.Faults {
		delays += f.Delay
	}
	return delays*5/2 + 3*time.Second
}

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

func newDraw(seed uint64) draw {
	r := rand.New(rand.NewPCG(seed, 1))
	gateway := pick(r, plainGateway, jitteryGateway, gatewayWithMetrics, gatewayOnlyAPI, gatewaySlowFirst)
	d := draw{
		Seed:      seed,
		User:      pick(r, admin, developer),
		Path:      pick(r, direct, pick(r, lossy, lossy, freezing), jittery, gateway, balancer),
		Token:     r.IntN(2) == 0,
		Busy:      r.IntN(2) == 0,
		Write:     r.IntN(5) == 0,
		Audit:     pick(r, auditNothing, auditEverything, auditUsual),
		Innocents: r.IntN(len(innocents) + 1),
	}
	d.Token = d.Token || d.Path.endsTLS()
	for count := pick(r, 0, 1, 1, 2); len(d.Faults) < count; {
		d.add(pick(r, faultKinds...), r)
	}
	return d
}

// add takes one fault for each stage and webhook, and none that nothing could show to this user.
func (d *draw) add(kind faultKind, r *rand.Rand) {
	taken := slices.ContainsFunc(d.Faults, func(f fault) bool {
		return f.Stage == kind.stage || f.Webhook != "" && f.Webhook == kind.webhook
	})
	if taken || kind.possible != nil && !kind.possible(*d) {
		return
	}
	f := fault{Name: kind.name, Stage: kind.stage, Webhook: kind.webhook}
	if f.Delay = drawDelay(r, d.Path); kind.fails {
		f.Delay = kind.failsAfter
	}
	if f.Webhook != "" {
		f.Resource = pick(r, "pods", "pods", "configmaps", "deployments.apps")
	}
	d.Write = d.Write || kind.needsWrite
	d.Faults = append(d.Faults, f)
}

func (d draw) seesMetrics() bool {
	return d.User == admin && d.Path != gatewayWithMetrics && d.Path != gatewayOnlyAPI
}

func (d draw) String() string {
	var faults []string
	for _, f := range d.Faults {
		faults = append(faults, strings.TrimSpace(f.Name+" "+f.Resource)+" "+f.Delay.String())
	}
	credential := "certificate"
	if d.Token {
		credential = "token"
	}
	broken := cmp.Or(strings.Join(faults, " + "), "no fault")
	line := fmt.Sprintf("%s; %s, %s, %s, %s, %d healthy webhooks", broken, d.User, d.Path, credential, d.Audit, d.Innocents)
	if d.Busy {
		line += ", traffic"
	}
	if d.Write {
		line += ", --write"
	}
	return line
}
