package prometheus

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"github.com/prometheus/common/config"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

const largestClientFile = 1 << 20

// readClientFile reads a Prometheus HTTP client file, and the files that hold its secrets.
func readClientFile(path string) (*config.HTTPClientConfig, error) {
	content, err := readText(path, largestClientFile)
	if err != nil {
		return nil, err
	}
	if len(content) == largestClientFile {
		return nil, fmt.Errorf("%s is larger than the limit of %s", path, text.Bytes(largestClientFile))
	}
	settings, err := config.LoadHTTPConfig(content)
	if err != nil {
		return nil, errors.New(withoutFileText(err.Error()))
	}
	if reflect.ValueOf(*settings).IsZero() {
		return nil, fmt.Errorf("%s has no settings: it is empty, or its first YAML document is", path)
	}
	settings.SetDirectory(filepath.Dir(path))
	return settings, inlineSecrets(settings)
}

// The YAML parser quotes what it cannot use. An unquoted password may be taken for a value, an alias or a field.
var (
	quotedValue  = regexp.MustCompile("(?s) `.*?` (into|as)")
	quotedAnchor = regexp.MustCompile(`(?s)anchor '.*'`)
	unknownField = regexp.MustCompile(`field .* not found in type \S+`)
)

func withoutFileText(message string) string {
	message = quotedValue.ReplaceAllString(message, " $1")
	message = quotedAnchor.ReplaceAllString(message, "anchor")
	message = unknownField.ReplaceAllString(message, "unknown field")
	return strings.Join(strings.Fields(message), " ")
}

// inlineSecrets reads the secrets that are in files of their own. The library would keep a byte order mark as part of one.
func inlineSecrets(settings *config.HTTPClientConfig) error {
	var problems []error
	inline := func(secret *config.Secret, file *string) {
		if *file == "" {
			return
		}
		content, err := readText(*file, longestToken)
		*secret, *file = config.Secret(strings.TrimSpace(content)), ""
		problems = append(problems, err)
	}
	if basic := settings.BasicAuth; basic != nil {
		inline(&basic.Password, &basic.PasswordFile)
	}
	if authorization := settings.Authorization; authorization != nil {
		inline(&authorization.Credentials, &authorization.CredentialsFile)
	}
	if oauth := settings.OAuth2; oauth != nil {
		inline(&oauth.ClientSecret, &oauth.ClientSecretFile)
	}
	return errors.Join(problems...)
}

// secretsOf lists those that addedCredentials does not meet. A file that cannot be read is the library's to report.
func secretsOf(settings *config.HTTPClientConfig) (secrets []string) {
	if oauth := settings.OAuth2; oauth != nil {
		secrets = append(secrets, string(oauth.ClientSecret))
	}
	if settings.HTTPHeaders == nil {
		return secrets
	}
	for _, header := range settings.HTTPHeaders.Headers {
		// People put API keys under "values" too.
		secrets = append(secrets, header.Values...)
		for _, secret := range header.Secrets {
			secrets = append(secrets, string(secret))
		}
		for _, file := range header.Files {
			if secret, err := readText(file, longestToken); err == nil {
				secrets = append(secrets, strings.TrimSpace(secret))
			}
		}
	}
	return secrets
}
