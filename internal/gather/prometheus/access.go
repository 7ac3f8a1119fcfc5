package prometheus

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/common/config"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Access is what a Prometheus at a URL may ask for. Nothing else is sent to it.
type Access struct {
	TokenFile, CAFile string
	// ConfigFile is an HTTP client file, as promtool takes one. The other fields override it.
	ConfigFile string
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
	redactor := redact.New()
	redactor.LearnCredentials(credentialsOf(base, header)...)
	client, err := access.client(redactor)
	if err != nil {
		return nil, err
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
		redactor.LearnCredentials(addedCredentials(response.Request)...)
		body, err := io.ReadAll(io.LimitReader(response.Body, apiclient.MaxBody+1))
		if len(body) > apiclient.MaxBody {
			return 0, nil, fmt.Errorf("an answer is larger than the limit of %s: shorten the range", text.Bytes(apiclient.MaxBody))
		}
		return response.StatusCode, body, err
	}
	return &Server{name: base.Scheme + "://" + base.Host + redact.Path(strings.TrimSuffix(base.Path, "/")), get: get, redactor: redactor}, nil
}

// client follows no redirect, since one could take the headers anywhere. It sends a URL's name and password as basic auth.
func (a Access) client(redactor *redact.Redactor) (*http.Client, error) {
	settings, blamed := &config.HTTPClientConfig{EnableHTTP2: true}, "--prometheus-ca-file"
	if a.ConfigFile != "" {
		var err error
		blamed = "--prometheus-http-config"
		if settings, err = readClientFile(a.ConfigFile); err != nil {
			return nil, fmt.Errorf("%s: %w", blamed, err)
		}
		redactor.LearnCredentials(secretsOf(settings)...)
	}
	settings.FollowRedirects = false
	settings.ProxyFromEnvironment = settings.ProxyURL.URL == nil
	if a.CAFile != "" {
		// The library would read the file again for each request, which a pipe does not allow.
		ca, err := os.ReadFile(a.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--prometheus-ca-file: %w", err)
		}
		settings.TLSConfig.CA, settings.TLSConfig.CAFile = string(ca), ""
	}
	client, err := config.NewClientFromConfig(*settings, "", config.WithUserAgent("kubectl-reqpath"))
	if err != nil {
		return nil, fmt.Errorf("%s: %s", blamed, redactor.Text(err.Error()))
	}
	return client, nil
}

// addedCredentials are those with which the library sent a request, such as a token that it had from OAuth.
func addedCredentials(sent *http.Request) []string {
	_, credential, _ := strings.Cut(sent.Header.Get("Authorization"), " ")
	_, password, _ := sent.BasicAuth()
	return []string{credential, password}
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

func readText(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit))
	return string(content), err
}

func readToken(path string) (string, error) {
	content, err := readText(path, longestToken)
	if err != nil {
		return "", err
	}
	words := strings.Fields(content)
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
