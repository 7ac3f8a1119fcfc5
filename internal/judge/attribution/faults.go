package attribution

import (
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// faultKind is one way in which a stage can be slow or fail.
type faultKind struct {
	stage stage.ID
	// part is where a request meets it, and hits says which requests do.
	part probeset.Part
	hits scope
	// rarity breaks ties between sets of equal size.
	rarity rarity
	// when is false in a run that cannot have this fault. Nil is always.
	when  func(*facts.Facts) bool
	timer timer
	// varies is true of a delay that differs from one request to the next, so that no mean bounds it.
	varies bool
	// callee is set where each instance is a webhook or plugin, and has its name.
	callee callee
}

type rarity int

const (
	usual rarity = iota
	rare
	veryRare
)

type callee int

const (
	webhook callee = iota + 1
	plugin
)

// faultKinds are in the order in which candidates are listed, where the evidence favours none.
var faultKinds = slices.Concat(
	[]faultKind{
		{stage: stage.FlowControl, part: probeset.Queue, hits: queued, varies: true, timer: queueTimer},
		{stage: stage.FlowControl, part: probeset.Queue, hits: eachFlowSchema, rarity: rare, varies: true, timer: queueTimer},

		// An audit policy picks requests by these three, and by their resource further down.
		{stage: stage.Audit, part: probeset.Audit, hits: everything, when: mayAudit, timer: auditTimer},
		{stage: stage.Audit, part: probeset.Audit, hits: resourceRequests, when: mayAudit, timer: auditTimer},
		{stage: stage.Audit, part: probeset.Audit, hits: writes, rarity: rare, when: mayAudit, timer: auditTimer},

		// Only what ends TLS can tell one request from another.
		{stage: stage.Network, part: probeset.Network, hits: everything},
		{stage: stage.Network, part: probeset.Stall, hits: everything},
		{stage: stage.Network, part: probeset.Network, hits: resourceRequests, when: behindGateway},
		{stage: stage.Network, part: probeset.Network, hits: writes, rarity: rare, when: behindGateway},

		{stage: stage.Authn, part: probeset.TokenReview, hits: everything, when: hasToken, timer: authnTimer},
		{stage: stage.Authz, part: probeset.NewDecision, hits: everything, timer: authzTimer},
		// These two are an authorizer with no cache. RBAC may answer for public URLs before it is asked.
		{stage: stage.Authz, part: probeset.Authorization, hits: everything, timer: authzTimer},
		{stage: stage.Authz, part: probeset.Authorization, hits: resourceRequests, timer: authzTimer},

		{stage: stage.Etcd, part: probeset.EtcdRead, hits: everything, timer: readTimer},
		{stage: stage.Etcd, part: probeset.Commit, hits: everything, timer: commitTimer},
		{stage: stage.Encryption, part: probeset.KMSCall, hits: encrypted, when: mayHaveKMS, timer: kmsTimer},

		{stage: stage.Network, part: probeset.Backend, hits: logs},
		{stage: stage.Aggregation, part: probeset.Backend, hits: aggregated},
		{stage: stage.Schema, part: probeset.Decoding, hits: converted, timer: conversionTimer},
		{stage: stage.Watch, part: probeset.WatchCache, hits: eachResource, rarity: veryRare},
		{stage: stage.Concurrency, part: probeset.Merge, hits: eachResource, rarity: veryRare},
		{stage: stage.Etcd, part: probeset.Decoding, hits: eachResource, rarity: veryRare, timer: listTimer},
		{stage: stage.Schema, part: probeset.Decoding, hits: eachResource, rarity: veryRare},
		{stage: stage.Encryption, part: probeset.Decoding, hits: eachResource, rarity: veryRare, timer: decryptionTimer},
		{stage: stage.Network, part: probeset.Decoding, hits: largeAnswers, rarity: veryRare},
	},
	admissionFaults(evidence.Mutating, probeset.Mutation),
	admissionFaults(evidence.Validating, probeset.Validation),
	[]faultKind{
		{stage: stage.Schema, part: probeset.SchemaCheck, hits: eachResource, rarity: veryRare},
		{stage: stage.Audit, part: probeset.Audit, hits: writesOfEachResource, rarity: veryRare, when: mayAudit},
		{stage: stage.Network, part: probeset.Network, hits: writesOfEachResource, rarity: veryRare, when: behindGateway},
	},
)

func admissionFaults(phase evidence.Phase, part probeset.Part) []faultKind {
	id := facts.StageOf(phase)
	listed := func(f *facts.Facts) bool { return f.WebhooksKnown(phase) }
	hidden := func(f *facts.Facts) bool { return !f.WebhooksKnown(phase) }
	kinds := []faultKind{
		{hits: matchingWebhooks(phase), callee: webhook, timer: webhookTimer(phase)},
		{hits: timedPlugins(phase), callee: plugin, timer: pluginTimer(phase)},
		{hits: otherTimedWebhooks(phase), callee: webhook, timer: unmatchedWebhookTimer(phase)},
		// A webhook may skip dry runs. Where a real write hangs, that is as likely as a commit that does.
		{hits: realWrites, rarity: rare, timer: phaseTimer},
		{hits: realWritesOfEachResource, rarity: rare, timer: phaseTimer},
		{hits: realWrites, when: realWriteHangs, timer: phaseTimer},
	}
	// These are the usual rules of a webhook that we cannot list. Where we can, it takes a plugin, or a webhook that is slow for some objects.
	for _, hits := range []scope{writes, objectWrites, writesOfEachResource, eachOperation} {
		kinds = append(kinds,
			faultKind{hits: hits, when: hidden, timer: phaseTimer},
			faultKind{hits: hits, when: listed, rarity: rare, timer: phaseTimer})
	}
	for i := range kinds {
		kinds[i].stage, kinds[i].part = id, part
	}
	return kinds
}

func behindGateway(f *facts.Facts) bool { return f.Controls.Gateway }
func hasToken(f *facts.Facts) bool      { return f.Credential.Token != nil }
func mayHaveKMS(f *facts.Facts) bool    { return len(f.Readiness) == 0 || f.HasKMS() }
func mayAudit(f *facts.Facts) bool {
	return f.MayWaitForAudit() && (!f.AllPaired() || f.During.Auditing())
}

func realWriteHangs(f *facts.Facts) bool {
	return slices.ContainsFunc(f.With(probeset.Stores), func(a *facts.Attempts) bool { return a.Pending })
}

// scope names the instances of a kind of fault that a request would meet. Most kinds have one, whose name is empty.
type scope func(*facts.Facts, *facts.Attempts) []string

func only(met bool, name string) []string {
	if !met {
		return nil
	}
	return []string{name}
}

func isWrite(a *facts.Attempts) bool {
	return a.Has(probeset.DryRun|probeset.Stores) || a.Kind == evidence.ProbeRehearsal || a.Kind == evidence.ProbeConflict
}

func isReview(a *facts.Attempts) bool {
	return a.Kind == evidence.ProbeWhoAmI || a.Kind == evidence.ProbeAuthorizers
}

func isObjectWrite(a *facts.Attempts) bool { return isWrite(a) && !isReview(a) }

// isCreateOrUpdate picks what the rules of most webhooks match.
func isCreateOrUpdate(a *facts.Attempts) bool {
	return isObjectWrite(a) && a.Method != http.MethodDelete && a.Access.Subresource == ""
}

func isRealWrite(a *facts.Attempts) bool {
	kinds := []evidence.ProbeKind{evidence.ProbeWrite, evidence.ProbeUnchanged, evidence.ProbeUnchangedStale, evidence.ProbeRefusedCreate}
	return slices.Contains(kinds, a.Kind)
}

// An answer of this size is slow by nature: to decode, to validate and to send.
const largeObject = 128 << 10

func everything(*facts.Facts, *facts.Attempts) []string       { return []string{""} }
func writes(_ *facts.Facts, a *facts.Attempts) []string       { return only(isWrite(a) || isReview(a), "") }
func objectWrites(_ *facts.Facts, a *facts.Attempts) []string { return only(isCreateOrUpdate(a), "") }
func realWrites(_ *facts.Facts, a *facts.Attempts) []string   { return only(isRealWrite(a), "") }
func eachResource(_ *facts.Facts, a *facts.Attempts) []string { return []string{a.Resource()} }
func logs(_ *facts.Facts, a *facts.Attempts) []string {
	return only(a.Kind == evidence.ProbeKubelet, "")
}
func aggregated(f *facts.Facts, a *facts.Attempts) []string { return only(f.IsAggregated(a), "") }
func converted(f *facts.Facts, a *facts.Attempts) []string {
	return only(f.HasConverter(a), a.Resource())
}
func largeAnswers(_ *facts.Facts, a *facts.Attempts) []string {
	return only(a.Bytes >= largeObject, a.Resource())
}

func resourceRequests(_ *facts.Facts, a *facts.Attempts) []string {
	return only(!strings.HasPrefix(a.Subject, "/"), "")
}

func writesOfEachResource(_ *facts.Facts, a *facts.Attempts) []string {
	return only(isCreateOrUpdate(a), a.Resource())
}

func realWritesOfEachResource(_ *facts.Facts, a *facts.Attempts) []string {
	return only(isRealWrite(a), a.Resource())
}

// eachOperation goes by the subject, which a probe shares with its twin.
func eachOperation(_ *facts.Facts, a *facts.Attempts) []string {
	return only(isObjectWrite(a), a.Subject)
}

// encrypted assumes that only Secrets are, as is usual. /readyz asks the KMS plugin for its status.
func encrypted(_ *facts.Facts, a *facts.Attempts) []string {
	if a.Kind == evidence.ProbeReady {
		return []string{"status"}
	}
	return only(a.Access.Resource == "secrets", "")
}

// priorityLevel is empty if it is not known. A request with no answer is taken to have the level of a read.
func priorityLevel(f *facts.Facts, a *facts.Attempts) string {
	if read := f.Find(evidence.ProbeCachedRead); a.FlowSchemaUID == "" && read != nil {
		a = read
	}
	return f.FlowSchema(a.Probe).PriorityLevel
}

func queued(f *facts.Facts, a *facts.Attempts) []string {
	return only(priorityLevel(f, a) != "exempt", "")
}

func eachFlowSchema(f *facts.Facts, a *facts.Attempts) []string {
	return only(queued(f, a) != nil && a.FlowSchemaUID != "", a.FlowSchemaUID)
}

func matchingWebhooks(phase evidence.Phase) scope {
	return func(_ *facts.Facts, a *facts.Attempts) []string { return facts.Matching(a.Probe, phase) }
}

// otherTimedWebhooks are those that the metrics name, where we cannot list the webhooks or may have matched them wrongly.
func otherTimedWebhooks(phase evidence.Phase) scope {
	return func(f *facts.Facts, a *facts.Attempts) []string {
		return facts.Where(f.Timed(evidence.WebhookTime, phase), func(name string) bool {
			return isObjectWrite(a) && !facts.Meets(a.Probe, phase, name)
		})
	}
}

func timedPlugins(phase evidence.Phase) scope {
	return func(f *facts.Facts, a *facts.Attempts) []string {
		return facts.Where(f.Timed(evidence.PluginTime, phase), func(string) bool { return isObjectWrite(a) })
	}
}
