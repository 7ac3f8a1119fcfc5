package controllers

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// dueOf is when a CronJob should next have made a Job. The controller makes up for a missed run, unless that is past its deadline.
func dueOf(o fields, now time.Time) time.Time {
	if o.flag("spec", "suspend") {
		return time.Time{}
	}
	last := o.time("status", "lastScheduleTime")
	from := last
	if from.IsZero() {
		from = o.time("metadata", "creationTimestamp")
	}
	if o.has("spec", "startingDeadlineSeconds") {
		from = latest(from, now.Add(-o.seconds("spec", "startingDeadlineSeconds")))
	}
	return nextRun(o.text("spec", "schedule"), o.text("spec", "timeZone"), last, from)
}

// lostRuns finds the settings by which a CronJob's runs come to nothing, and leave no failed Job to show it.
func lostRuns(record evidence.LiveObject, o fields, now time.Time) (holds []evidence.Hold) {
	if o.flag("spec", "suspend") {
		return nil
	}
	scheduled := o.time("status", "lastScheduleTime")
	after := func(from time.Time) time.Time {
		return nextRun(o.text("spec", "schedule"), o.text("spec", "timeZone"), scheduled, from)
	}
	// An earlier run may have been skipped under another spec, or for a Job that still ran.
	missed := after(latest(scheduled, record.Changed, record.Progressed))
	deadline := []string{"spec", "startingDeadlineSeconds"}
	waitsForJob := o.text("spec", "concurrencyPolicy") == "Forbid" && len(o.list("status", "active")) > 0
	if o.has(deadline...) && !missed.IsZero() && !waitsForJob && now.Sub(missed) > o.seconds(deadline...)+workload.Patience {
		holds = append(holds, hold(o, evidence.HoldDeadline, text.Moment(missed), deadline...))
	}
	// By the third run, two have been cut short.
	third := after(after(after(latest(o.time("status", "lastSuccessfulTime"), record.Changed))))
	if policy := []string{"spec", "concurrencyPolicy"}; o.text(policy...) == "Replace" && !third.IsZero() && !third.After(scheduled) {
		holds = append(holds, hold(o, evidence.HoldReplace, "", policy...))
	}
	return holds
}

// nextRun is the first scheduled time after from, and zero if that cannot be told.
// Without a time zone the schedule is in the controller manager's, which the API does not show.
// So it takes the latest answer among the zones in which the last run was on schedule.
func nextRun(schedule, zone string, last, from time.Time) (due time.Time) {
	if from.IsZero() {
		return time.Time{}
	}
	if zone != "" {
		schedule = "CRON_TZ=" + zone + " " + schedule
	}
	// The parser panics on a time zone with nothing after it.
	if strings.Contains(schedule, "TZ=") && !strings.Contains(schedule, " ") {
		return time.Time{}
	}
	parsed, err := cron.ParseStandard(schedule)
	if err != nil {
		return time.Time{}
	}
	const westmost, eastmost, step = -12 * time.Hour, 14 * time.Hour, 15 * time.Minute
	var dueInAnyZone time.Time
	for offset := westmost; offset <= eastmost; offset += step {
		local := time.FixedZone("", int(offset.Seconds()))
		next := parsed.Next(from.In(local)).UTC()
		if next.IsZero() {
			return time.Time{}
		}
		dueInAnyZone = latest(dueInAnyZone, next)
		if !last.IsZero() && parsed.Next(last.Add(-time.Second).In(local)).Equal(last) {
			due = latest(due, next)
		}
	}
	if due.IsZero() {
		return dueInAnyZone
	}
	return due
}
