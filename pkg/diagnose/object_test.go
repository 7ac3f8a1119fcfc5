package diagnose

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The cases here are those that a shared control plane cannot be made to produce; test/ has the rest.
func TestObjects(t *testing.T) {
	answer := func(code int, message string) evidence.Write {
		return evidence.Write{Exchange: evidence.Exchange{Method: "POST", FromAPIServer: true, Code: code, Message: message, Elapsed: time.Millisecond}}
	}
	written := func(name string, write evidence.Write) evidence.Object {
		return evidence.Object{Kind: "Thing", Namespace: "shop", Name: name, Action: evidence.ActionCreate, Write: &write}
	}
	workload := func(name string, pods evidence.Pods) evidence.Object {
		o := written(name, answer(201, ""))
		o.Pods = &pods
		return o
	}
	cpu := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{"requests.cpu": resource.MustParse(amount)}
	}
	halfCore := answer(201, "")
	halfCore.Usage = cpu("500m")
	var (
		fine     = written("fine", answer(201, ""))
		denied   = written("denied", answer(400, `admission webhook "v.example.com" denied the request: no`))
		invalid  = written("invalid", answer(422, `Thing "invalid" is invalid: spec.size: Required value`))
		insecure = answer(403, `pods "a" is forbidden: violates PodSecurity "restricted:latest": x`)
		noRoom   = answer(403, `pods "a" is forbidden: exceeded quota: q, requested: pods=1`)
		noLimits = answer(403, `pods "a" is forbidden: failed quota: q: must specify limits.cpu`)
		huge     = written("huge", answer(200, ""))
		metrics  = evidence.APIService{Name: "v1beta1.metrics.k8s.io", Unavailable: true}
	)
	huge.Sizes = evidence.Sizes{Stored: 2 << 20, Live: 2 << 20}

	for name, c := range map[string]struct {
		objects []evidence.Object
		change  func(*evidence.Run)
		// statuses has one word for each object; cause is its id and culprit.
		statuses, cause string
	}{
		"the first in the input is the cause, whatever its stage": {
			objects: []evidence.Object{fine, denied, invalid}, statuses: "ok fail fail", cause: "object-refused v.example.com"},
		"what stops kubectl comes before refused Pods": {
			objects:  []evidence.Object{workload("w", evidence.Pods{Write: insecure, Wanted: 1}), invalid},
			statuses: "fail fail", cause: "object-refused spec.size"},
		"an ignored refusal gives way to the next": {
			objects: []evidence.Object{denied, invalid}, change: func(r *evidence.Run) { r.Settings.Ignore = []string{"object-refused=v.example.com"} },
			statuses: "fail fail", cause: "object-refused spec.size"},
		"a dead APIService that the input does not use": {
			objects: []evidence.Object{fine}, change: func(r *evidence.Run) { r.APIServices = []evidence.APIService{metrics} }, statuses: "ok"},
		"a dead APIService that it does use": {
			objects:  []evidence.Object{{APIVersion: "metrics.k8s.io/v1beta1", Unserved: &evidence.Unserved{Stale: true}}},
			change:   func(r *evidence.Run) { r.APIServices = []evidence.APIService{metrics} },
			statuses: "fail", cause: "apiservice-unavailable v1beta1.metrics.k8s.io"},
		"an aggregated API is not dry-run": {
			objects: []evidence.Object{written("a", evidence.Write{Exchange: evidence.Exchange{Withheld: true}})}, statuses: "unknown"},
		"a webhook with side effects": {
			objects: []evidence.Object{written("a", answer(400, `admission webhook "v.example.com" does not support dry run`))}, statuses: "unknown"},
		"a stray 429": {
			objects: []evidence.Object{written("a", answer(429, "Too many requests, please try again later."))}, statuses: "unknown"},
		"the deadline catches quick objects": {
			objects: []evidence.Object{fine, written("a", evidence.Write{Exchange: evidence.Exchange{Pending: true, Elapsed: time.Millisecond}}), {Name: "untried"}},
			change:  func(r *evidence.Run) { r.Cut = evidence.CutByDeadline }, statuses: "ok unknown unknown"},
		"etcd already holds it at that size": {objects: []evidence.Object{huge}, statuses: "ok"},
		"a full quota and Pods that come later, or replace others": {
			objects: []evidence.Object{
				workload("cron", evidence.Pods{Write: noRoom, Wanted: 1, Scheduled: true}),
				workload("set", evidence.Pods{Write: noRoom, Wanted: 1, Rollout: evidence.DeleteFirst})},
			statuses: "ok ok"},
		"a quota that no later Pod will satisfy": {
			objects: []evidence.Object{workload("cron", evidence.Pods{Write: noLimits, Wanted: 1, Scheduled: true})}, statuses: "fail", cause: "pods-refused q"},
		"workloads share a quota, and what one gives up": {
			objects: []evidence.Object{
				workload("a", evidence.Pods{Write: halfCore, Wanted: 3, Added: 3}), workload("b", evidence.Pods{Write: halfCore, Wanted: 1, Added: 1}),
				workload("c", evidence.Pods{Write: halfCore, Wanted: 1, Added: -1})},
			change: func(r *evidence.Run) {
				r.Manifest.Quotas = []evidence.Quota{{Namespace: "shop", Name: "q", Hard: cpu("2"), Used: cpu("1")}}
			},
			statuses: "ok fail ok", cause: "pods-refused q"},
	} {
		t.Run(name, func(t *testing.T) {
			run := &evidence.Run{Version: "v1.34.3", Manifest: &evidence.Manifest{Objects: c.objects}}
			if c.change != nil {
				c.change(run)
			}
			report := Judge(run)
			var statuses []string
			for _, o := range report.Objects {
				statuses = append(statuses, string(o.Status))
			}
			cause := ""
			if report.Cause != nil {
				cause = report.Cause.ID + " " + report.Cause.Culprit
			}
			if strings.Join(statuses, " ") != c.statuses || cause != c.cause {
				t.Errorf("got %v with cause %q: %s", statuses, cause, report.Summary)
			}
			if strings.Contains(c.statuses, "unknown") && report.Status == OK {
				t.Errorf("what was not seen passes as healthy: %s", report.Summary)
			}
		})
	}
}
