package scenario

import (
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func auditBackend(mode, rules string, become func(*lab.Lab), spoil func(*lab.Backend)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		backend := l.AuditWebhook(mode, rules)
		become(l.Start())
		spoil(backend)
	}
}

// Each request waits for two events.
func halfSlow(b *lab.Backend) { b.Delay.Set(slow / 2) }

// usualPolicy is the shape of most real policies, and hides a slow backend from the apiserver's own metrics.
const usualPolicy = `omitStages: [RequestReceived]
rules: [{level: None, users: ["system:apiserver"]}, {level: None, nonResourceURLs: ["*"]}, {level: Metadata}]`

var audit = []Scenario{
	{Name: "slow-audit", Cause: Finding{"audit-slow", stage.Audit, ""}, Stage: auditBackend("blocking", lab.AuditEverything, admin, halfSlow)},
	{
		Name: "slow-audit-as-developer", Cause: Finding{"audit-slow", stage.Audit, ""},
		Stage: auditBackend("blocking", lab.AuditEverything, developer, halfSlow),
	},
	{
		Name: "slow-audit-after-the-answer", Cause: Finding{"audit-slow", stage.Audit, ""},
		Stage: auditBackend("blocking", usualPolicy, admin, delay),
	},
	{
		Name: "slow-audit-of-writes-as-developer", Cause: Finding{"audit-slow", stage.Audit, ""},
		Stage: auditBackend("blocking", `rules: [{level: Metadata, users: [ana], verbs: [create, update, patch, delete]}]`,
			then(apply(settings), developer), halfSlow),
	},
	{
		Name: "strict-audit-down", Cause: Finding{"audit-failing", stage.Audit, ""}, Refused: createConfigMap,
		Stage: auditBackend("blocking-strict", lab.AuditEverything, admin, down),
	},
	{
		Name: "audit-events-lost", Cause: Finding{"audit-events-lost", stage.Audit, ""},
		Stage: auditBackend("blocking", lab.AuditEverything, admin, down),
	},
}
