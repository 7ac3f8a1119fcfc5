package explain

import (
	"bytes"
	"fmt"
	"io"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"
	"time"
)

// endless repeats a template, each time with new numbers in place of its marks, and notes the peak of memory.
type endless struct {
	template []byte
	marks    []int
	rest     []byte
	serial   int
	peak     uint64
}

const mark = "@@@@@@@@"

func repeating(template string) *endless {
	e := &endless{template: []byte(template)}
	for at := 0; ; at += len(mark) {
		next := bytes.Index(e.template[at:], []byte(mark))
		if next < 0 {
			return e
		}
		at += next
		e.marks = append(e.marks, at)
	}
}

func (e *endless) Read(p []byte) (int, error) {
	if len(e.rest) == 0 {
		e.serial++
		number := fmt.Sprintf("%08d", e.serial)
		for _, at := range e.marks {
			copy(e.template[at:], number)
		}
		e.rest = e.template
		memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		metrics.Read(memory)
		e.peak = max(e.peak, memory[0].Value.Uint64()-memory[1].Value.Uint64())
	}
	n := copy(p, e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

func benchmarkLog(b *testing.B, template string, size int64) {
	input := repeating(template)
	debug.FreeOSMemory()
	b.SetBytes(size)
	for b.Loop() {
		e := New(Options{})
		if err := e.Read(io.LimitReader(input, size)); err != nil || len(e.Report().Explanations) == 0 {
			b.Fatal("nothing explained: ", err)
		}
	}
	b.ReportMetric(float64(input.peak)/1e6, "peak-MB")
}

// BenchmarkAuditLog reads 1 GB. Of its requests, 10% fail with a message never seen before, 5% are slow and 10% have a body.
func BenchmarkAuditLog(b *testing.B) { benchmarkLog(b, busyAuditLog(), 1e9) }

// BenchmarkAuditExport reads 200 MB of the same events in CloudWatch's batches, with no line break.
func BenchmarkAuditExport(b *testing.B) {
	events := strings.Split(strings.TrimSpace(busyAuditLog()), "\n")
	benchmarkLog(b, `{"logEvents":[`+joined(events, `{"id":"1","timestamp":1,"message":%q}`, ",")+"]}", 2e8)
}

func busyAuditLog() string {
	var requests []request
	for i := range 1000 {
		r := request{id: fmt.Sprintf("%s-0000-4000-8000-%012d", mark, i), user: fmt.Sprint("system:serviceaccount:shop:app-", i%200), took: time.Millisecond}
		r.annotations = map[string]string{"authorization.k8s.io/decision": "allow", "authorization.k8s.io/reason": `RBAC: allowed by RoleBinding "app/shop" of Role "app"`}
		switch i % 20 {
		case 0:
			r.code, r.message = 409, fmt.Sprintf(`Operation cannot be fulfilled on pods "p%s-%d": the object has been modified; please apply your changes to the latest version and try again`, mark, i)
		case 1:
			r.code, r.message = 403, fmt.Sprintf(`pods "p%s-%d" is forbidden: User %q cannot get resource "pods" in API group "" in the namespace "shop"`, mark, i, r.user)
		case 2:
			r.annotations = latencies("total", "1.2s", "etcd", "900ms", "mutating-webhook", "250ms")
		case 3, 4:
			r.body = `{"kind":"Pod","spec":{"containers":[` + strings.Repeat(`{"name":"app","image":"registry.test/app:1","ports":[{"containerPort":8080}]},`, 30) + `{}]}}`
		}
		requests = append(requests, r)
	}
	return logOf(requests...)
}

// BenchmarkTextLog reads 100 MB of a controller's log in which one line in fifty is an API error.
func BenchmarkTextLog(b *testing.B) {
	const header = "I0101 10:00:00.000000       1 controller.go:118] "
	ordinary := header + `"Reconciled" controller="cart" namespace="shop" name="cart-` + mark + `" duration="12ms" result="unchanged"` + "\n"
	failure := fmt.Sprintf("%s\"Reconciler error\" err=%q\n", header, badCertificate)
	benchmarkLog(b, strings.Repeat(strings.Repeat(ordinary, 49)+failure, 100), 1e8)
}
