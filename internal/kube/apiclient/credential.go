package apiclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// MayPrompt reports whether the credential plugin is given the terminal, so that a person may be logging in.
func (c *Client) MayPrompt() bool { return c.plugin != nil && c.plugin.Interactive() }

// LogIn gets a credential and describes it. It dials no cluster. The deadline that it returns
// is timeout from now, or from the end of an interactive login, which has no limit.
func (c *Client) LogIn(ctx context.Context, timeout time.Duration) (credential evidence.Credential, deadline time.Time) {
	began := time.Now()
	deadline = began.Add(timeout)
	if !c.MayPrompt() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if c.plugin != nil {
		c.plugin.ForgetRejected()
	}
	c.refreshFailure.Store(nil)
	err := c.refresh(ctx)
	if err == nil {
		credential, err = c.describeCredential(ctx)
	}
	if c.pluginName != "" {
		credential.Plugin = c.pluginRecord(began, err)
	}
	if credential.Plugin.Problem() != "" {
		c.refreshFailure.Store(&refreshFailure{began, credential.Plugin})
	}
	if c.MayPrompt() {
		deadline = time.Now().Add(timeout)
	}
	return credential, deadline
}

// RepeatPlugin times a second run of the credential plugin.
func (c *Client) RepeatPlugin(ctx context.Context) time.Duration {
	if c.plugin == nil {
		return 0
	}
	return c.plugin.Time(ctx)
}

// refreshFailure is the latest error of a plugin that has given no credential since some time.
type refreshFailure struct {
	since  time.Time
	record *evidence.Plugin
}

// PluginFailure is nil unless the plugin has given no credential, or has not renewed one that expired.
func (c *Client) PluginFailure() *evidence.Plugin {
	if failure := c.refreshFailure.Load(); failure != nil {
		return failure.record
	}
	return nil
}

// refreshForRequest renews the credential outside the request's timing, and says why it could not.
func (c *Client) refreshForRequest(ctx context.Context) (problem string) {
	began, tooLate := time.Now(), ctx.Err() != nil
	err := c.refresh(ctx)
	if err == nil {
		c.refreshFailure.Store(nil)
		return ""
	}
	if earlier := c.refreshFailure.Load(); earlier != nil {
		began = earlier.since
	}
	record := c.pluginRecord(began, err)
	// A request that had no time left, or that we abandon, is no failure of the plugin.
	if !tooLate && !errors.Is(err, context.Canceled) {
		c.refreshFailure.Store(&refreshFailure{began, record})
	}
	return record.Problem()
}

// refresh runs the plugin or the auth provider if the credential has expired. It returns when ctx ends, whatever they do.
func (c *Client) refresh(ctx context.Context) error {
	if c.plugin != nil {
		return c.plugin.Refresh(ctx)
	}
	if c.config.AuthProvider == nil {
		return nil
	}
	// An auth provider takes no context, so it can only be abandoned.
	done := make(chan error, 1)
	go func() {
		_, err := c.authorization(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) pluginRecord(began time.Time, err error) *evidence.Plugin {
	record := &evidence.Plugin{Command: c.pluginName, Elapsed: time.Since(began)}
	record.Pending = errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	if err != nil && !record.Pending {
		record.Error = strings.ToValidUTF8(err.Error(), "\ufffd")
	}
	if c.plugin != nil && record.Error != "" {
		record.Error = "getting credentials: " + record.Error
	}
	return record
}

// headerCatcher ends a request where the network would begin.
type headerCatcher struct{ header http.Header }

var errCaught = errors.New("caught before the network")

func (c *headerCatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	c.header = request.Header
	return nil, errCaught
}

// authorization is the header that a request would carry.
func (c *Client) authorization(ctx context.Context) (string, error) {
	catcher := &headerCatcher{}
	wrapped, err := rest.HTTPWrappersForConfig(c.config, catcher)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	if err != nil {
		return "", err
	}
	if _, err = wrapped.RoundTrip(request); !errors.Is(err, errCaught) {
		return "", err
	}
	return catcher.header.Get("Authorization"), nil
}

func (c *Client) describeCredential(ctx context.Context) (credential evidence.Credential, err error) {
	header, err := c.authorization(ctx)
	if err != nil {
		return credential, err
	}
	kind, secret, _ := strings.Cut(header, " ")
	credential.BasicAuth = kind == "Basic"
	if kind == "Bearer" {
		credential.Token = describeToken(secret)
	}
	if c.certificate == nil {
		return credential, nil
	}
	pair, err := c.certificate(&tls.CertificateRequestInfo{})
	if err != nil || pair == nil {
		return credential, err
	}
	chain, err := x509.ParseCertificates(slices.Concat(pair.Certificate...))
	credential.Certificates = Describe(chain)
	return credential, err
}

func describeToken(token string) *evidence.Token {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return &evidence.Token{}
	}
	var claims struct {
		Iss, Sub string
		Aud      json.RawMessage
		Nbf, Exp float64
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return &evidence.Token{}
	}
	described := &evidence.Token{JWT: true, Issuer: claims.Iss, Subject: claims.Sub}
	described.NotBefore, described.Expires = claimTime(claims.Nbf), claimTime(claims.Exp)
	// RFC 7519 allows one audience or a list.
	var one string
	if json.Unmarshal(claims.Aud, &described.Audience) != nil && json.Unmarshal(claims.Aud, &one) == nil {
		described.Audience = []string{one}
	}
	return described
}

func claimTime(seconds float64) time.Time {
	const year9999 = 253370764800
	if seconds <= 0 || seconds > year9999 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0).UTC()
}
