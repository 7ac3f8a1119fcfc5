package explain

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"sigs.k8s.io/yaml"
)

func sampleEvents() []string {
	return strings.Split(strings.TrimSpace(logOf(
		request{code: 500, message: badCertificate, body: `{"items":[{"a":"} etcdserver: no leader {"}]}`},
		request{code: 200, took: 2 * time.Second, annotations: latencies("total", "2s", "validating-webhook", "1.9s")},
		request{code: 403, verb: "list", user: "bob", annotations: map[string]string{"authorization.k8s.io/decision": "forbid"}},
	)), "\n")
}

// joined formats each event, and joins them.
func joined(events []string, format, separator string) string {
	formatted := make([]string, len(events))
	for i, event := range events {
		formatted[i] = fmt.Sprintf(format, event)
	}
	return strings.Join(formatted, separator)
}

func indented(document string) string {
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(document), "", "  "); err != nil {
		panic(err)
	}
	return out.String() + "\n"
}

func mapped(events []string, convert func(string) string) (converted []string) {
	for _, event := range events {
		converted = append(converted, convert(event))
	}
	return converted
}

func aksTableRow(cell string) func(string) string {
	return func(event string) string {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal([]byte(event), &fields)
		return fmt.Sprintf(`{"AuditId":%s,"Stage":%s,"RequestUri":%s,"Verb":%s,"UserAgent":%s,"RequestReceivedTime":%s,"StageReceivedTime":%s,`+
			`"User":`+cell+`,"ObjectRef":`+cell+`,"ResponseStatus":`+cell+`,"Annotations":`+cell+`,"ResponseObject":"None"}`,
			fields["auditID"], fields["stage"], fields["requestURI"], fields["verb"], fields["userAgent"], fields["requestReceivedTimestamp"],
			fields["stageTimestamp"], fields["user"], fields["objectRef"], fields["responseStatus"], fields["annotations"])
	}
}

func asYAML(document string) string {
	converted, err := yaml.JSONToYAML([]byte(document))
	if err != nil {
		panic(err)
	}
	return string(converted)
}

func aksCSV(events []string, delimiter rune) string {
	var out strings.Builder
	table := csv.NewWriter(&out)
	table.Comma = delimiter
	columns := strings.Fields("Verb AuditId Stage RequestUri User UserAgent ObjectRef ResponseStatus Annotations RequestReceivedTime StageReceivedTime")
	_ = table.Write(columns)
	for _, row := range mapped(events, aksTableRow("%q")) {
		var cells map[string]string
		_ = json.Unmarshal([]byte(row), &cells)
		_ = table.Write(mapped(columns, func(column string) string { return cells[column] }))
	}
	table.Flush()
	return out.String()
}

func exports(events []string) map[string]string {
	list := func(format string) string { return "[" + joined(events, format, ",") + "]" }
	cloudWatch := `{"events":` + list(`{"logStreamName":"kube-apiserver-audit-1","timestamp":1,"message":%q}`) + `,"searchedLogStreams":[],"nextToken":"a"}`
	batch := `{"messageType":"DATA_MESSAGE","subscriptionFilters":["a"],"logEvents":[{"id":"1","timestamp":1,"message":%q}]}`
	return map[string]string{
		"array":                     list("%s"),
		"indented array":            indented(list("%s")),
		"indented events":           strings.Join(mapped(events, indented), ""),
		"indented EventList":        indented(`{"kind":"EventList","items":` + list("%s") + `}`),
		"filter-log-events":         indented(cloudWatch),
		"on one line":               cloudWatch,
		"as text":                   joined(events, "EVENTS\t1\t2\tkube-apiserver-audit-1\t%s\t3\n", "") + "SEARCHEDLOGSTREAMS\tkube-apiserver-audit-1\tTrue\n",
		"messages alone":            indented(list("%q")),
		"messages as text":          joined(events, "%s", "\t"),
		"Insights":                  indented(`{"results":` + list(`[{"field":"@timestamp","value":"2031"},{"field":"@message","value":%q}]`) + `,"statistics":{"a":1}}`),
		"Insights' download":        indented(list(`{"@timestamp":"2031","@message":%s}`)),
		"Insights' CSV":             "@timestamp,@message\n" + joined(mapped(events, strings.NewReplacer(`"`, `""`).Replace), "2031,\"%s\"\n", ""),
		"subscription batches":      joined(events, batch, ""),
		"through Firehose":          zipped(strings.Join(mapped(events, func(e string) string { return zipped(fmt.Sprintf(batch, e)) }), "")),
		"Event Hub":                 `{"records":` + list(`{"category":"kube-audit","properties":{"log":%q}}`) + "}",
		"Event Hub, a line each":    joined(events, `{"records":[{"properties":{"log":%q}}]}`, "\n"),
		"properties as a string":    joined(mapped(events, func(e string) string { return fmt.Sprintf(`{"log":%q}`, e) }), `{"properties":%q}`, "\n"),
		"log_s":                     indented(list(`{"Category":"kube-audit","log_s":%q}`)),
		"AKSAudit":                  indented("[" + joined(mapped(events, aksTableRow("%q")), "%s", ",") + "]"),
		"AKSAudit, with objects":    joined(mapped(events, aksTableRow("%s")), "%s", "\n"),
		"AKSAudit as CSV":           aksCSV(events, ','),
		"AKSAudit with semicolons":  aksCSV(events, ';'),
		"AKSAudit, all in quotes":   strings.Replace(aksCSV(events, ','), "Verb,AuditId,", `"Verb","AuditId",`, 1),
		"AKSAudit as YAML":          asYAML("[" + joined(mapped(events, aksTableRow("%q")), "%s", ",") + "]"),
		"filter-log-events as YAML": asYAML(cloudWatch),
		"YAML documents":            joined(mapped(events, asYAML), "---\n%s", ""),
		"among another log's JSON":  `{"message":"started"}` + "\n" + joined(events, `{"message":%q}`, "\n"),
		"in a runtime's pieces": joined(mapped(events, func(e string) string {
			return e[:100] + "\n2031-01-01T10:00:00Z stdout F " + e[100:]
		}), "2031-01-01T10:00:00Z stdout P %s\n", ""),
	}
}

// findings leaves out where in the file things were.
func findings(report Report) Report {
	report.Lines = 0
	for i := range report.Explanations {
		report.Explanations[i].Line = 0
	}
	return report
}

func TestAnExportGivesTheFindingsOfThePlainLog(t *testing.T) {
	events := sampleEvents()
	want := findings(explained(t, strings.Join(events, "\n")))
	if len(want.Explanations) != len(events) {
		t.Fatalf("got %s", brief(want))
	}
	for name, export := range exports(events) {
		forms := []string{export}
		if name != "through Firehose" {
			forms = append(forms, "\ufeff"+strings.ReplaceAll(export, "\n", "\r\n"))
		}
		for _, form := range forms {
			e := New(Options{})
			if err := e.Read(iotest.OneByteReader(strings.NewReader(form))); err != nil {
				t.Fatal(name, err)
			}
			if got := findings(e.Report()); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %s, %+v, %q", name, brief(got), got.Audit, got.Notes)
			}
		}
	}
}

func TestAnExportMayBeOneLineOfAnySize(t *testing.T) {
	padding := fmt.Sprintf("%q", strings.Repeat("x", MaxLine/4))
	tooLong := fmt.Sprintf("%q", strings.Repeat("x", 2*MaxLine))
	events := strings.Split(strings.TrimSpace(logOf(
		request{body: padding}, request{body: padding}, request{body: tooLong}, request{body: padding}, request{body: padding}, request{body: padding},
	)), "\n")
	export := "[" + strings.Join(events, ",")
	report := explained(t, export[:len(export)-200])
	if report.Audit.Requests != 4 || !hasNote(report, "longer than") || !hasNote(report, "cut off") {
		t.Errorf("got %+v, %q", report.Audit, report.Notes)
	}
}

func TestCloudLoggingEntries(t *testing.T) {
	entry := func(id, method, resource, status, rest string) string {
		return fmt.Sprintf(`{"insertId":%q,"protoPayload":{"authenticationInfo":{"principalEmail":"ana"},"methodName":"io.k8s.%s",`+
			`"resourceName":%q,"serviceName":"k8s.io","status":%s},"timestamp":"2031-01-01T10:00:02Z"%s}`, id, method, resource, status, rest)
	}
	entries := []string{
		entry("a", "apps.v1.deployments.scale.patch", "apps/v1/namespaces/shop/deployments/cart/scale", `{"code":10}`, ""),
		entry("b", "core.v1.namespaces.update", "core/v1/namespaces/shop", `{}`,
			`,"labels":{"apiserver.latency.k8s.io/total":"2s","apiserver.latency.k8s.io/etcd":"2s"}`),
		entry("c", "core.v1.pods.exec.create", "core/v1/namespaces/shop/pods/cart/exec", `{}`, `,"operation":{"id":"c","first":true}`),
		entry("d", "get", "readyz", `{"code":13}`, ""),
	}
	for _, export := range []string{
		strings.Join(entries, "\n"), indented("[" + strings.Join(entries, ",") + "]"),
		joined(mapped(entries, asYAML), "---\n%s", ""),
	} {
		report := explained(t, export)
		audit := report.Audit
		got := fmt.Sprintln(audit.Requests, audit.Failures[0], audit.Failures[1].Resource, audit.Slowest[0].Time, audit.Slowest[0].Resource, audit.Slowest[0].Part)
		if want := "3 {concurrency [] 409 ana deployments.apps/scale 1} /readyz 2031-01-01T10:00:00.000000Z namespaces etcd\n"; got != want || !hasNote(report, "slow requests only") {
			t.Errorf("got %s, %q", got, report.Notes)
		}
	}
}

func TestAnExportOfATextLog(t *testing.T) {
	lines := strings.Split(webhookTrace+"\nE0101 10:00:05.000000 1 status.go:71] etcdserver: no leader", "\n")
	export := `{"events":[` + joined(lines, `{"logStreamName":"kube-apiserver-1","message":%q}`, ",") + "]}"
	if report := explained(t, export); brief(report) != "slow policy.shop.test x1, etcd-unavailable x1" || report.Audit != nil {
		t.Errorf("got %s", brief(report))
	}
}

func TestAnExportAmongTheWarningsOfItsCLI(t *testing.T) {
	const warning = "WARNING: The command \"query\" is in [preview].\nSee https://docs.test/a\n\n"
	events := sampleEvents()
	want := brief(explained(t, strings.Join(events, "\n")))
	for name, export := range exports(events) {
		if name == "through Firehose" {
			continue
		}
		report := explained(t, warning+export+"\n"+warning)
		if brief(report) != want || report.Audit.Requests != len(events) || !hasNote(report, "read as plain text") {
			t.Errorf("%s: got %s, %q", name, brief(report), report.Notes)
		}
	}
}

func TestAnExportThatIsCutOffSaysSo(t *testing.T) {
	events := sampleEvents()
	for name, export := range exports(events) {
		if name == "through Firehose" {
			continue
		}
		// A log of a record a line cannot show that whole lines are missing, so each cut is within the last record.
		from, to := strings.LastIndex(export, "bob"), strings.LastIndex(export, "forbid")
		for end := min(from, to); end > 0 && end < max(from, to); end += 31 {
			if report := explained(t, export[:end]); (report.Audit == nil || report.Audit.Requests < len(events)) && !hasNote(report, "cut off") {
				t.Errorf("%s, cut after %q: %q", name, export[end-30:end], report.Notes)
			}
		}
	}
	array := indented("[" + joined(mapped(events, aksTableRow("%q")), "%s", ",") + "]")
	for name, export := range map[string]string{
		"between records": array[:strings.LastIndex(array, "  {")],
		"at its start":    array[strings.Index(array, `    "Verb"`):],
		"in a cell":       strings.Replace(array, `:403`, `:40...`, 1),
	} {
		if report := explained(t, export); report.Audit.Requests != 2 || !hasNote(report, "cut off") {
			t.Errorf("%s: %d requests, %q", name, report.Audit.Requests, report.Notes)
		}
	}
}

func TestALayoutThatCannotBeReadIsNamed(t *testing.T) {
	for name, export := range map[string]string{
		"az -o table": "AuditId    Stage             Verb\n-------    ----------------  ----\n1          ResponseComplete  list\n",
		"az -o tsv":   "1\tResponseComplete\tlist\n",
		"flat CSV":    "insertId,protoPayload.methodName\n1,io.k8s.core.v1.pods.list\n",
		"query API":   indented(`{"tables":[{"columns":[{"name":"AuditId"},{"name":"Stage"}],"rows":[["1","ResponseComplete"]]}]}`),
		"few columns": indented(`[{"AuditId":"1","Verb":"list"}]`),
	} {
		if report := explained(t, export); !hasNote(report, "layout that cannot be read") {
			t.Errorf("%s: %q", name, report.Notes)
		}
	}
}

func TestTimesOfTheAzurePortal(t *testing.T) {
	const table = "AuditId,Stage,Verb,ResponseStatus,RequestReceivedTime [UTC],StageReceivedTime [UTC]\n" +
		`1,ResponseComplete,list,"{""code"":200}",%q,%q`
	if report := explained(t, fmt.Sprintf(table, "1/31/2031, 3:00:00.100 PM", "1/31/2031, 3:00:02.100 PM")); report.Audit.SlowSeconds != 2 {
		t.Errorf("%+v", report.Audit)
	}
	if report := explained(t, fmt.Sprintf(table, "2031-01-31 15:00:00+0100", "2031-01-31 14:00:02")); report.Audit.SlowSeconds != 2 {
		t.Errorf("%+v", report.Audit)
	}
	if report := explained(t, fmt.Sprintf(table, "31.01.2031 15:00", "31.01.2031 15:00")); !hasNote(report, "no time in the form") {
		t.Errorf("%q", report.Notes)
	}
}
