package replay

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// The apiserver takes objects of 3 MiB, which JSON's escapes can make larger.
const largestEvent = 16 << 20

// query selects the objects to watch.
type query struct {
	resource catalog.Resource
	// name is empty for all objects that match the label selector.
	namespace, name, selector string
	metadataOnly              bool
	// asCaller leaves out --as.
	asCaller bool
}

func (q query) request() apiclient.Request {
	request := apiclient.List(q.resource.GroupVersionResource, q.namespace)
	if q.name != "" {
		request = request.With("fieldSelector", fields.OneTermEqualSelector("metadata.name", q.name).String())
	}
	if q.selector != "" {
		request = request.With("labelSelector", q.selector)
	}
	request.AsCaller = q.asCaller
	return request
}

func (q query) probe(request apiclient.Request) sender.Probe {
	p := sender.NewProbe(evidence.ProbeReplay, request.Access().String(), request)
	p.Unbudgeted = true
	return p
}

// Refusal is a request that got no successful answer.
type Refusal struct {
	Access evidence.Access
	apiclient.Response
}

func (r *Refusal) Error() string {
	if r.Forbidden() {
		return "needs permission to " + r.Access.String()
	}
	return fmt.Sprintf("could not %s: %v", r.Access, r.Err())
}

// Forbidden reports whether the user lacks the permission.
func (r *Refusal) Forbidden() bool { return r.Answered() && r.Code == http.StatusForbidden }

// expired says that the server no longer has the version that a watch asked for.
type expired struct {
	// oldest is the oldest that it would take. It is 0 if etcd answered and not a watch cache.
	oldest uint64
}

func (expired) Error() string { return "the watch cache has moved on" }

var tooOld = regexp.MustCompile(`^too old resource version: \d+ \((\d+)\)`)

// number is 0 for a resourceVersion that is none, as an aggregated server's may be.
func number(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return n
}

// watcher is one watch request.
type watcher struct {
	query
	from uint64
	// receive is given each version, and each bookmark. It returns false to end the watch.
	receive func(revision.Version) bool
	// silence says how long a pause ends the watch, since nothing marks the end of a replay. It may be nil.
	silence func() time.Duration
}

// watchEnd is how a watch that had no error ended.
type watchEnd struct {
	// silent is true if a pause ended it.
	silent bool
	// date is the server's time when it began.
	date time.Time
}

func (w watcher) run(ctx context.Context, through *sender.Sender) (end watchEnd, err error) {
	request := w.request().With("watch", "true").With("resourceVersion", strconv.FormatUint(w.from, 10))
	if w.metadataOnly {
		request = request.Accepting(apiclient.Metadata)
	}
	if w.silence == nil {
		request = request.With("allowWatchBookmarks", "true")
	} else {
		// A gateway that buffers answers passes nothing on until the server ends the watch.
		request = request.With("timeoutSeconds", "1")
	}
	watching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p, began := w.probe(request), time.Now()
	// A watch with no end would hold its seat for good.
	p.Urgent = w.silence == nil
	p.Read = func(response *http.Response) error {
		var body io.Reader = response.Body
		if w.silence != nil {
			// A server or a link that is slow to answer is slow between events too.
			slack := 2 * time.Since(began)
			body = &impatientReader{Reader: body, wait: func() time.Duration { return w.silence() + slack }, giveUp: func() { stop(errSilent) }}
		}
		err = w.readEvents(body)
		if end.silent = errors.Is(context.Cause(watching), errSilent); end.silent {
			err = nil
		}
		// To be told that a version is too old, or to stop listening, is no failure of the request.
		if errors.As(err, &expired{}) {
			return nil
		}
		return err
	}
	response := through.Send(watching, p)
	end.date = response.Date
	if !response.OK() {
		return end, &Refusal{request.Access(), response}
	}
	return end, err
}

var errSilent = errors.New("the watch fell silent")

// readEvents relies on the apiserver to put each event on one line.
func (w watcher) readEvents(body io.Reader) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, largestEvent)
	for lines.Scan() {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := json.Unmarshal(lines.Bytes(), &event); err != nil {
			return errors.Join(lines.Err(), errors.New("the answer is not a stream of watch events"))
		}
		if event.Type == watch.Error {
			return watchError(event.Object)
		}
		version, err := decodeVersion(w.resource.Kind, event.Object)
		if err != nil {
			return err
		}
		version.Event = event.Type
		if !w.receive(version) {
			return nil
		}
	}
	return lines.Err()
}

func decodeVersion(kind string, object []byte) (revision.Version, error) {
	var decoded struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	if json.Unmarshal(object, &decoded) != nil {
		return revision.Version{}, errors.New("the answer holds something that is not an object")
	}
	// Only the copy in JSON is ever read, and these can be as large as the object.
	decoded.Metadata.Annotations = nil
	return revision.Version{Kind: kind, Meta: decoded.Metadata, JSON: object}, nil
}

func watchError(object []byte) error {
	var status metav1.Status
	_ = json.Unmarshal(object, &status)
	if status.Code != http.StatusGone {
		return errors.New(redact.Text(status.Message))
	}
	if match := tooOld.FindStringSubmatch(status.Message); match != nil {
		return expired{number(match[1])}
	}
	return expired{}
}

// impatientReader gives up when no new line begins in time. In the middle of a line it waits.
type impatientReader struct {
	io.Reader
	wait    func() time.Duration
	giveUp  func()
	midLine bool
}

func (r *impatientReader) Read(p []byte) (int, error) {
	if !r.midLine {
		defer time.AfterFunc(r.wait(), r.giveUp).Stop()
	}
	n, err := r.Reader.Read(p)
	if n > 0 {
		r.midLine = p[n-1] != '\n'
	}
	return n, err
}
