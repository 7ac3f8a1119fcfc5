package load

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// dump is the requests that one apiserver had in flight at one moment.
type dump struct {
	requests []request
	// at is that moment by the server's clock.
	at         time.Time
	unreadable int
	// samplers are the users who were reading the dump: we, and anyone else who runs top.
	samplers []string
}

type request struct {
	kind
	path, object string
	seats        int
	// started is zero while the request is queued.
	arrived, started time.Time
}

// kind is what the requests of one activity have in common.
type kind struct {
	user, level, schema, version string
	access                       evidence.Access
}

func (r request) queued() bool { return r.started.IsZero() }

// columns are those of dump_requests from 1.29 to 1.37, in its spelling.
var columns = []string{
	"PriorityLevelName", "FlowSchemaName", "QueueIndex", "RequestIndexInQueue", "FlowDistingsher", "ArriveTime", "InitialSeats",
	"FinalSeats", "AdditionalLatency", "StartTime",
	"UserName", "Verb", "APIPath", "Namespace", "Name", "APIVersion", "Resource", "SubResource",
}

// The server quotes nothing, and any client chooses its own path, so a cell may hold commas, tabs and line breaks.
// A row is therefore cut where the header's columns begin. Where a tab or a line break has spoilt the alignment, it is cut by its form.
const (
	gap       = `,[ \t]+`
	padding   = `,(?: {2,}|\t)`
	timestamp = `\d{4}-[\d:.TZ-]+`
	rowStart  = `^(?P<PriorityLevelName>\S+)` + gap + `(?P<FlowSchemaName>\S+)` + gap + `-?\d+` + padding + `-?\d+` + padding
)

var (
	beginsRow = text.Lazy(rowStart)
	rowForm   = text.Lazy(`(?s)` + rowStart + `(?P<FlowDistingsher>.*?)` + strings.Join([]string{
		``, `(?P<ArriveTime>` + timestamp + `)`, `(?P<InitialSeats>\d+)`, `\d+`, `\S+`, `(?P<StartTime>` + timestamp + `)`,
		`(?P<UserName>.*?)`, `(?P<Verb>[a-z-]*)`, `(?P<APIPath>/.*?)`, `(?P<Namespace>[^,]*)`, `(?P<Name>.*?)`,
		`(?P<APIVersion>[^,]*)`, `(?P<Resource>[^,]*)`, `(?P<SubResource>[^,]*)$`,
	}, gap))
)

// cells looks a row's cell up by its column.
type cells func(column string) string

func parseDump(body string) (d dump, err error) {
	header, rest, _ := strings.Cut(body, "\n")
	table := readHeader(header)
	if slices.ContainsFunc(columns, func(column string) bool { return !slices.Contains(table.names, column) }) {
		return d, errors.New("the answer is not a table of requests with their details")
	}
	for _, row := range splitRows(rest) {
		r, ok := readRequest(table.cut(row))
		if !ok {
			r, ok = readRequest(cutByForm(row))
		}
		if !ok {
			d.unreadable++
			continue
		}
		d.requests = append(d.requests, r)
		if r.path == clientload.DumpPath {
			d.samplers = append(d.samplers, r.user)
		}
		// Our own request is in the table, and has only just started.
		if r.started.After(d.at) {
			d.at = r.started
		}
	}
	return d, nil
}

// splitRows keeps a line that does not begin a row with the one before it.
func splitRows(table string) (rows []string) {
	begin, end := 0, 0
	for line := range strings.Lines(table) {
		if end > 0 && beginsRow().MatchString(line) {
			rows, begin = append(rows, table[begin:end-1]), end
		}
		end += len(line)
	}
	if end > 0 {
		rows = append(rows, strings.TrimSuffix(table[begin:], "\n"))
	}
	return rows
}

// layout is the header's columns, and the character at which each begins.
type layout struct {
	names  []string
	starts []int
}

func readHeader(header string) (l layout) {
	at := 0
	for part := range strings.SplitSeq(header, ",") {
		name := strings.TrimLeft(part, " ")
		l.names = append(l.names, name)
		l.starts = append(l.starts, at+len(part)-len(name))
		at += len(part) + len(",")
	}
	return l
}

// cut is nil for a row that is not aligned with the header.
func (l layout) cut(row string) cells {
	characters, last := []rune(row), len(l.starts)-1
	if len(characters) < l.starts[last] || strings.ContainsAny(row, "\n\t") {
		return nil
	}
	values := make([]string, len(l.starts))
	for i := range last {
		padded := string(characters[l.starts[i]:l.starts[i+1]])
		value, ended := strings.CutSuffix(strings.TrimRight(padded, " "), ",")
		if !ended || !strings.HasSuffix(padded, " ") {
			return nil
		}
		values[i] = value
	}
	values[last] = string(characters[l.starts[last]:])
	if strings.Contains(values[last], ",") {
		// A comma and a tab in some cell have made a column too many.
		return nil
	}
	return func(column string) string { return values[slices.Index(l.names, column)] }
}

func cutByForm(row string) cells {
	found := rowForm().FindStringSubmatch(row)
	if found == nil {
		return nil
	}
	cell := func(column string) string { return found[rowForm().SubexpIndex(column)] }
	// A user's name may itself look like further cells. Flows by user repeat the name where it cannot be mistaken.
	if user := strings.TrimSpace(cell("FlowDistingsher")); strings.HasPrefix(user, cell("UserName")+",") {
		if again := rowForm().FindStringSubmatch(strings.ReplaceAll(row, user, "user")); again != nil {
			found = again
			found[rowForm().SubexpIndex("UserName")] = user
		}
	}
	return cell
}

const (
	// No valid name is longer: an object's has at most 253 characters, and its namespace's 63.
	longestName = 320
	// This tells /apis/apps/v1 from /openapi/v3, and keeps the paths of a scanner from being counted one by one.
	urlSegments = 3
)

func readRequest(cell cells) (r request, ok bool) {
	if cell == nil {
		return r, false
	}
	// Copied, since a part of the table would keep all of it in memory.
	name := func(column string) string {
		return strings.Clone(text.Shorten(strings.ToValidUTF8(cell(column), "\ufffd"), longestName))
	}
	var arrivedErr, startedErr, seatsErr error
	r.arrived, arrivedErr = time.Parse(time.RFC3339Nano, cell("ArriveTime"))
	r.started, startedErr = time.Parse(time.RFC3339Nano, cell("StartTime"))
	r.seats, seatsErr = strconv.Atoi(cell("InitialSeats"))
	r.user, r.level, r.schema = name("UserName"), name("PriorityLevelName"), name("FlowSchemaName")
	r.path, r.access = name("APIPath"), evidence.Access{Verb: name("Verb"), Resource: name("Resource")}
	if r.access.Resource == "" {
		segments := strings.Split(r.path, "/")
		r.access.URL = strings.Join(segments[:min(len(segments), 1+urlSegments)], "/")
	} else {
		served, _ := schema.ParseGroupVersion(name("APIVersion"))
		r.access.Group, r.version, r.access.Subresource = served.Group, served.Version, name("SubResource")
	}
	if r.object = name("Name"); r.object != "" && cell("Namespace") != "" && r.access.Resource != "namespaces" {
		r.object = name("Namespace") + "/" + r.object
	}
	return r, errors.Join(arrivedErr, startedErr, seatsErr) == nil && strings.HasPrefix(r.path, "/")
}

// withoutSampling drops what sampling itself sends. The same user's other requests stay: a runaway script may share our kubeconfig.
func (d dump) withoutSampling() dump {
	return d.without(func(r request) bool {
		return slices.Contains(d.samplers, r.user) && slices.Contains([]string{clientload.DumpPath, scraping.MetricsPath, scraping.IdentityPath}, r.path)
	})
}

func (d dump) without(drop func(request) bool) dump {
	d.requests = slices.DeleteFunc(slices.Clone(d.requests), drop)
	return d
}
