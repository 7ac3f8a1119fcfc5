package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

const (
	auditRefusedSummary = "the audit backend failed, so the request was refused"
	auditRefusedMeaning = "In blocking-strict mode, no request is served until its audit event is stored."
)

func auditRules() []rule {
	audit := stages{stage.Audit}
	return []rule{
		{
			cues: []string{"failed to store audit event", "failed to create audit event"}, kind: AuditFailed, stages: audit,
			summary: auditRefusedSummary, meaning: auditRefusedMeaning,
		},
		{
			cues: []string{"Error in audit plugin "}, then: `<backend>`, kind: AuditFailed, stages: audit, culprit: "{backend}",
			summary: "the {backend} audit backend is losing events",
			meaning: "Its sink is down or slow. Requests still succeed, unless the mode is blocking-strict.", next: []string{diagnoseWindow},
			variants: []rule{
				{then: `.*no space left`, summary: "the {backend} audit backend is losing events to a full disk", meaning: "Requests still succeed, unrecorded. Rotate the log, or audit less."},
				{then: `.*queue blocked`, summary: "the {backend} audit backend is losing events to a full buffer", meaning: "Events come faster than the sink takes them. This is not an admission webhook."},
			},
		},
	}
}
