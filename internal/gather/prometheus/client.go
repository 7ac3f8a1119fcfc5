// Package prometheus reads what a Prometheus, or a store with its query API, recorded of the apiservers. It judges nothing.
package prometheus

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Server is a way to a Prometheus. It is the api.Client under client_golang's query API.
type Server struct {
	// name holds no credentials.
	name     string
	get      func(ctx context.Context, endpoint string, query url.Values) (code int, body []byte, err error)
	redactor *redact.Redactor
	// partial is set once VictoriaMetrics has marked an answer so, which it does in a field of its own.
	partial atomic.Bool
	// strict is set once it has refused a parameter that only VictoriaMetrics knows, as Google's does.
	strict atomic.Bool
	// otherWay is the advice for a server that has never answered.
	otherWay string
	answered atomic.Bool
}

var markedPartial = regexp.MustCompile(`^\{[^{]*"isPartial": ?true`)

// URL leaves the server's own address to get.
func (s *Server) URL(endpoint string, _ map[string]string) *url.URL { return &url.URL{Path: endpoint} }

// Do sends the library's POST as a GET, which is all that the apiserver's proxy is asked for, and all that some gateways pass.
func (s *Server) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	if err := request.ParseForm(); err != nil {
		return nil, nil, err
	}
	if !s.strict.Load() {
		// VictoriaMetrics would move the steps to where its cache has them.
		request.Form.Set("nocache", "1")
	}
	code, body, err := s.get(ctx, request.URL.Path, request.Form)
	if code == http.StatusBadRequest && !s.answered.Load() && !s.strict.Swap(true) {
		request.Form.Del("nocache")
		code, body, err = s.get(ctx, request.URL.Path, request.Form)
	}
	if err == nil && code != http.StatusOK {
		err = s.refusal(code, body)
	}
	if err != nil {
		// With no response, the library does not try again.
		return nil, nil, err
	}
	s.answered.Store(true)
	if markedPartial.Match(body) {
		s.partial.Store(true)
	}
	return &http.Response{StatusCode: code}, body, nil
}

const longestRefusal = 300

func (s *Server) refusal(code int, body []byte) error {
	hint := ""
	switch {
	case code == http.StatusForbidden && (amazonHost.MatchString(s.name) || bytes.Contains(body, []byte("Missing Authentication Token"))):
		hint = "; " + sigV4Advice(s.name)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		hint = "; see --prometheus-token-file, --prometheus-header and --prometheus-http-config"
	case code == http.StatusNotFound:
		hint = "; the address must end where /api/v1 begins, which is /prometheus in Mimir and /select/0/prometheus in vmselect"
	case code < http.StatusBadRequest:
		hint = "; redirects are not followed, and this may be a login page"
	}
	var answer struct{ Error string }
	if json.Unmarshal(body, &answer) != nil && !bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) {
		answer.Error = string(body)
	}
	if strings.Contains(answer.Error, "too many samples") || strings.Contains(answer.Error, "exceed") {
		hint = "; shorten the range"
	}
	said := text.Shorten(strings.Join(strings.Fields(s.redactor.Text(answer.Error)), " "), longestRefusal)
	return fmt.Errorf("it answered %d %s%s", code, cmp.Or(said, http.StatusText(code)), hint)
}

var amazonHost = regexp.MustCompile(`//aps-workspaces\.([a-z0-9-]+)\.`)

// sigV4Advice leaves the signing to Amazon's proxy, which finds the user's credentials as the AWS CLI does.
func sigV4Advice(name string) string {
	address, err := url.Parse(name)
	if err != nil {
		return "it needs SigV4"
	}
	region := "REGION"
	if parts := amazonHost.FindStringSubmatch(name); parts != nil {
		region = parts[1]
	}
	proxy := command.New("aws-sigv4-proxy --name aps --region %s --host %s --port 127.0.0.1:8005", region, address.Host)
	return fmt.Sprintf("it needs SigV4: run `%s`, and pass --prometheus=http://127.0.0.1:8005%s", proxy, address.EscapedPath())
}
