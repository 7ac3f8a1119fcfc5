package diagnose

import (
	"math"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// StageID is the stable name of a stage or gate, such as "mutating-admission".
type StageID = stage.ID

// Status is the state of a row, a finding or a whole report: "unknown", "ok", "warn", "slow" or "fail".
type Status = finding.Status

// What was not seen is Unknown, never OK.
const (
	Unknown = finding.Unknown
	OK      = finding.OK
	Warn    = finding.Warn
	Slow    = finding.Slow
	Fail    = finding.Fail
)

// Basis is the kind of evidence behind a finding: "probe", "metrics", "config" or "inferred".
type Basis = finding.Basis

// The kinds of evidence. Inferred is a difference between probes, or the likeliest of several explanations.
const (
	FromProbe   = finding.FromProbe
	FromMetrics = finding.FromMetrics
	FromConfig  = finding.FromConfig
	Inferred    = finding.Inferred
)

// Report is the diagnosis of one run.
type Report struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Status is that of the cause. Without one it is ok, warn or unknown.
	Status Status `json:"status"`
	// Summary is the answer in one sentence.
	Summary string `json:"summary"`
	// Cause is the one slow or failed origin, or nil.
	Cause *Finding `json:"cause"`
	// Owner tells a user with access to namespaces only whether the cause is theirs to fix, and what to send to whom.
	Owner string `json:"owner,omitempty"`
	// Incomplete is true when the deadline cut the run short, or nothing that the user named could be tried.
	Incomplete bool     `json:"incomplete,omitempty"`
	Run        RunFacts `json:"run"`

	// Stages always has all 11 rows, in order, and Gates all 4.
	Stages []Row `json:"stages"`
	Gates  []Row `json:"gates"`
	// Findings begin with the cause.
	Findings []Finding `json:"findings"`
	// Objects are those of a manifest, in its order. They are absent without one.
	Objects []ObjectResult `json:"objects,omitempty"`
	// ManagedHazards are those of the cloud provider's webhooks, and vendors' harmless defaults. They count toward no status.
	ManagedHazards []Finding `json:"managedHazards"`
	// History is what went wrong since the apiserver started but was not seen now. It counts toward no status.
	History    []PastTrouble   `json:"history"`
	Connection *Connection     `json:"connection,omitempty"`
	Storage    *Storage        `json:"storage,omitempty"`
	Traffic    *Traffic        `json:"traffic,omitempty"`
	Webhooks   []WebhookStatus `json:"webhooks"`
	Probes     []ProbeResult   `json:"probes"`
}

// RunFacts says what was examined, and at what cost.
type RunFacts struct {
	Context string `json:"context,omitempty"`
	Server  string `json:"server"`
	Version string `json:"version,omitempty"`
	// Platform is EKS, GKE, AKS, OpenShift or k3s, and absent for any other.
	Platform  string    `json:"platform,omitempty"`
	User      string    `json:"user,omitempty"`
	Groups    []string  `json:"groups,omitempty"`
	Namespace string    `json:"namespace"`
	Started   time.Time `json:"started"`
	Seconds   float64   `json:"seconds"`
	Requests  int       `json:"requests"`
	// Writes counts the real writes that succeeded, deletes included.
	Writes int `json:"writes"`
	// Stored lists the dry runs that took effect, because something on the way dropped their dryRun.
	Stored []string `json:"stored,omitempty"`
	// APIServers is how many distinct processes answered, or 0 where that cannot be told.
	APIServers int `json:"apiServers,omitempty"`
	// Summary words the fields above in one line.
	Summary string `json:"summary"`
	// Limits says what this run could not see, and why.
	Limits []string `json:"limits"`
}

// Row is the state of one stage or gate.
type Row struct {
	// Number is absent for a gate.
	Number int     `json:"number,omitempty"`
	ID     StageID `json:"id"`
	Status Status  `json:"status"`
	// Partial marks an unknown stage of which one part works, while another was not tested.
	Partial bool `json:"partial,omitempty"`
	// Seconds is the most that one request spent there, net of the round trip. It is absent when not measured.
	Seconds *float64 `json:"seconds,omitempty"`
	Basis   Basis    `json:"basis,omitempty"`
	Summary string   `json:"summary"`
}

// Unseen reports a stage of which nothing is known.
func (r Row) Unseen() bool { return r.Status == Unknown && !r.Partial }

// Finding is one thing that is wrong, or may become so.
type Finding struct {
	// ID names the check.
	ID     string  `json:"id"`
	Stage  StageID `json:"stage"`
	Status Status  `json:"status"`
	// Culprit is the webhook, policy, plugin, priority level, APIService or other thing to blame.
	Culprit  string   `json:"culprit"`
	Summary  string   `json:"summary"`
	Basis    Basis    `json:"basis"`
	Evidence []string `json:"evidence"`
	// Next are shell commands that only read.
	Next []string `json:"next"`
	// Candidates are stage ids or names, the likeliest first, where the evidence cannot choose. Culprit is then empty.
	Candidates []string `json:"candidates"`
	// Policies are those inside a policy engine that refuse or are slow.
	Policies []Policy `json:"policies"`
	// Mitigations change the cluster, while Next only reads. We never run them.
	Mitigations []Mitigation `json:"mitigations"`
	// Began is when Prometheus first shows a live run's cause, if it was asked and does.
	Began time.Time `json:"began,omitzero"`
	// SymptomOf is the id of the finding that explains this one.
	SymptomOf string `json:"symptomOf,omitempty"`
	// Ignored findings were accepted with --ignore, and count toward no status.
	Ignored bool `json:"ignored,omitempty"`
	// Hazard marks a warning about something that hurts nothing yet.
	Hazard bool `json:"hazard,omitempty"`
	// Unmet marks a warning about something that no object of the manifest meets.
	Unmet bool `json:"unmet,omitempty"`
	// Nodes are those that it holds, in a drain of several.
	Nodes []string `json:"nodes,omitempty"`
	// Intermittent marks a finding that only some tries of a request met.
	Intermittent bool `json:"intermittent,omitempty"`
}

// Policy is one policy, or one rule of it, inside a policy engine.
type Policy struct {
	Name string `json:"name"`
	Rule string `json:"rule,omitempty"`
	// Message is that of a refusal, and Seconds the time of a slow rule.
	Message string   `json:"message,omitempty"`
	Seconds *float64 `json:"seconds,omitempty"`
}

func publishPolicies(found []finding.Policy) []Policy {
	policies := []Policy{}
	for _, policy := range found {
		policies = append(policies, Policy(policy))
	}
	return policies
}

// Mitigation is a shell command that would relieve a fault, what it risks, and the command that takes it back.
// A command may have several lines.
type Mitigation struct {
	Command string `json:"command"`
	Risk    string `json:"risk"`
	Undo    string `json:"undo"`
}

// Storage is how much etcd holds.
type Storage struct {
	Bytes int64 `json:"bytes"`
	// Largest are ranked by their size from Kubernetes 1.34, and by their number before.
	Largest []StoredKind `json:"largest"`
	Summary string       `json:"summary"`
}

// StoredKind is the objects of one resource. Bytes is the apiserver's estimate, where it has one.
type StoredKind struct {
	Resource string `json:"resource"`
	Objects  int    `json:"objects"`
	Bytes    int64  `json:"bytes,omitempty"`
}

// PastTrouble is a count since the apiserver started.
type PastTrouble struct {
	Stage   StageID  `json:"stage"`
	Summary string   `json:"summary"`
	Next    []string `json:"next"`
}

// WebhookStatus is one admission webhook and what the run saw of it.
type WebhookStatus struct {
	Name           string  `json:"name"`
	Configuration  string  `json:"configuration"`
	Stage          StageID `json:"stage"`
	FailurePolicy  string  `json:"failurePolicy"`
	TimeoutSeconds float64 `json:"timeoutSeconds"`
	// Calls and Seconds, their mean, come from the apiserver's metrics and include other clients' requests.
	Calls   int      `json:"calls,omitempty"`
	Seconds *float64 `json:"seconds,omitempty"`
	// HandlerSeconds is the mean by the webhook's own metrics.
	HandlerSeconds *float64 `json:"handlerSeconds,omitempty"`
	Exercised      bool     `json:"exercised"`
	// Summary says what reached the webhook, or why nothing did.
	Summary string `json:"summary"`
}

// ProbeResult is one request, with the id under which the audit log has it.
type ProbeResult struct {
	Name    string    `json:"name"`
	Method  string    `json:"method"`
	Path    string    `json:"path"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// Code is absent when no answer came.
	Code    int    `json:"code,omitempty"`
	AuditID string `json:"auditID"`
}

// Rows returns the stages and gates in the order in which they are drawn.
func (r *Report) Rows() []Row {
	order := stage.All()
	rows := slices.Concat(r.Stages, r.Gates)
	slices.SortFunc(rows, func(a, b Row) int { return slices.Index(order, a.ID) - slices.Index(order, b.ID) })
	return rows
}

// Reaches reports whether a finding is at least as bad as level, leaving out those that are ignored or unmet.
// Unknown is also reached by a report that leaves its question open.
func (r *Report) Reaches(level Status) bool {
	counts := func(f Finding) bool { return !f.Ignored && !f.Unmet && !finding.Worse(level, f.Status) }
	return slices.ContainsFunc(r.Findings, counts) || level == Unknown && r.undecided()
}

func (r *Report) undecided() bool {
	if r.Incomplete || slices.ContainsFunc(r.Objects, func(o ObjectResult) bool { return o.Status == Unknown }) {
		return true
	}
	// An ignored refusal also makes the status Unknown.
	return r.Status == Unknown && !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Ignored })
}

func seconds(d time.Duration) *float64 {
	rounded := float64(d.Microseconds()) / 1e6
	return &rounded
}

func whole(count float64) int { return int(math.Round(count)) }
