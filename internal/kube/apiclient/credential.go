package apiclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// MayPrompt reports whether the credential plugin is given the terminal, so that a person may be logging in.
func (c *Client) MayPrompt() bool {
	plugin := c.config.ExecProvider
	return plugin != nil && plugin.InteractiveMode != clientcmdapi.NeverExecInteractiveMode &&
		!plugin.StdinUnavailable && term.IsTerminal(int(os.Stdin.Fd()))
}

// Credential describes what requests will carry. It runs the credential
// plugin, whose result client-go then keeps, and dials nothing.
func (c *Client) Credential(ctx context.Context) evidence.Credential {
	return resolveCredential(ctx, c.config)
}

// RepeatPlugin times a second run of the credential plugin.
func (c *Client) RepeatPlugin(ctx context.Context) time.Duration {
	config := rest.CopyConfig(c.config)
	if config.ExecProvider == nil {
		return 0
	}
	// client-go keeps one result for each distinct plugin configuration.
	config.ExecProvider = config.ExecProvider.DeepCopy()
	// Nobody is asked to log in twice.
	config.ExecProvider.StdinUnavailable = true
	config.ExecProvider.Env = append(config.ExecProvider.Env, clientcmdapi.ExecEnvVar{Name: "REQPATH_REPEAT", Value: "1"})
	return resolveCredential(ctx, config).Plugin.Elapsed
}

func resolveCredential(ctx context.Context, config *rest.Config) evidence.Credential {
	var err error
	began, done := time.Now(), make(chan evidence.Credential, 1)
	// client-go runs the plugin without a context, so it can only be abandoned.
	go func() {
		var found evidence.Credential
		found, err = inspect(ctx, config)
		done <- found
	}()
	var credential evidence.Credential
	plugin := evidence.Plugin{Command: pluginName(config)}
	select {
	case credential = <-done:
		if err != nil {
			plugin.Error = pluginError(err)
		}
	case <-ctx.Done():
		plugin.Pending = true
	}
	plugin.Elapsed = time.Since(began)
	if plugin.Command != "" {
		credential.Plugin = &plugin
	}
	return credential
}

// pluginError drops the decoder's complaint, which can quote the plugin's output, token and all.
func pluginError(err error) string {
	if before, _, found := strings.Cut(err.Error(), "decoding stdout"); found {
		return before + "its output is not an ExecCredential"
	}
	return strings.ToValidUTF8(err.Error(), "\ufffd")
}

func pluginName(config *rest.Config) string {
	switch {
	case config.ExecProvider != nil:
		return config.ExecProvider.Command
	case config.AuthProvider != nil:
		return config.AuthProvider.Name
	default:
		return ""
	}
}

// headerCatcher ends a request where the network would begin.
type headerCatcher struct{ header http.Header }

var errCaught = errors.New("caught before the network")

func (c *headerCatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	c.header = request.Header
	return nil, errCaught
}

func inspect(ctx context.Context, config *rest.Config) (credential evidence.Credential, err error) {
	catcher := &headerCatcher{}
	wrapped, err := rest.HTTPWrappersForConfig(config, catcher)
	if err != nil {
		return credential, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	if err != nil {
		return credential, err
	}
	if _, err = wrapped.RoundTrip(request); !errors.Is(err, errCaught) {
		return credential, err
	}
	kind, secret, _ := strings.Cut(catcher.header.Get("Authorization"), " ")
	credential.BasicAuth = kind == "Basic"
	if kind == "Bearer" {
		credential.Token = describeToken(secret)
	}
	credential.Certificates, err = clientChain(config)
	return credential, err
}

func clientChain(config *rest.Config) ([]evidence.Certificate, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil || tlsConfig == nil || tlsConfig.GetClientCertificate == nil {
		return nil, err
	}
	pair, err := tlsConfig.GetClientCertificate(&tls.CertificateRequestInfo{})
	if err != nil || pair == nil {
		return nil, err
	}
	chain, err := x509.ParseCertificates(slices.Concat(pair.Certificate...))
	return Describe(chain), err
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
