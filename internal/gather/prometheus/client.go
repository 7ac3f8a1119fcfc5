// Package prometheus reads what a Prometheus, or a store with its query API, recorded of the apiservers. It judges nothing.
package prometheus

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/common/config"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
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
}

var markedPartial = regexp.MustCompile(`^\{[^{]*"isPartial": ?true`)

// URL leaves the server's own address to get.
func (s *Server) URL(endpoint string, _ map[string]string) *url.URL { return &url.URL{Path: endpoint} }

// Do sends the library's POST as a GET, which is all that the apiserver's proxy is asked for, and all that some gateways pass.
func (s *Server) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	if err := request.ParseForm(); err != nil {
		return nil, nil, err
	}
	// VictoriaMetrics would move the steps to where its cache has them.
	request.Form.Set("nocache", "1")
	code, body, err := s.get(ctx, request.URL.Path, request.Form)
	if err == nil && code != http.StatusOK {
		err = s.refusal(code, body)
	}
	if err != nil {
		// With no response, the library does not try again.
		return nil, nil, err
	}
	if markedPartial.Match(body) {
		s.partial.Store(true)
	}
	return &http.Response{StatusCode: code}, body, nil
}

const longestRefusal = 300

func (s *Server) refusal(code int, body []byte) error {
	hint := ""
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		hint = "; see --prometheus-token-file and --prometheus-header"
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

// Access is what a Prometheus at a URL may ask for. Nothing else is sent to it.
type Access struct {
	TokenFile, CAFile string
	// Headers are written "Name: value".
	Headers []string
}

// AtURL prepares the way to an http or https address, and dials nothing.
func AtURL(address string, access Access) (*Server, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--prometheus: that is not a valid http or https URL")
	}
	header, err := access.header()
	if err != nil {
		return nil, err
	}
	client, err := access.client()
	if err != nil {
		return nil, fmt.Errorf("--prometheus-ca-file: %w", err)
	}
	get := func(ctx context.Context, endpoint string, query url.Values) (int, []byte, error) {
		target := base.JoinPath(endpoint)
		target.RawQuery = strings.TrimPrefix(base.RawQuery+"&"+query.Encode(), "&")
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
		if err != nil {
			return 0, nil, errors.Unwrap(err)
		}
		request.Header = header.Clone()
		response, err := client.Do(request)
		if errors.As(err, new(x509.UnknownAuthorityError)) {
			return 0, nil, fmt.Errorf("%w; see --prometheus-ca-file", errors.Unwrap(err))
		}
		if err != nil {
			// The wrapping would only add the URL.
			return 0, nil, errors.Unwrap(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(io.LimitReader(response.Body, apiclient.MaxBody+1))
		if len(body) > apiclient.MaxBody {
			return 0, nil, fmt.Errorf("an answer is larger than the limit of %s", text.Bytes(apiclient.MaxBody))
		}
		return response.StatusCode, body, err
	}
	redactor := redact.New()
	redactor.LearnCredentials(credentialsOf(base, header)...)
	return &Server{name: base.Scheme + "://" + base.Host + redact.Path(strings.TrimSuffix(base.Path, "/")), get: get, redactor: redactor}, nil
}

// client follows no redirect, since one could take the headers anywhere. It sends a URL's name and password as basic auth.
func (a Access) client() (*http.Client, error) {
	settings := config.HTTPClientConfig{EnableHTTP2: true}
	settings.ProxyFromEnvironment = true
	if a.CAFile != "" {
		// The library would read the file again for each request, which a pipe does not allow.
		ca, err := os.ReadFile(a.CAFile)
		if err != nil {
			return nil, err
		}
		settings.TLSConfig.CA = string(ca)
	}
	return config.NewClientFromConfig(settings, "", config.WithUserAgent("kubectl-reqpath"))
}

func (a Access) header() (http.Header, error) {
	header := http.Header{}
	for _, line := range a.Headers {
		name, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New(`--prometheus-header: write it as "Name: value"`)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	if a.TokenFile == "" {
		return header, nil
	}
	token, err := readToken(a.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("--prometheus-token-file: %w", err)
	}
	header.Set("Authorization", "Bearer "+token)
	return header, nil
}

// No server takes a longer header.
const longestToken = 64 << 10

func readToken(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), longestToken))
	if err != nil {
		return "", err
	}
	words := strings.Fields(string(content))
	if len(words) != 1 || len(content) == longestToken || !httpguts.ValidHeaderFieldValue(words[0]) {
		return "", fmt.Errorf("%s must hold one token and nothing else", path)
	}
	return words[0], nil
}

// credentialsOf lists all that may admit us, for gateways that echo the request in their answer.
func credentialsOf(address *url.URL, header http.Header) []string {
	password, _ := address.User.Password()
	basic := base64.StdEncoding.EncodeToString([]byte(address.User.Username() + ":" + password))
	all := []string{cmp.Or(password, address.User.Username()), basic}
	for _, values := range slices.Concat(slices.Collect(maps.Values(header)), slices.Collect(maps.Values(address.Query()))) {
		for _, value := range values {
			all = append(all, strings.Fields(strings.TrimPrefix(value, "Bearer "))...)
		}
	}
	for segment := range strings.SplitSeq(address.Path, "/") {
		if redact.Path(segment) != segment {
			all = append(all, segment)
		}
	}
	return all
}
