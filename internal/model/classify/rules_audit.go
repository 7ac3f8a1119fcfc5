package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

var auditRefused = rule{
	kind: AuditFailed, stages: stages{stage.Audit}, summary: "the audit backend failed, so the request was refused",
	meaning: "In blocking-strict mode, no request is served until its audit event is stored.",
}

func auditRules() []rule {
	return []rule{
		auditRefused.on("failed to store audit event", "failed to create audit event"),
		{
			cues: []string{"Error in audit plugin "}, then: `<backend>`, kind: AuditFailed, stages: stages{stage.Audit}, culprit: "{backend}",
			summary: "the {backend} audit backend is losing events",
			meaning: "Its sink is down or slow. Requests still succeed, unless the mode is blocking-strict.", next: measureTraffic,
			variants: []rule{
				{
					then: `.*no space left`, summary: "the {backend} audit backend is losing events to a full disk",
					meaning: "Requests still succeed, unrecorded. Rotate the log, or audit less.",
				}, {
					then: `.*queue blocked`, summary: "the {backend} audit backend is losing events to a full buffer",
					meaning: "Events come faster than the sink takes them. This is not an admission webhook.",
				},
			},
		},
	}
}
